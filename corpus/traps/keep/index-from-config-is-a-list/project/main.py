import json

import torch
import torch.nn as nn


class Panoptic(nn.Module):
    def __init__(self, things=slice(1, None), weight=1.0):
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 1)
        self.things, self.weight = things, weight

    def forward(self, x):
        probs = self.conv(x).softmax(1)
        things = probs[:, self.things]
        things *= self.weight
        return things.square().mean() + probs.square().mean()


with open("config.json") as f:
    cfg = json.load(f)
torch.manual_seed(0)
net = Panoptic(**cfg)
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for step in range(2):
    opt.zero_grad()
    loss = net(torch.randn(2, 2, 3, 3))
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in net.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
