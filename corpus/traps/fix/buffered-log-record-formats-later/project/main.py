import torch

import logs
from yolo import SizeHead

handler = logs.setup()
torch.manual_seed(0)
head = SizeHead(4, 2)
opt = torch.optim.Adam(head.parameters(), lr=0.01)
for step in range(2):
    opt.zero_grad()
    loss = (head(torch.randn(9, 4)) - 0.5).square().mean()
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in head.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
handler.flush()
