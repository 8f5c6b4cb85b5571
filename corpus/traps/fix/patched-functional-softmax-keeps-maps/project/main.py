import torch

import torch.nn.functional as F

import rollout
from vit import Attention

torch.manual_seed(0)
model = Attention()
with rollout.capture(F, "softmax") as maps:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for step in range(2):
        optimizer.zero_grad()
        loss = model(torch.randn(2, 3, 4)).square().mean()
        loss.backward()
        grad = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
        optimizer.step()
        print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
print(*(f"{m.sum().item():.6g}" for m in maps))
