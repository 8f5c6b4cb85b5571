"""Captures where an operation runs. This is the hot path, so it keeps references and leaves wording for later."""

from __future__ import annotations

import sys
import weakref
from typing import Any, Hashable, Iterable, NamedTuple

import torch

from ..frames import Stack, UserCode, identity
from ..wire.events import TracedOperand
from .calls import Call, storage_of
from .modules import Flag, ModuleCall, ModuleTracker


class Site(NamedTuple):
    stack: Stack
    op: str
    module: Any  # weak references: the garbage collector cannot see a cycle that runs through autograd's graph
    root: Any


class SeenWrite(NamedTuple):
    site: Site
    library: Stack
    flag: Flag | None
    by_flag: bool  # it was asked for with `inplace=True`
    operand: TracedOperand | None
    grad_enabled: bool
    to_parameter: bool

    @property
    def key(self) -> Hashable:
        """Equal for every execution of one expression, unless different in-place layers stand behind it."""
        return identity(self.site.stack[:1] or self.library), self.flag and identity((self.flag.place,))


class Sites:
    def __init__(self, user_code: UserCode, modules: ModuleTracker) -> None:
        self.user_code = user_code
        self.modules = modules

    def here(self, op: str) -> Site:
        running = self.modules.running
        stack = self.user_code.stack(sys._getframe(1))
        if running.call is None:
            return Site(stack, op, None, None)
        return Site(stack, op, weakref.ref(running.call.module), weakref.ref(running.root))

    def operand(self, storage: int, call: Call) -> TracedOperand | None:
        """None unless exactly one argument of the user's call lies in that storage."""
        entered = self.modules.running.call and self.modules.called_from(self.user_code.innermost(sys._getframe(1)))
        via, name = ("module", "") if entered else ("method" if call.facts.is_method else "function", call.facts.name)
        found = _arguments_in(storage, entered or call)
        return TracedOperand(via, name, *found[0]) if len(found) == 1 else None

    def write(self, call: Call, target: Any) -> SeenWrite:
        frame = sys._getframe(1)
        innermost = self.user_code.innermost(frame)
        entered = innermost is None or self.modules.called_from(innermost)
        running = self.modules.running.call
        return SeenWrite(
            site=self.here("data" if call.facts.sets_data else call.facts.name),
            library=self.user_code.below(frame),
            flag=self.modules.flags.of(running.module) if entered and running else None,
            by_flag=bool(call.kwargs.get("inplace")),
            operand=self.operand(storage_of(target), call),
            grad_enabled=torch.is_grad_enabled(),
            to_parameter=isinstance(base_of(target), torch.nn.Parameter),
        )


def base_of(tensor: Any) -> Any:
    base = tensor._base
    return tensor if base is None else base


def _arguments_in(storage: int, call: Call | ModuleCall) -> list[tuple[int | str, int | None]]:
    named: Iterable[tuple[int | str, Any]] = [*enumerate(call.args), *call.kwargs.items()]
    return [
        (key, index)
        for key, value in named
        for index, item in (enumerate(value) if type(value) in (list, tuple) else [(None, value)])
        if isinstance(item, torch.Tensor) and storage_of(item) == storage
    ]
