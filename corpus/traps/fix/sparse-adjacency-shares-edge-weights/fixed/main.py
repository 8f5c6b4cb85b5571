import torch
import torch.nn as nn
import torch.nn.functional as F


class EdgeGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(3, 1)

    def forward(self, x, edges):
        src, dst = edges
        weight = self.score(x[src] - x[dst]).squeeze(1).sigmoid().clone()
        with torch.no_grad():
            self.adj = torch.sparse_coo_tensor(edges, weight, (len(x), len(x)), check_invariants=False)
        weight /= torch.bincount(dst)[dst]
        return torch.zeros_like(x).index_add(0, dst, weight[:, None] * x[src])


torch.manual_seed(0)
edges = torch.tensor([[0, 1, 2, 3, 0, 2], [1, 2, 1, 0, 2, 3]])
x = torch.randn(4, 3)
gate = EdgeGate()
opt = torch.optim.SGD(gate.parameters(), lr=0.05, momentum=0.9)
for step in range(2):
    opt.zero_grad()
    loss = F.mse_loss(gate(x, edges), x)
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in gate.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
print(f"edge mass {gate.adj.to_dense().sum().item():.6g}")
