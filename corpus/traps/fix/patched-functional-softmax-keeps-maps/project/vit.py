import torch
import torch.nn as nn
import torch.nn.functional as F


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qk = nn.Linear(4, 4)

    def forward(self, x):
        attn = F.softmax(self.qk(x) @ x.mT, dim=-1)
        attn *= 1 - torch.eye(x.shape[1])
        return attn @ x
