import torch.nn as nn


class Trunk(nn.Module):
    def __init__(self, depth=2):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.body = nn.Sequential(*list(map(nn.Linear, [4] * depth, [4] * depth)))

    def forward(self, x):
        stem = self.fc(x).relu()
        out = self.body(stem)
        out += x
        return out + stem
