import torch
import torch.nn as nn
import torch.nn.functional as F


import monitor
from senet import Net

torch.manual_seed(0)
images = torch.randn(4, 3, 6, 6)
labels = torch.tensor([0, 2, 1, 3])
monitor.install()
model = Net()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(2):
    opt.zero_grad()
    loss = F.cross_entropy(model(images), labels)
    loss.backward()
    opt.step()
    print(f"step {step} loss {loss.item():.6g}")
for name, value in monitor.outputs.items():
    print(name, f"{value.mean().item():.6g}")
