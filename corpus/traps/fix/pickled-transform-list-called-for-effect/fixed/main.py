import pickle
import torch
import torch.nn as nn
import torch.nn.functional as F


from serve import preprocess
from transforms import Normalize

torch.manual_seed(0)
images = torch.randn(4, 3, 6, 6)
labels = torch.tensor([0, 2, 1, 3])
model = nn.Conv2d(3, 3, 3, padding=1)
normalize = Normalize(0.45, 0.25)
optim = torch.optim.SGD(model.parameters(), lr=0.03, weight_decay=1e-3)
for epoch in range(1, 3):
    restored = torch.sigmoid(model(images))
    loss = F.mse_loss(normalize(restored.clone()), images)
    loss.backward()
    total = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    optim.step()
    optim.zero_grad()
    print(f"epoch {epoch}: {loss.item():.6g} |g| {total.item():.6g}")
frames = preprocess(pickle.dumps([normalize]), torch.rand(2, 3, 6, 6))
print(f"served {model(frames).abs().mean().item():.6g}")
