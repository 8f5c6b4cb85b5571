import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
model = nn.Linear(3, 2)
rate = torch.tensor(0.4)
opt = torch.optim.SGD(model.parameters(), lr=rate)
x, y = torch.randn(6, 3), torch.randn(6, 2)


def noisy(pred):
    return pred + pred * rate * torch.randn_like(pred)


for step in range(3):
    loss = F.mse_loss(noisy(model(x)), y)
    rate *= 0.5
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.6g} lr {float(opt.param_groups[0]['lr']):.6g}")
