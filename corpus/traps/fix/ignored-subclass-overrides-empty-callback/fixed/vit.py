import torch
import torch.nn as nn
import torch.nn.functional as F


class PatchNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch = nn.Conv2d(3, 4, 3, stride=3)
        self.pos = nn.Parameter(torch.randn(1, 4, 2, 2))

    def on_patches(self, patches):
        pass

    def forward(self, x):
        p = torch.tanh(self.patch(x)).clone()
        self.on_patches(p)
        p += self.pos
        return p.mean((2, 3))
