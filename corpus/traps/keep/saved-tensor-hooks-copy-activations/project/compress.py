import torch


def half_precision_activations():
    return torch.autograd.graph.saved_tensors_hooks(
        lambda t: (t.dtype, t.to(torch.bfloat16)), lambda packed: packed[1].to(packed[0])
    )
