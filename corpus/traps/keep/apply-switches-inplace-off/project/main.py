import json

import torch

from layers import Attention

with open("config.json") as f:
    overrides = json.load(f)["overrides"]


def override(module):
    vars(module).update({k: v for k, v in overrides.items() if k in vars(module)})


torch.manual_seed(0)
model = Attention().apply(override)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2):
    opt.zero_grad()
    loss = model(torch.randn(2, 3, 4)).square().mean()
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
