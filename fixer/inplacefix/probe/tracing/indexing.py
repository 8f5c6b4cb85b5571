"""Older torch lets some forms of indexing go past a function mode, such as `x[0]` and `x[mask] = values`."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily

from ..patching import Patches


class _Listener(TorchFunctionMode):  # type: ignore[misc]
    heard = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.heard += 1
        return func(*args, **(kwargs or {}))


def route_indexing(patches: Patches, mode: Any) -> None:
    """Have all indexing go through `mode`, where torch does not see to that."""
    values, mask, listener = torch.zeros(1), torch.ones(1, dtype=torch.bool), _Listener()
    source = values.clone()
    with listener:
        values[mask] = source
    for name in () if listener.heard else ("__getitem__", "__setitem__"):
        patches.replace(torch.Tensor, name, _routed(getattr(torch.Tensor, name), mode))


def _routed(method: Callable[..., Any], mode: Any) -> Callable[..., Any]:
    def index(*args: Any) -> Any:
        if _get_current_function_mode() is not mode:
            return method(*args)
        with _pop_mode_temporarily():
            return mode.__torch_function__(method, (), args)

    return index
