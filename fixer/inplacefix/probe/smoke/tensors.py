"""Makes the tensors of a smoke test, and finds those that a model holds or returns."""

from __future__ import annotations

import zlib
from types import FunctionType, ModuleType
from typing import Any, Iterator

import torch

from .loading.stand_ins import StandIn
from .shapes import Shape

_SPARSE_EVERY = 97
_DEEPEST = 6


def random_tensor(shape: Shape, label: str, device: str) -> Any:
    """The same label gives the same values, and torch's own generator is left alone."""
    generator = torch.Generator().manual_seed(zlib.crc32(label.encode()))
    dtype = torch.get_default_dtype() if shape.dtype == "float32" else getattr(torch, shape.dtype)
    tensor = _values(shape, generator).to(device, dtype)
    return tensor.requires_grad_(needs_gradient(shape))


def needs_gradient(shape: Shape) -> bool:
    return shape.is_floating and "nograd" not in shape.flags


def contents(value: object, kind: Any, depth: int = _DEEPEST, seen: set[int] | None = None) -> Iterator[Any]:
    """Every instance of `kind` in containers and attributes, each once, in a fixed order."""
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, kind):
        yield value
    elif depth:
        for part in _parts(value):
            yield from contents(part, kind, depth - 1, seen)


def holds_model(value: object) -> bool:
    """Or an optimizer: what lasts from step to step."""
    return any(True for _ in contents(value, (torch.nn.Module, torch.optim.Optimizer)))


def _parts(value: object) -> list[object]:
    if isinstance(value, (type, ModuleType, FunctionType, StandIn, torch.nn.Module, torch.Tensor)):
        return []
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    return [part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("__")]


def _values(shape: Shape, generator: Any) -> Any:
    if "sparse" in shape.flags:
        return torch.arange(torch.Size(shape.sizes).numel()).view(shape.sizes) % _SPARSE_EVERY == 0
    if shape.is_floating and shape.bounds is None:
        return torch.randn(shape.sizes, generator=generator, dtype=torch.float32)
    uniform = torch.rand(shape.sizes, generator=generator, dtype=torch.float32)
    if shape.dtype == "bool":  # each row keeps a true and a false entry: attention over none gives NaN
        largest, smallest = uniform.max(-1, keepdim=True)[0], uniform.min(-1, keepdim=True)[0]
        return ((uniform < 0.75) & (uniform < largest)) | (uniform == smallest)
    low, high = shape.bounds or (0, 2)
    values = low + uniform * (high - low)
    return values if shape.is_floating else values.floor()
