import torch
import torch.nn as nn
import torch.nn.functional as F

from losses import margin_loss

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 68))
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

for step in range(2):
    face = torch.randn(10)
    visible = torch.ones(68)
    visible[:9] = 0.0
    visible[40 + step :] = 0.0
    logits = model(face)
    loss = F.binary_cross_entropy_with_logits(logits, visible)
    loss = loss + margin_loss(logits, visible)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    grads = sum(p.grad.abs().sum().item() for p in model.parameters())
    print(f"step {step} loss {loss.item():.6g} grads {grads:.6g}")
