"""Follows which modules are running, and remembers the lines that built each, hooked it and made it in-place."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from types import FrameType
from typing import Any, Callable, Generic, NamedTuple, TypeVar

import torch

from ..frames import Instruction, UserCode, is_tool
from ..patching import Patches

T = TypeVar("T")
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


class ByModule(Generic[T]):
    """By identity, since a module may define `==`; and without keeping it alive."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], T]] = {}

    def of(self, module: Any) -> T | None:
        owner, value = self._known.get(id(module), (None, None))
        return value if owner is not None and owner() is module else None

    def note(self, module: Any, value: T | None) -> None:
        known, key = self._known, id(module)
        if value is not None:
            known[key] = (weakref.ref(module, lambda _: known.pop(key, None)), value)


class ModuleTracker:
    def __init__(self, user_code: UserCode) -> None:
        self.running = _Running()
        self._user_code = user_code
        self.flags: ByModule[Flag] = ByModule()
        self.built: ByModule[Instruction] = ByModule()  # the user's line that built or loaded it
        self.hooked: ByModule[Instruction] = ByModule()  # and the one that gave it a backward hook

    def install(self, patches: Patches, forward_ended: Callable[[], None]) -> None:
        self._follow_calls(patches, forward_ended)
        self._follow_flags(patches)
        self._note_callers(patches, "__init__", self.built)
        for name in ("register_full_backward_hook", "register_full_backward_pre_hook"):
            self._note_callers(patches, name, self.hooked)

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
                self.flags.note(module, self._setter(sys._getframe(1)))

        def __setstate__(module: Any, state: Any) -> None:
            set_state(module, state)
            original = _being_copied(sys._getframe(1))
            self.flags.note(module, self.flags.of(original))
            self.built.note(module, self.built.of(original) or self._users_line())

        patches.replace(torch.nn.Module, "__setattr__", __setattr__)
        patches.replace(torch.nn.Module, "__setstate__", __setstate__)

    def _note_callers(self, patches: Patches, name: str, table: ByModule[Instruction]) -> None:
        method: Any = getattr(torch.nn.Module, name, None)

        def noted(module: Any, *args: Any, **kwargs: Any) -> Any:
            table.note(module, self._users_line())
            return method(module, *args, **kwargs)

        if method is not None:
            patches.replace(torch.nn.Module, name, functools.wraps(method)(noted))

    def _users_line(self) -> Instruction | None:
        frame = self._user_code.innermost(sys._getframe(1))
        return frame and (frame.f_code, frame.f_lasti)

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
