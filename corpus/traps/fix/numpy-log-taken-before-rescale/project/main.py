import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

history = []


def depth_loss(net, x, target):
    depth = net(x).sigmoid()
    history.append(np.asarray(depth.detach()))
    depth *= 10.0
    return F.smooth_l1_loss(depth, target)


torch.manual_seed(0)
net = nn.Linear(4, 2)
x, target = torch.randn(5, 4), 10 * torch.rand(5, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = depth_loss(net, x, target)
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
print(f"mean depth {np.mean(history):.6g}")
