import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


def pack(model, feats, counts):
    lengths = torch.tensor(counts, dtype=torch.int32)
    per_token = model(feats).squeeze(-1) / lengths
    lengths.cumsum_(0)
    header = lengths.numpy().tobytes()
    print("offsets", np.frombuffer(header, dtype=np.int32).tolist())
    return per_token.pow(2).mean()


torch.manual_seed(0)
model = nn.Linear(4, 1)
feats = torch.randn(3, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(2):
    optimizer.zero_grad()
    loss = pack(model, feats, [3, 5, 2])
    loss.backward()
    grad = sum(p.grad.abs().sum().item() for p in model.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad:.6g}")
