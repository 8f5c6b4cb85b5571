"""Captures where an operation runs. This is the hot path, so it keeps references and leaves wording for later."""

from __future__ import annotations

import sys
import weakref
from typing import Any, NamedTuple, Optional, Tuple, Union

import torch

from ..frames import Stack, UserCode, identity
from .calls import Args, Call, Kwargs, argument_with, storage_of
from .modules import Flag, ModuleTracker

# How the user's line hands the tensor over: to a "module", a "method" or a "function"; its name; which argument.
Operand = Optional[Tuple[str, str, Tuple[Union[int, str], ...]]]


class Site(NamedTuple):
    stack: Stack
    op: str
    module: Any  # weak references: the garbage collector cannot see a cycle that runs through autograd's graph
    root: Any


class Write(NamedTuple):
    site: Site
    library: Stack
    flag: Flag | None
    by_flag: bool  # it was asked for with `inplace=True`
    operand: Operand
    grad_enabled: bool
    to_parameter: bool

    @property
    def key(self) -> Any:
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

    def operand(self, storage: int, call: Call, args: Args, kwargs: Kwargs) -> Operand:
        entered = self.modules.running.call and self.modules.called_from(self.user_code.innermost(sys._getframe(1)))
        if entered:
            argument = argument_with(storage, entered.args, entered.kwargs)
            return ("module", "", argument) if argument else None
        argument = argument_with(storage, args, kwargs)
        return ("method" if call.is_method else "function", call.name, argument) if argument else None

    def write(self, call: Call, args: Args, kwargs: Kwargs, target: Any) -> Write:
        frame = sys._getframe(1)
        innermost = self.user_code.innermost(frame)
        entered = innermost is None or self.modules.called_from(innermost)
        running = self.modules.running.call
        return Write(
            site=self.here("data" if call.sets_data else call.name),
            library=self.user_code.below(frame),
            flag=self.modules.flag_of(running.module) if entered and running else None,
            by_flag=bool(kwargs.get("inplace")),
            operand=self.operand(storage_of(target), call, args, kwargs),
            grad_enabled=torch.is_grad_enabled(),
            to_parameter=isinstance(base_of(target), torch.nn.Parameter),
        )


def base_of(tensor: Any) -> Any:
    base = tensor._base
    return tensor if base is None else base
