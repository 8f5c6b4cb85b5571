import torch

y = torch.randn(3, requires_grad=True).exp()
y = y + 1
y.sum().backward()
