"""What `out_of_place` promises, as torch sees it."""

import warnings

import torch

import inplacefix


def left_by(model):
    """Calls it, and gives what it names."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert inplacefix.out_of_place(model) is model
    return [line for each in caught if each.category is inplacefix.InplaceWarning for line in each.message.left]


def numbers(model, x, method="__call__"):
    """The outputs, all gradients and the buffers after one seeded pass."""
    torch.manual_seed(1)
    model.zero_grad()
    x = x.clone().requires_grad_()
    result = getattr(model, method)(x * 1)
    outputs = [each for each in (result if isinstance(result, tuple) else [result]) if each is not None]
    sum(each.float().square().mean() for each in outputs).backward()
    gradients = [each.grad for each in (x, *model.parameters()) if each.grad is not None]
    return [each.detach().clone() for each in (*outputs, *gradients, *model.buffers())]


def hook_every_leaf(model):
    """Gives the set of the leaves whose hook has run."""
    fired = set()
    for layer in model.modules():
        if not list(layer.children()):
            layer.register_full_backward_hook(lambda layer, inputs, outputs: fired.add(layer))
    return fired
