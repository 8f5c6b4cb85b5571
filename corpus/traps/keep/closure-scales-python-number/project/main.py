import json
import torch
import torch.nn as nn
import torch.nn.functional as F


def depth_scaler(cfg):
    scale = torch.tensor(cfg["scale"]) if cfg["learn_scale"] else cfg["scale"]

    def apply(h):
        nonlocal scale
        out = h * scale
        scale *= 0.8
        return out

    return apply


class DeepNet(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.cfg = cfg
        self.shared = nn.Linear(8, 8)

    def forward(self, x):
        scaler = depth_scaler(self.cfg)
        for _ in range(3):
            x = x + scaler(self.shared(x))
        return x


torch.manual_seed(0)
batch = torch.randn(3, 5, 8)
target = torch.randn(3, 5, 8)
model = DeepNet(json.load(open("config.json")))
optim = torch.optim.SGD(model.parameters(), lr=0.03, weight_decay=1e-3)
for epoch in range(1, 3):
    loss = F.mse_loss(model(batch), target)
    loss.backward()
    total = sum(p.grad.abs().sum() for p in model.parameters() if p.grad is not None)
    optim.step()
    optim.zero_grad()
    print(f"epoch {epoch}: {loss.item():.6g} |g| {total.item():.6g}")
