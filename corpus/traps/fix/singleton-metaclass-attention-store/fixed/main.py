import torch
import torch.nn as nn

from store import AttentionStore


class CrossAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.to_q = nn.Linear(4, 4)

    def forward(self, latents, words, emphasis):
        attn = torch.softmax(self.to_q(latents) @ words.T, -1).clone()
        AttentionStore().update(cross=attn)
        attn *= emphasis
        return attn @ words


torch.manual_seed(0)
layer, words = CrossAttention(), torch.randn(3, 4)
emphasis = torch.tensor([1.0, 2.0, 0.5])
opt = torch.optim.SGD(layer.parameters(), lr=0.05, momentum=0.9)
for step in range(2):
    opt.zero_grad()
    out = layer(torch.randn(5, 4), words, emphasis)
    loss = out.square().mean() - AttentionStore()["cross"][:, 1].max()
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in layer.parameters() if p.grad is not None)
    opt.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
