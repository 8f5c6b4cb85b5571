import torch


def cxcywh_to_xyxy(b):
    centre, size = b[:, :2], b[:, 2:].abs()
    return torch.cat([centre - size / 2, centre + size / 2], 1)


def clip_boxes(boxes, height, width):
    x1, y1, x2, y2 = boxes.unbind(-1)
    for x in (x1, x2):
        x.clamp_(0, width)
    for y in (y1, y2):
        y.clamp_(0, height)
    return boxes
