import torch
import torch.nn as nn

from instances import Instances


class FCOSHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.cls = nn.Linear(4, 1)

    def forward(self, points, centerness):
        result = Instances()
        result.scores = self.cls(points).squeeze(1).sigmoid().clone()
        result.scores *= centerness
        return result


torch.manual_seed(0)
head = FCOSHead()
optimizer = torch.optim.SGD(head.parameters(), lr=0.05, momentum=0.9)
for step in range(2):
    optimizer.zero_grad()
    dets = head(torch.randn(6, 4), torch.rand(6))
    loss = (1 - dets.scores).mean()
    loss.backward()
    grad = sum(p.grad.abs().sum() for p in head.parameters() if p.grad is not None)
    optimizer.step()
    print(f"step {step} loss {loss.item():.6g} grad {grad.item():.6g}")
print([f"{v:.6g}" for v in dets.nms_key.topk(3).values.tolist()])
