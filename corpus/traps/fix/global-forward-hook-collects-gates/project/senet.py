import torch
import torch.nn as nn
import torch.nn.functional as F


class Excite(nn.Module):
    def __init__(self, ch):
        super().__init__()
        self.fc = nn.Conv2d(ch, ch, 1)

    def forward(self, x):
        return torch.sigmoid(self.fc(x.mean((2, 3), keepdim=True)))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3)
        self.se = Excite(4)

    def forward(self, x):
        x = self.stem(x)
        gate = self.se(x)
        gate += 0.5
        return (x * gate).mean((2, 3))
