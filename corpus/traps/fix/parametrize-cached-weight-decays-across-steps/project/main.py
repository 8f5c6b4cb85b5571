import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils import parametrize


class Symmetric(nn.Module):
    def forward(self, w):
        return w + w.T


def settle(layer, h):
    with parametrize.cached():
        for _ in range(3):
            w = layer.weight
            w *= 0.8
            h = torch.tanh(F.linear(h, w, layer.bias))
    return h


torch.manual_seed(0)
model, x = nn.Linear(4, 4), torch.randn(5, 4)
parametrize.register_parametrization(model, "weight", Symmetric())
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2):
    opt.zero_grad()
    loss = F.mse_loss(settle(model, x), x)
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}", loss.dtype)
