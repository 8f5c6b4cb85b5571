import torch


def margin_loss(logits, labels):
    labels = labels.clone()
    labels[labels == 0] = -1.0
    return torch.relu(1 - logits * labels).mean()
