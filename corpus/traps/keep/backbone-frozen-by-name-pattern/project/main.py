import json
from fnmatch import fnmatch
import torch
import torch.nn as nn
import torch.nn.functional as F


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.visual = nn.Conv2d(3, 3, 3, padding=1)
        self.projector = nn.Linear(108, 4)

    def forward(self, img):
        feat = F.relu(self.visual(img))
        feat += img
        return self.projector(feat.flatten(1))


torch.manual_seed(0)
images = torch.randn(4, 3, 6, 6)
labels = torch.tensor([0, 2, 1, 3])
model = Captioner()
patterns = json.load(open("finetune.json"))["freeze"]
for name, param in model.named_parameters():
    param.requires_grad = not any(fnmatch(name, p) for p in patterns)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)


def train_step():
    loss = F.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    optimizer.step()
    return loss.item(), norm.item()


for _ in range(2):
    value, norm = train_step()
    print(f"loss {value:.6g} grad norm {norm:.6g}")
