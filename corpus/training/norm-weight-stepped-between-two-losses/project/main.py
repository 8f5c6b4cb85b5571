import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(10, 68), nn.LayerNorm(68))
nn.init.constant_(model[1].weight, 0.5)
nn.init.constant_(model[1].bias, 0.5)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(2):
    faces, landmarks = torch.randn(6, 10), torch.rand(6, 68)
    predicted = model(faces)
    fit = F.mse_loss(predicted, landmarks)
    smoothness = (predicted[:, 1:] - predicted[:, :-1]).pow(2).mean()
    optimizer.zero_grad()
    fit.backward(retain_graph=True)
    optimizer.step()
    optimizer.zero_grad()
    smoothness.backward()
    optimizer.step()
    grads = sum(p.grad.abs().sum().item() for p in model.parameters())
    print(f"step {step} fit {fit.item():.6g} smoothness {smoothness.item():.6g} grads {grads:.6g}")
