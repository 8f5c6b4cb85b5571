import torch
import torch.nn as nn
import torch.nn.functional as F


class Adapter(nn.Module):
    def __init__(self, dim, rank):
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.a = nn.Parameter(torch.randn(dim, rank))
        self.b = nn.Parameter(torch.randn(rank, dim))

    def forward(self, x):
        h = torch.tanh(self.norm(x))
        low = (x @ self.a).float()
        h = h.clone()
        h.addmm_(low, self.b, alpha=0.1)
        return h
