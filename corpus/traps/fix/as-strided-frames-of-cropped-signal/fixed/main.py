import torch
import torch.nn as nn
import torch.nn.functional as F


def framed_energy(net, x):
    signal = torch.tanh(net(x)).clone()
    pitch = signal.size(1)
    body = signal[:, 2:]
    body *= torch.linspace(1, 0.2, body.size(1))
    frames = body.as_strided((x.size(0), 2, 4), (pitch, 2, 1))
    return frames.pow(2).sum(-1).mean()


torch.manual_seed(0)
net = nn.Linear(3, 12)
x = torch.randn(2, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = framed_energy(net, x)
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
