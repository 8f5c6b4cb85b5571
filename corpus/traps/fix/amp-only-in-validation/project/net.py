import torch
import torch.nn as nn
import torch.nn.functional as F


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.pos = nn.Parameter(torch.randn(5, 4))

    def forward(self, x):
        tokens = self.proj(x).relu()
        tokens += self.pos
        return tokens
