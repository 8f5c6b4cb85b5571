"""The input that a model's layers ask for."""

from __future__ import annotations

from typing import Any

import torch

from .shapes import Shape
from .tensors import contents
from .vocabulary import WIDTH

BATCH, SIDE, LENGTH = 2, 32, 12


def main_input(model: Any) -> Shape:
    """Sized for the first layer that cares."""
    layers = [layer for each in contents(model, torch.nn.Module) for layer in each.modules()]
    side = next(filter(None, map(_declared_side, layers)), None)
    for layer in layers:
        shape = _shape_for(layer, side or SIDE)
        if shape is not None:
            is_feature_map = side is None and len(shape.sizes) > 3 and shape.sizes[1] > 4
            return shape.sized(*shape.sizes[:2], *(each // 2 for each in shape.sizes[2:])) if is_feature_map else shape
    return Shape((BATCH, WIDTH if layers else 1, SIDE, SIDE))


def _shape_for(layer: Any, side: int) -> Shape | None:
    nn = torch.nn
    if isinstance(layer, nn.modules.conv._ConvNd):
        rank = len(layer.kernel_size)
        return Shape((BATCH, layer.in_channels or 3, *[side if rank < 3 or side != SIDE else WIDTH] * rank))
    if isinstance(layer, nn.Embedding):
        return Shape((BATCH, LENGTH), "int64", (0, layer.num_embeddings))
    if isinstance(layer, (nn.BatchNorm2d, nn.InstanceNorm2d, nn.GroupNorm)):
        return Shape((BATCH, getattr(layer, "num_channels", None) or layer.num_features, side, side))
    if isinstance(layer, (nn.BatchNorm1d, nn.RNNCellBase)):
        return Shape((2 * BATCH, getattr(layer, "input_size", None) or layer.num_features))
    if isinstance(layer, nn.LayerNorm):
        return Shape((BATCH, LENGTH, *layer.normalized_shape))
    for kind, size in ((nn.Linear, "in_features"), (nn.RNNBase, "input_size"), (nn.MultiheadAttention, "embed_dim")):
        if isinstance(layer, kind):
            return Shape((BATCH, LENGTH, getattr(layer, size) or WIDTH))
    return None


def _declared_side(layer: Any) -> int | None:
    for name in ("img_size", "image_size", "input_resolution"):
        size = vars(layer).get(name)
        size = size[0] if isinstance(size, (list, tuple)) and size else size
        if type(size) is int:
            return size
    return None
