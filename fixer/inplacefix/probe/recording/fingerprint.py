"""Reduces a tensor of any size to a few numbers that change whenever it does."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..wire.events import Fingerprint

_CHUNK = 1 << 18
_SMALL = 1 << 12


def fingerprint(tensor: Any, most: int | None = None) -> Fingerprint:
    """Of a tensor with more than `most` values, an even sample is taken."""
    shape = [] if getattr(tensor, "is_nested", False) else list(tensor.shape)
    totals = [0.0] * 5
    if not tensor.is_meta and tensor.numel():
        values = _flat(tensor)
        if most and values.numel() > most:
            values = values[:: values.numel() // most * 2 + 1]
        for number, start in enumerate(range(0, values.numel(), _CHUNK)):
            not_finite, square, total, first, second = _measure(values[start : start + _CHUNK])
            weight = 1 + number % 7 / 7  # chunks that swap places must not cancel
            terms = (not_finite, square, total, weight * first, second / weight)
            totals = [so_far + term for so_far, term in zip(totals, terms)]
    return Fingerprint(shape, str(tensor.dtype).partition(".")[2], int(totals[0]), totals[1] ** 0.5, *totals[2:])


def _flat(tensor: Any) -> Any:
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    if getattr(tensor, "is_nested", False):
        return torch.cat([part.reshape(-1) for part in tensor.unbind()])
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout == torch.sparse_coo:
        tensor = tensor.coalesce().values()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.reshape(-1)


def _measure(chunk: Any) -> list[float]:
    values = (chunk if chunk.is_cuda else chunk.cpu()).to(torch.float64)
    square = values.dot(values).item()
    not_finite = 0
    if not square < float("inf"):
        finite = values.abs() < 1e100
        not_finite = int((~finite).sum())
        values = values.masked_fill(~finite, 0)
        square = values.dot(values).item()
    directions = _directions(values.device, _SMALL if values.numel() <= _SMALL else _CHUNK)
    return [not_finite, square, *(directions[:, : values.numel()] @ values).tolist()]


@functools.lru_cache(maxsize=None)
def _directions(device: Any, size: int) -> Any:
    """Fixed and patternless, and made without touching the program's random generators."""
    index = torch.arange(size, dtype=torch.float64, device=device)
    return torch.stack([torch.ones_like(index), (index * index * 0.7368 + 1).sin(), (index * index * 1.9143).cos()])
