import torch
import torch.nn as nn
import torch.nn.functional as F
from spike import Spike

torch.manual_seed(0)
model, x = nn.Linear(4, 4), torch.randn(6, 4)


def simulate(x):
    v = model(x)
    energy = v.pow(2).mean()
    spikes = Spike.apply(v)
    v = v - spikes
    return spikes.mean() + 0.1 * energy + v.mean() * 0.2


opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2):
    opt.zero_grad()
    loss = simulate(x)
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}", loss.dtype)
