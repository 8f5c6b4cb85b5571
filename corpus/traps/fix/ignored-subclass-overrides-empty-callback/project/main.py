import importlib
import os
import torch
import torch.nn as nn
import torch.nn.functional as F


torch.manual_seed(0)
images = torch.randn(4, 3, 6, 6)
labels = torch.tensor([0, 2, 1, 3])
model = importlib.import_module("scratch." + os.environ.get("EXPERIMENT", "exp12")).Model()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(2):
    opt.zero_grad()
    loss = F.cross_entropy(model(images), labels) + 0.3 * model.regulariser()
    loss.backward()
    opt.step()
    print(f"step {step} loss {loss.item():.6g}")
