import torch
import torch.nn as nn


class GatedUnit(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.gate, self.value = nn.Linear(d, d), nn.Linear(d, d)
        self.gamma = nn.Parameter(torch.linspace(0.3, 1.7, d))

    def forward(self, x):
        g = torch.sigmoid(self.gate(x))
        g *= self.gamma
        return g * self.value(x)


torch.manual_seed(8)
unit = GatedUnit(8)
for amp in (False, True):
    unit.zero_grad()
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=amp):
        out = unit(torch.randn(4, 8))
    loss = out.float().pow(2).mean()
    loss.backward()
    print(f"{loss:.6g} {unit.gamma.grad.norm():.6g}", out.dtype)
