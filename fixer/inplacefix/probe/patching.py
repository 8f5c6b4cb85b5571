"""Replacing attributes so that it can be undone, and acting when a module is imported."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from types import ModuleType
from typing import Any, Callable, Sequence


class Patches(contextlib.ExitStack):
    """Closing it puts back whatever was replaced."""

    def replace(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(owner, type) and name not in vars(owner):  # it is inherited
            self.callback(delattr, owner, name)
        else:
            self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """Call `action` with the module as soon as it has been imported, without importing it."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
    _WATCHER.actions.setdefault(name, []).append(action)


class _ImportWatcher:
    """Waits until a module really runs: libraries call `find_spec("torch")` just to look."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[ModuleType], None]]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
        if name not in self.actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and spec.loader is not None:
            self._follow(spec.loader)
        return spec

    def _follow(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            actions = self.actions.pop(module.__name__, [])  # first, because cv2 imports its own name again
            try:
                execute(module)
            except BaseException:
                self.actions[module.__name__] = actions
                raise
            for action in actions:
                action(sys.modules.get(module.__name__, module))

        loader.exec_module = exec_module


_WATCHER = _ImportWatcher()
