"""Tensors that take the place of those which torch will not let the program write to."""

from __future__ import annotations

from typing import Any

import torch

from .sites import base_of


class StandIns:
    def __init__(self) -> None:
        self.pairs: dict[int, tuple[Any, Any]] = {}  # holding the original keeps its id from being reused

    def add(self, original: Any) -> None:
        self.pairs[id(original)] = (original, original.clone())

    def forget_parameters(self) -> None:
        for key, (original, _) in list(self.pairs.items()):
            if isinstance(original, torch.nn.Parameter):
                del self.pairs[key]

    def of(self, tensor: Any) -> Any:
        if id(tensor) in self.pairs:
            return self.pairs[id(tensor)][1]
        base = base_of(tensor)
        if id(base) not in self.pairs:
            return tensor
        offset = tensor.storage_offset() - base.storage_offset()
        return self.pairs[id(base)][1].as_strided(tensor.size(), tensor.stride(), offset)


def ordinary_view(view: Any) -> Any:
    """The same elements of the same base, as a view that accepts writes."""
    return view._base.as_strided(view.size(), view.stride(), view.storage_offset())
