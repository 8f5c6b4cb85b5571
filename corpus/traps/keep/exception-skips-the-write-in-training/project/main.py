import contextlib

import torch
import torch.nn as nn

from nms import InferenceOnly, soft_nms


class Scorer(nn.Linear):
    def forward(self, rois, overlap):
        scores = super().forward(rois).sigmoid()
        with contextlib.suppress(InferenceOnly):
            soft_nms(scores, overlap)
        return scores


torch.manual_seed(0)
scorer, rois, overlap = Scorer(4, 1), torch.randn(6, 4), torch.rand(6, 1)
optimizer = torch.optim.SGD(scorer.parameters(), lr=0.05, momentum=0.9)
for step in range(2):
    optimizer.zero_grad()
    loss = -scorer(rois, overlap).log().mean()
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in scorer.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
scorer.requires_grad_(False)
print(f"{scorer(rois, overlap).sum().item():.6g}")
