"""Makes a process fit for another order where it cannot be forked, or finds that it is not."""

from __future__ import annotations

import builtins
import gc
import os
import sys
import typing
import weakref
from types import ModuleType
from typing import Any

import torch

from .loading.definitions import DefinitionsModule

_PROBE = __name__.rsplit(".", 2)[0]
_SWITCHES = (
    "get_default_dtype",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "is_anomaly_enabled",
    "is_autocast_enabled",
    "are_deterministic_algorithms_enabled",
    "get_float32_matmul_precision",
    "get_num_threads",
)


class CleanSlate:
    """Taken before a project is loaded. Edited code must meet nothing that the original left behind."""

    def __init__(self) -> None:
        self._modules, self._environment, self._cwd = dict(sys.modules), dict(os.environ), os.getcwd()
        self._lists = [(each, list(each)) for each in (sys.path, sys.meta_path, sys.path_hooks)]
        parts = (each for part in (torch.nn, torch.optim) for each in vars(part).values() if isinstance(each, type))
        libraries = (each for each in self._modules.values() if type(each) in (ModuleType, type(torch.backends)))
        owners = {torch.Tensor, *parts, *libraries}
        self._attributes = [(owner, dict(vars(owner))) for owner in owners]
        self._switches = _switches()
        self._loaded: weakref.WeakSet[Any] = weakref.WeakSet()

    def watch(self, loader: object) -> None:
        """Every function of the project refers to its loader, which so lives for as long as any of them."""
        self._loaded.add(loader)

    def restore(self) -> bool:
        """False if a library still holds some of the project, as a registry does, or is no longer as it was."""
        if any(_is_patched(owner, attributes) for owner, attributes in self._attributes):
            return False
        _forget_project(self._modules)
        for current, earlier in self._lists:
            current[:] = earlier  # type: ignore[assignment]
        os.environ.clear()
        os.environ.update(self._environment)
        os.chdir(self._cwd)
        _clear_caches()
        gc.collect()
        gc.freeze()  # the next collection passes over the libraries
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # raises if a kernel has spoilt the context
            torch.cuda.empty_cache()
        return not self._loaded and self._switches == _switches()


def _switches() -> list[object]:
    modes: object = getattr(torch.overrides, "_get_current_function_mode_stack", list)()
    hooks = [len(each) for name, each in vars(torch.nn.modules.module).items() if name.endswith("_hooks")]
    saving = getattr(getattr(torch._C, "_autograd", None), "_top_saved_tensors_default_hooks", bool)(False)
    dispatching = getattr(torch._C, "_len_torch_dispatch_stack", bool)()
    backends = torch.backends.cudnn.enabled, torch.backends.mkldnn.enabled
    return [modes, hooks, saving, dispatching, backends, *(getattr(torch, name, bool)() for name in _SWITCHES)]


def _forget_project(earlier: dict[str, Any]) -> None:
    """Libraries stay. Folders without an `__init__.py` go too, since they hold the project's modules."""
    own = [name for name, module in list(sys.modules.items()) if type(module) is DefinitionsModule]
    for name in own:
        while name:
            sys.modules.pop(name, None)
            name = name.rpartition(".")[0]
    sys.modules.update(earlier)


def _is_patched(owner: Any, earlier: dict[str, Any]) -> bool:
    """To undo a patch would be wrong where a library has made it on import, since that library stays loaded.

    Libraries change their own private names and plain values, and torch wraps functions as it loads more of itself.
    """
    current = dict(vars(owner))
    is_fixed = isinstance(owner, type) or owner in (builtins, torch, torch.nn, torch.nn.functional)
    for name in {*earlier, *current}:
        old, new = earlier.get(name), current.get(name)
        if old is new or isinstance(new, ModuleType) or (name.startswith("_") and not isinstance(owner, type)):
            continue
        is_wrapper = old is not None and getattr(new, "__wrapped__", None) is old
        if (
            (is_fixed or callable(old))
            and not is_wrapper
            and not str(getattr(new, "__module__", "")).startswith(_PROBE)
        ):
            return True
    return False


def _clear_caches() -> None:
    for clear in getattr(typing, "_cleanups", ()):
        clear()
    for name, module in list(sys.modules.items()):
        for value in list(vars(module).values()) if name == "inspect" or name.startswith(f"{_PROBE}.") else ():
            if type(value).__name__ == "_lru_cache_wrapper":
                value.cache_clear()
