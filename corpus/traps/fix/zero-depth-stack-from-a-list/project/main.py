import torch
import yaml

from model import Trunk

torch.manual_seed(0)
model = Trunk(**yaml.safe_load(open("config.yaml")))
opt = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
for step in range(3):
    x, y = torch.randn(6, 4), torch.randn(6, 4)
    opt.zero_grad()
    out = model(x)
    loss = (out.float() - y).pow(2).mean()
    loss.backward()
    grad = sum(p.grad.float().pow(2).sum() for p in model.parameters() if p.grad is not None).sqrt()
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
