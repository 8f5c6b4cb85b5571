import contextlib
import json

import torch

from net import Encoder

cfg = json.load(open("config.json"))
torch.manual_seed(0)
net, x = Encoder(), torch.randn(2, 5, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = net(x).pow(2).mean()
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
with contextlib.ExitStack() as stack:
    stack.enter_context(torch.no_grad())
    stack.enter_context(torch.autocast("cpu", enabled=cfg["fast_eval"]))
    out = net(x)
print(f"val {out.float().sum().item():.6g}", out.dtype)
