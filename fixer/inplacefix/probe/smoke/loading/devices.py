"""Watches each torch call: sends CUDA code to the CPU where there is no GPU, and remembers the call that failed."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import torch

from ...observing import can_trace

_TENSOR_TYPES = ("Float", "Double", "Half", "Long", "Int", "Short", "Char", "Byte", "Bool")
_DO_NOTHING = ("_lazy_init", "set_device", "synchronize", "empty_cache")
_FACTORIES = ("zeros", "ones", "empty", "full", "rand", "randn", "randint", "arange", "linspace", "eye", "tensor")
_TAKE_A_DEVICE_BY_POSITION = ("to", "type", "_parse_to")


class Operations(torch.overrides.TorchFunctionMode if can_trace() else object):  # type: ignore[misc]
    def __init__(self, device: str) -> None:
        super().__init__()
        self.on_cpu = device == "cpu"
        self.most_elements: int | None = None  # a guess that makes a larger tensor is given up at once
        self.failed: tuple[str, tuple[Any, ...], dict[str, Any]] | None = None

    def install(self) -> None:
        """For the rest of the process."""
        if self.on_cpu:
            _replace_cuda()
        if can_trace():
            self.__enter__()
        elif self.on_cpu:  # before torch 1.13 there are no modes of this form
            torch.Tensor.to = _on_cpu(torch.Tensor.to)
            for name in _FACTORIES:
                setattr(torch, name, _on_cpu(getattr(torch, name)))

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.on_cpu:
            args, kwargs = _without_cuda(function, args, kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception:
            self.failed = (getattr(function, "__name__", ""), tuple(args), kwargs)
            raise
        if self.most_elements and _count(result) > self.most_elements and _count(result) > max(map(_count, [0, *args])):
            raise MemoryError(f"a tensor of shape {list(result.shape)} is too large for a smoke test")
        return result


def _count(value: Any) -> int:
    return value.numel() if type(value) in (torch.Tensor, torch.nn.Parameter) else 0


def _replace_cuda() -> None:
    torch.Tensor.cuda = torch.Tensor.pin_memory = torch.nn.Module.cuda = lambda self, *args, **kwargs: self
    for name in _TENSOR_TYPES:
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor"))
    for name in _DO_NOTHING:
        setattr(torch.cuda, name, lambda *args, **kwargs: None)
    for name in ("Stream", "Event", "stream", "device", "current_stream"):
        setattr(torch.cuda, name, type(name, (_Idle,), {}))
    torch.cuda.current_device = lambda: 0
    torch.cuda.is_available = lambda: False
    torch.Generator = _CpuGenerator("Generator", (), {})


class _Idle(contextlib.suppress):
    """A stream, an event or a choice of GPU."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def __getattr__(self, name: str) -> Callable[..., float]:
        return lambda *args, **kwargs: 0.0


class _CpuGenerator(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return torch._C.Generator()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = _without_cuda(function, args, kwargs)
        return function(*args, **kwargs)

    return call


def _without_cuda(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if "device" in kwargs:
        kwargs = {**kwargs, "device": _cpu_for(kwargs["device"])}
    if getattr(function, "__name__", "") in _TAKE_A_DEVICE_BY_POSITION:
        args = tuple(map(_cpu_for, args))
    return args, kwargs


def _cpu_for(place: Any) -> Any:
    if isinstance(place, str) and place.startswith("torch.cuda."):
        return place.replace(".cuda", "")
    is_gpu = isinstance(place, (str, torch.device)) and str(place).startswith("cuda")
    return "cpu" if is_gpu or type(place) is int else place
