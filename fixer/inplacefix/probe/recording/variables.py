"""Finds a running program's state from its variables, with no help from the program."""

from __future__ import annotations

import os
import sys
import weakref
from types import FrameType
from typing import Any

import torch

from ..frames import UserCode, identity, is_tool
from .state import is_users_object, tensors_under

_CONTAINERS = (list, tuple, dict)


class Variables:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._last_seen: dict[Any, dict[str, weakref.ref[Any]]] = {}

    def holders(self, frame: FrameType) -> dict[str, Any]:
        """Modules and the user's own objects, also from inside a list or dict."""
        found = {}
        for name, value in self._all(frame).items():
            items = value.values() if type(value) is dict else value if type(value) in _CONTAINERS else [value]
            if self._holds_state(next(iter(items), None)):
                found[name] = value
        return found

    def tensors(self, frame: FrameType) -> tuple[dict[str, Any], list[str]]:
        """Bare tensors, and the names of those that have lasted since this line last ran.

        Only those are state. A repair may well stop writing to a temporary that nothing reads again.
        """
        bare = {
            name: value
            for name, value in self._all(frame).items()
            if issubclass(type(value), (torch.Tensor, *_CONTAINERS)) and not name.startswith("<")
        }
        found = {
            name: tensor
            for name, tensor in tensors_under(bare, self._user_code, open_objects=False).items()
            if not tensor.requires_grad or tensor.is_leaf
        }
        line = identity(self._user_code.stack(frame))
        before = self._last_seen.get(line, {})
        self._last_seen[line] = {name: weakref.ref(tensor) for name, tensor in found.items()}
        return found, [name for name, tensor in found.items() if name in before and before[name]() is tensor]

    def _holds_state(self, value: Any) -> bool:
        return issubclass(type(value), torch.nn.Module) or is_users_object(value, self._user_code)

    def _all(self, frame: FrameType | None) -> dict[str, Any]:
        """Outermost first and sorted, so that an object is found under the same name after an edit."""
        scopes: list[tuple[str, dict[str, Any]]] = []
        libraries: list[tuple[str, dict[str, Any]]] = []
        while frame is not None:
            code = frame.f_code
            is_users = self._user_code[code.co_filename]
            if is_users and code.co_name != "<module>":
                scopes.insert(0, (f"{code.co_name}().", dict(frame.f_locals)))
            elif not is_users and "model" in code.co_varnames and not is_tool(code.co_filename):
                libraries.insert(0, (f"<{code.co_name}>.", {"model": frame.f_locals.get("model")}))  # a trainer's
            frame = frame.f_back
        found: dict[str, Any] = {}
        for prefix, names in [*self._modules(), *scopes, *libraries]:
            for name in sorted(name for name in names if isinstance(name, str) and not name.startswith("__")):
                found.setdefault(prefix + name, names[name])
        return found

    def _modules(self) -> list[tuple[str, dict[str, Any]]]:
        found = []
        for name, module in list(sys.modules.items()):
            names = vars(module) if type(module) is type(os) else {}
            if name == "__main__" or (isinstance(names.get("__file__"), str) and self._user_code[names["__file__"]]):
                found.append(("" if name in ("__main__", "__mp_main__") else f"{name}.", dict(names)))
        return sorted(found, key=lambda scope: scope[0])
