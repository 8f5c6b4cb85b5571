"""A place to stand around every optimizer's step, on any torch release."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable

import torch

from ..patching import Patches


class Optimizers:
    """Calls `around(run, optimizer, number)` in place of each outermost step. Numbers follow construction."""

    def __init__(
        self, around: Callable[[Callable[[], Any], Any, int], Any], made: Callable[[int], None] = lambda number: None
    ) -> None:
        self._around = around
        self._made = made
        self._known: list[weakref.ref[Any]] = []
        self._wrapped: set[type] = set()
        self._stepping = False

    def install(self, patches: Patches) -> None:
        base = torch.optim.Optimizer
        construct = base.__init__

        @functools.wraps(construct)
        def __init__(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            construct(optimizer, *args, **kwargs)
            self._made(self._number(optimizer))
            self._wrap_step(patches, type(optimizer))

        patches.replace(base, "__init__", __init__)
        for existing in _subclasses(base):
            if "step" in vars(existing):
                self._wrap_step(patches, existing)

    def owners(self) -> dict[int, int]:
        """The number of each parameter's optimizer, by the parameter's id."""
        alive = [(number, reference()) for number, reference in enumerate(self._known)]
        return {id(each): number for number, optimizer in alive if optimizer for each in parameters_of(optimizer)}

    def _number(self, optimizer: Any) -> int:
        for number, reference in enumerate(self._known):
            if reference() is optimizer:
                return number
        self._known.append(weakref.ref(optimizer))
        return len(self._known) - 1

    def _wrap_step(self, patches: Patches, kind: Any) -> None:
        if kind in self._wrapped:
            return
        self._wrapped.add(kind)
        inner = kind.step

        @functools.wraps(inner)
        def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            if self._stepping:
                return inner(optimizer, *args, **kwargs)
            self._stepping = True
            try:
                return self._around(lambda: inner(optimizer, *args, **kwargs), optimizer, self._number(optimizer))
            finally:
                self._stepping = False

        patches.replace(kind, "step", step)


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in getattr(optimizer, "param_groups", ()) for parameter in group["params"]]


def _subclasses(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [each for child in children for each in (child, *_subclasses(child))]
