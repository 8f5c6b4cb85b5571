import torch
import torch.nn as nn
import torch.nn.functional as F


def trajectory(net, x, steps):
    for t in range(steps):
        eps = torch.tanh(net(x))
        yield t, eps
        eps *= 0.3
        x -= eps.detach()


torch.manual_seed(0)
net = nn.Linear(4, 4)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
latent, noise = torch.randn(3, 4), torch.randn(3, 4)
for t, eps in trajectory(net, latent, 3):
    loss = F.mse_loss(eps, noise)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(t, f"{loss.item():.6g}")
print(f"{latent.sum().item():.6g}")
