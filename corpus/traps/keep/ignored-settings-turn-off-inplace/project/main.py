import torch
import torch.nn as nn
import torch.nn.functional as F


import settings


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qk = nn.Linear(8, 8)
        self.drop = nn.Dropout(settings.DROPOUT, inplace=settings.INPLACE_DROPOUT)

    def forward(self, x):
        attn = (self.qk(x) @ x.mT).softmax(-1)
        return self.drop(attn) @ x


torch.manual_seed(0)
batch = torch.randn(3, 5, 8)
target = torch.randn(3, 5, 8)
model = Attention()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(2):
    opt.zero_grad()
    loss = F.mse_loss(model(batch), target)
    loss.backward()
    opt.step()
    print(f"step {step} loss {loss.item():.6g}")
