"""The tensors that autograd is keeping for backward, copied just before anything overwrites them."""

from __future__ import annotations

import weakref
from typing import Any, Dict, Hashable

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ..wire.events import TracedOperand
from .calls import storage_of
from .sites import SeenWrite, Site

PackedByStorage = Dict[int, Dict[int, "weakref.ref[PackedTensor]"]]


class PackedTensor:
    """One saved tensor. Autograd owns this object, so it lives exactly as long as the graph needs it."""

    site: Site | None = None
    operand: TracedOperand | None = None
    is_output = False
    is_read = True  # False for what backward unpacks and never looks at
    was_unpacked = False
    original: Any = None  # the value as saved, once something has been written
    writes: dict[Hashable, tuple[SeenWrite, bool]] | None = None  # each with whether it moved the version

    def __init__(self, tensor: Any, index: PackedByStorage) -> None:
        self._index = index
        self.storage = storage_of(tensor)
        self.source = id(tensor)
        self.needs_gradient = tensor.requires_grad
        self.maker: type = type(tensor.grad_fn)
        self._hold(tensor)
        if self.storage:
            index.setdefault(self.storage, {})[id(self)] = weakref.ref(self)

    def __del__(self) -> None:
        neighbours = self._index.get(self.storage)
        if neighbours is not None:
            neighbours.pop(id(self), None)
            if not neighbours:
                self._index.pop(self.storage, None)

    def _hold(self, tensor: Any) -> None:
        self.tensor = tensor.detach()  # shares the version counter, and makes no cycle with the graph
        self.version = self._last_version = tensor._version

    @property
    def moved(self) -> bool:
        """Whether torch would refuse to use it."""
        return bool(self.tensor._version != self.version)

    def preserve(self, target: Any) -> None:
        if self.original is None:
            self.original = self.tensor.clone()

    def note(self, key: Hashable, write: SeenWrite) -> None:
        version = self.tensor._version
        self._add(key, write, version != self._last_version)
        self._last_version = version

    def _add(self, key: Hashable, write: SeenWrite, moved_version: bool) -> None:
        if self.writes is None:
            self.writes = {}
        if key not in self.writes or (moved_version and not self.writes[key][1]):
            self.writes[key] = (write, moved_version)

    def set_aside(self) -> None:
        """Keep the present value through a write that the tracer itself makes."""
        if not self.writes and not self.moved:
            self.original = None
            self._hold(self.tensor.clone())

    def follow(self, tensor: Any) -> None:
        """After `tensor.data = ...`: without hooks, autograd keeps an input itself and would read its new data."""
        self.tensor = tensor.detach()

    def culprits(self, *, moved_version: bool) -> list[SeenWrite]:
        return [write for write, moved in (self.writes or {}).values() if moved or not moved_version]


class PackedElsewhere(PackedTensor):
    """A tensor that the program's own hooks keep, as checkpoints and offloading do. Torch checks no version then.

    Holding the tensor would undo their saving of memory, so only its place in the storage is kept.
    """

    packed: Any = None

    def _hold(self, tensor: Any) -> None:
        if self.storage:
            self._storage = StorageWeakRef(_raw_storage(tensor))  # stops the address from being reused
            self._layout = (tensor.storage_offset(), tensor.size(), tensor.stride())
            self._dtype = tensor.dtype

    @property
    def moved(self) -> bool:
        return False

    def preserve(self, target: Any) -> None:
        if self.original is None and target.dtype == self._dtype:
            self.original = target.detach().new_empty(0).set_(_raw_storage(target), *self._layout).clone()

    def note(self, key: Hashable, write: SeenWrite) -> None:
        self._add(key, write, False)

    def set_aside(self) -> None:
        pass

    def follow(self, tensor: Any) -> None:
        pass


def saves_in(index: PackedByStorage, storage: int) -> list[PackedTensor]:
    references = list(index.get(storage, {}).values())
    return [saved for saved in (each() for each in references) if saved is not None]


def differs(original: Any, current: Any) -> bool:
    if original.is_meta:
        return False
    if original.shape != current.shape or original.dtype != current.dtype:
        return True
    current = current.to(original.device)
    return bool(((original != current) & ~(torch.isnan(original) & torch.isnan(current))).any())


def _raw_storage(tensor: Any) -> Any:
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
