"""Follows which modules are running, and remembers the line that made each layer in-place."""

from __future__ import annotations

import sys
import threading
import weakref
from types import FrameType
from typing import Any, Callable, NamedTuple

import torch

from ..frames import Instruction, UserCode, is_tool
from ..patching import Patches

_LAYERS = torch.nn.__path__[0]


class ModuleCall(NamedTuple):
    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    caller: FrameType
    outer: ModuleCall | None


class Flag(NamedTuple):
    place: Instruction
    is_users: bool


class _Running(threading.local):
    call: ModuleCall | None = None
    root: Any = None


class ModuleTracker:
    def __init__(self, user_code: UserCode) -> None:
        self.running = _Running()
        self._user_code = user_code
        self._flags: dict[int, tuple[weakref.ref[Any], Flag]] = {}

    def install(self, patches: Patches, forward_ended: Callable[[], None]) -> None:
        self._follow_calls(patches, forward_ended)
        self._follow_flags(patches)

    def flag_of(self, module: Any) -> Flag | None:
        owner, flag = self._flags.get(id(module), (None, None))
        return flag if owner is not None and owner() is module else None

    def called_from(self, frame: FrameType | None) -> ModuleCall | None:
        """The module that this frame is calling right now."""
        call = self.running.call
        while call is not None and call.caller is not frame:
            call = call.outer
        return call

    def _follow_calls(self, patches: Patches, forward_ended: Callable[[], None]) -> None:
        running = self.running
        call_module = torch.nn.Module.__call__

        def __call__(*module_and_args: Any, **kwargs: Any) -> Any:
            outer = running.call
            running.call = ModuleCall(module_and_args[0], module_and_args[1:], kwargs, sys._getframe(1), outer)
            if outer is None:
                running.root = module_and_args[0]
            try:
                return call_module(*module_and_args, **kwargs)
            finally:
                running.call = outer
                if outer is None:
                    running.root = None
                    forward_ended()

        patches.replace(torch.nn.Module, "__call__", __call__)

    def _follow_flags(self, patches: Patches) -> None:
        set_attribute = torch.nn.Module.__setattr__
        set_state = torch.nn.Module.__setstate__

        def __setattr__(module: Any, name: str, value: Any) -> None:
            set_attribute(module, name, value)
            if name == "inplace":
                self._remember(module, self._setter(sys._getframe(1)))

        def __setstate__(module: Any, state: Any) -> None:
            set_state(module, state)
            if "inplace" in state:
                self._remember(module, self.flag_of(_being_copied(sys._getframe(1))))

        patches.replace(torch.nn.Module, "__setattr__", __setattr__)
        patches.replace(torch.nn.Module, "__setstate__", __setstate__)

    def _remember(self, module: Any, flag: Flag | None) -> None:
        if flag is not None:
            self._flags[id(module)] = (weakref.ref(module), flag)

    def _setter(self, frame: FrameType) -> Flag:
        """The first frame outside torch's own layers."""
        while frame.f_back and (frame.f_code.co_filename.startswith(_LAYERS) or is_tool(frame.f_code.co_filename)):
            frame = frame.f_back
        return Flag((frame.f_code, frame.f_lasti), self._user_code[frame.f_code.co_filename])


def _being_copied(frame: FrameType | None) -> Any:
    """The original, if `copy` is restoring this state: transformer stacks deep-copy one layer."""
    while frame is not None and frame.f_code.co_name == "__setstate__":
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") != "copy":
        return None
    return frame.f_locals.get("x")
