import torch
import torch.nn as nn
import torch.nn.functional as F

from box_ops import clip_boxes, cxcywh_to_xyxy

torch.manual_seed(7)
head = nn.Linear(6, 4)
boxes = clip_boxes(cxcywh_to_xyxy(head(torch.randn(9, 6)) * 20 + 10), 16, 24)
loss = F.l1_loss(boxes, torch.tensor([2.0, 2.0, 12.0, 12.0]).expand(9, 4))
loss.backward()
print(f"{loss:.6g} {boxes.min():.6g} {boxes.max():.6g} {head.weight.grad.norm():.6g}")
