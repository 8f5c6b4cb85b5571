import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        self.head = nn.Linear(4, 4)

    def forward(self, x):
        gate = torch.ones(4)

        def gated(h):
            return torch.tanh(h * gate)

        h = self.blocks[0](x)
        h = checkpoint(gated, h, use_reentrant=False)
        h = self.blocks[1](h) * gate
        gate *= 0.5
        return self.head(h) * gate


torch.manual_seed(0)
model, x = Stack(), torch.randn(5, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(2):
    opt.zero_grad()
    loss = F.mse_loss(model(x), x)
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}", loss.dtype)
