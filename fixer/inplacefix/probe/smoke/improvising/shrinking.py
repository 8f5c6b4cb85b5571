"""Keeps torch's layers and tensors small, and gives a layer an input that it takes."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator, Sequence

import torch
from torch import nn

from .values import MadeUp, result_of, tensor_from

WIDEST = 16
_USUAL_SIZE = 4
_BATCH = 2
_FACTORIES = {torch.zeros, torch.ones, torch.empty, torch.rand, torch.randn, torch.full}
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def takes_sizes(callee: Any, home: str) -> bool:
    if home.startswith("torch.nn.modules"):
        return isinstance(callee, type) or getattr(callee, "__name__", "") == "__init__"
    return home == "torch" and callee in _FACTORIES


def small_calls(callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[Callable[[], Any]]:
    """The ways to make the call, best first. An unknown argument takes its default, if it has one."""
    kind = callee if isinstance(callee, type) else type(getattr(callee, "__self__", None))
    if issubclass(kind, _CONTAINERS):
        yield lambda: callee(*map(_as_layer, args), **kwargs)
        return
    callee = torch.rand if callee is torch.empty else callee  # what is left in memory differs from run to run
    kwargs = {name: value for name, value in kwargs.items() if name not in ("device", "groups")}
    known = {name: _small(value) for name, value in kwargs.items() if not isinstance(value, MadeUp)}
    sizes = [_USUAL_SIZE if each is None else _small(each) for each in args]
    yield lambda: callee(*sizes, **known)
    yield lambda: callee(*sizes[:3], **{name: _small(value) for name, value in kwargs.items()})


def _small(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(_small, value))
    return _USUAL_SIZE if isinstance(value, MadeUp) else min(value, WIDEST) if type(value) is int else value


def _as_layer(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_layer, value))
    return nn.Identity() if isinstance(value, MadeUp) else value


def fitted_calls(layer: Any, call: Callable[..., Any], given: Sequence[object]) -> Iterator[Callable[[], Any]]:
    """For a layer that refuses what it was given: inputs of its own size that depend on that."""
    channels = getattr(layer, "in_channels", None) or getattr(layer, "num_features", None)
    features = getattr(layer, "in_features", None) or getattr(layer, "input_size", None)
    if isinstance(layer, nn.Embedding):
        yield lambda: call(layer, torch.zeros(_BATCH, _BATCH, dtype=torch.long))
    for sizes in ([_BATCH, channels, *[8] * rank] for rank in range(4) if channels):
        yield functools.partial(call, layer, tensor_from(given, sizes))
    if features:
        leading = [_BATCH] * (1 + isinstance(layer, nn.RNNBase))
        yield lambda: call(layer, tensor_from(given, (*leading, features)))
    yield lambda: result_of("forward", [*given, *layer.parameters()])
