import torch
import torch.nn as nn
import torch.nn.functional as F
from compress import half_precision_activations


def block(x):
    out = torch.relu(model(x))
    out += x
    return out


def objective(x):
    with half_precision_activations():
        return block(x).pow(2).mean()


torch.manual_seed(0)
model, x = nn.Linear(4, 4), torch.randn(5, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2):
    opt.zero_grad()
    loss = objective(x)
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}", loss.dtype)
