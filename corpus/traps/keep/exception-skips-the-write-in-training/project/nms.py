import torch


class InferenceOnly(Exception):
    pass


def require_inference(tensor):
    if tensor.requires_grad:
        raise InferenceOnly


def soft_nms(scores, overlap):
    require_inference(scores)
    scores *= torch.exp(-overlap.square() / 0.5)
