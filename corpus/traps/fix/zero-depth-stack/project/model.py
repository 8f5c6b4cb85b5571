import torch.nn as nn


class Trunk(nn.Module):
    def __init__(self, depth=2):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.body = nn.Sequential(*[nn.Linear(4, 4) for _ in range(depth)])

    def forward(self, x):
        stem = self.fc(x).relu()
        out = self.body(stem)
        out += x
        return out + stem
