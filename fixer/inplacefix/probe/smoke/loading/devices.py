"""Watches each torch call: runs CUDA code on the CPU, and remembers the call that failed."""

from __future__ import annotations

import contextlib
import linecache
import re
import sys
from types import SimpleNamespace
from typing import Any, Callable

import torch

from ...observing import can_trace

_TENSOR_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")
_DO_NOTHING = ("_lazy_init", "set_device", "synchronize", "empty_cache", "set_rng_state", "reset_peak_memory_stats")
_FACTORIES = ("zeros", "ones", "empty", "full", "rand", "randn", "randint", "arange", "linspace", "eye", "tensor")
_TAKE_A_DEVICE_BY_POSITION = ("to", "type", "_parse_to")
_ASSERTS_CUDA = re.compile(r"\s*assert (?!.*\bnot\b)")
_PROPERTIES = SimpleNamespace(name="GPU", major=8, minor=0, total_memory=2**34, multi_processor_count=1)


class Operations(torch.overrides.TorchFunctionMode if can_trace() else object):  # type: ignore[misc]
    def __init__(self, device: str) -> None:
        super().__init__()
        self.on_cpu = device == "cpu"
        self.asked_for_cuda = False
        self.most_elements: int | None = None  # a guess that makes a larger tensor is given up at once
        self.failed: tuple[str, tuple[Any, ...], dict[str, Any]] | None = None

    def install(self) -> None:
        """For the rest of the process."""
        if self.on_cpu:
            _replace_cuda(self._cuda)
        if can_trace():
            self.__enter__()
        elif self.on_cpu:  # before torch 1.13 there are no modes of this form
            torch.Tensor.to, torch.Tensor.type = _on_cpu(torch.Tensor.to), _on_cpu(torch.Tensor.type)
            for name in _FACTORIES:
                setattr(torch, name, _on_cpu(getattr(torch, name)))

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.on_cpu:
            args, kwargs = _without_cuda(function, self._moved(function, args, kwargs), kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception:
            self.failed = (getattr(function, "__name__", ""), tuple(args), kwargs)
            raise
        if self.most_elements and _count(result) > self.most_elements and _count(result) > max(map(_count, [0, *args])):
            raise MemoryError(f"a tensor of shape {list(result.shape)} is too large for a smoke test")
        return result

    def _cuda(self, moved: Any, *args: Any, **kwargs: Any) -> Any:
        self.asked_for_cuda = True
        return moved.to("cuda") if isinstance(moved, torch.Tensor) else moved

    def _moved(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A move between devices copies. As in the analysis, what needs a gradient is taken to be on the GPU."""
        name = getattr(function, "__name__", "")
        places = [kwargs.get("device"), *(args if name in _TAKE_A_DEVICE_BY_POSITION else ())]
        to_gpu = any(map(_is_gpu, places))
        self.asked_for_cuda |= to_gpu
        if name not in ("to", "cpu") or not self.asked_for_cuda:
            return args
        to_cpu = name == "cpu" or "cpu" in [each for each in places if isinstance(each, str)]
        return (args[0].clone(), *args[1:]) if to_cpu or (to_gpu and not args[0].requires_grad) else args


def _count(value: Any) -> int:
    return value.numel() if type(value) in (torch.Tensor, torch.nn.Parameter) else 0


def _replace_cuda(cuda: Callable[..., Any]) -> None:
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda *args, **kwargs: cuda(*args, **kwargs)
    torch.Tensor.pin_memory = torch.Tensor.record_stream = lambda self, *args, **kwargs: self
    torch.Tensor.is_cuda = property(_is_asserted)
    for name in _TENSOR_TYPES:
        setattr(torch.cuda, f"{name}Tensor", _CudaType(f"{name}Tensor", (), {}))
    set_type = torch.set_default_tensor_type
    torch.set_default_tensor_type = lambda kind: set_type(_cpu_for(kind))
    for name in _DO_NOTHING:
        setattr(torch.cuda, name, lambda *args, **kwargs: None)
    for name in ("Stream", "Event", "stream", "device", "current_stream"):
        setattr(torch.cuda, name, type(name, (_Idle,), {}))
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_properties = lambda device=None: _PROPERTIES
    torch.cuda.get_rng_state = lambda device=None: torch.get_rng_state()
    torch.cuda.is_bf16_supported = lambda *args, **kwargs: True
    torch.cuda.is_available = lambda: False
    torch.Generator = _CpuGenerator("Generator", (), {})


def _is_asserted(tensor: object) -> bool:
    """A tensor is on the GPU only for an assertion: a branch on that would lead to kernels that cannot run here."""
    caller = sys._getframe(1)
    return bool(_ASSERTS_CUDA.match(linecache.getline(caller.f_code.co_filename, caller.f_lineno)))


class _CudaType(type):
    """`torch.cuda.FloatTensor` and its like."""

    def __call__(cls, *args: Any, device: object = None) -> Any:
        return _cpu_for(cls)(*args)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _cpu_for(cls))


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
    name = getattr(function, "__name__", "")
    if kwargs:
        kwargs = {key: _cpu_for(value) if key in ("device", "dtype") else value for key, value in kwargs.items()}
        kwargs.pop("pin_memory", None)
    if name in _TAKE_A_DEVICE_BY_POSITION:
        args = tuple(map(_cpu_for, args))
    elif name == "device" and args and type(args[0]) is int:
        args = ("cuda", *args)
    return args, kwargs


def _cpu_for(place: Any) -> Any:
    if isinstance(place, str) and place.startswith("torch.cuda."):
        return place.replace(".cuda", "")
    if isinstance(place, _CudaType):
        return getattr(torch, place.__name__)
    return "cpu" if _is_gpu(place) or type(place) is int else place


def _is_gpu(place: Any) -> bool:
    """`get_device()` gives -1 on the CPU."""
    return place >= 0 if type(place) is int else isinstance(place, (str, torch.device)) and str(place)[:4] == "cuda"
