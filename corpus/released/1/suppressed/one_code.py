# inplacefix: ignore-file[IPF001]
import torch

x = torch.randn(3, requires_grad=True)
y, z = x.exp(), x.tanh()
y += 1
z.mul_(2)
(y + z).sum().backward()
