import torch
import torch.nn as nn
import torch.nn.functional as F


class MLP(nn.Module):
    def __init__(self, dim=8):
        super().__init__()
        self.up = nn.Linear(dim, 16)
        self.down = nn.Linear(16, dim)
        self.hook_post = nn.Identity()

    def forward(self, x):
        h = F.relu(self.up(x))
        self.hook_post(h)
        h[..., :4] = 0  # ablated neurons
        return self.down(h)
