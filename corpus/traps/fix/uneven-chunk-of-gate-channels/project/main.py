import argparse

import torch
import torch.nn as nn
import torch.nn.functional as F


def mix(h, groups):
    low, mid, high = h.chunk(groups, dim=1)
    mid.mul_(0.25)
    return h.pow(2).mean() + high.mean() - low.mean()


parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=7)
args = parser.parse_args()
torch.manual_seed(0)
net, x = nn.Linear(3, args.width), torch.randn(4, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = mix(net(x), 3)
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
