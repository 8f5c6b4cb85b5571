import torch
import torch.nn as nn
import torch.nn.functional as F


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 4)
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))

    @torch.autocast("cpu", dtype=torch.bfloat16)
    def forward(self, ids):
        x = self.embed(ids)
        for layer in self.layers:
            x += layer(x)
        return x


torch.manual_seed(0)
net, ids = Stack(), torch.tensor([1, 4, 6])
optimizer = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = net(ids).pow(2).mean()
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in net.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
