import torch
import torch.nn as nn


class Adapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Linear(6, 6).to(torch.bfloat16)

    def forward(self, hidden):
        out = torch.relu(self.down(hidden.to(self.down.weight.dtype))).clone()
        out += hidden
        return out


torch.manual_seed(22)
model = Adapter()
params = list(model.parameters())
opt = torch.optim.SGD(params, lr=0.05)
for step in range(3):
    hidden = 20 * torch.randn(4, 6)
    out = model(hidden)
    loss = (out.float() - hidden).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    gnorm = torch.stack([p.grad.norm() for p in params if p.grad is not None]).norm()
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {gnorm.item():.6g}")
    print(f"bytes {float(out.element_size()):.6g}")
