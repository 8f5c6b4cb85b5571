"""Resolves dotted names under `torch` and `einops`."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Value, argument, key_of, known
from inplacefix.analysis.interpreter.library import (
    MATCHERS,
    NEVER_READ,
    PROVIDED,
    RESOLVERS,
    constant,
    first_argument,
    provides,
)
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.unknowns import Unknown, question
from inplacefix.analysis.torch_model import dtypes, layers, ops, special, table, training, views, writes
from inplacefix.analysis.torch_model.dtypes import DEVICE
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.special import TensorType
from inplacefix.analysis.torch_model.tensor import Tensor, fresh
from inplacefix.analysis.torch_model.writes import require_grad
from inplacefix.findings import Form, Role

_FUNCTION_PACKAGES = {"torch": "", "torch.nn.functional": "", "torch.functional": "", "torch.linalg": "linalg.",
                      "torch.fft": "fft.", "torch.special": "special.", "torch._C._nn": ""}  # fmt: skip
_TYPED_TENSOR = re.compile(r"torch(?:\.cuda)?\.(Float|Double|Half|Long|Int|Short|Byte|Char|Bool|)Tensor")


def _resolve_torch(name: str) -> Value | Missing:
    package, _, last = name.rpartition(".")
    if package == "torch" and last in dtypes.SPELLINGS:
        return dtypes.dtype(dtypes.SPELLINGS[last])
    if typed := _TYPED_TENSOR.fullmatch(name):
        return TensorType(name, dtypes.SPELLINGS[typed[1].lower() or "float"])
    if package in _FUNCTION_PACKAGES:
        function = _FUNCTION_PACKAGES[package] + last
        if function.startswith("_foreach_"):
            return Native(name, special.foreach(function.removeprefix("_foreach_")))
        if function in table.names("functions") or function in table.SPECIAL:
            return Native(name, lambda frame, args, kwargs: ops.call(frame, function, args, kwargs))
    if package == "torch.nn" or package.startswith("torch.nn.modules"):
        cls = layers.layer_class(last)
        if cls and last == "SyncBatchNorm":
            cls.members["convert_sync_batchnorm"] = PROVIDED["torch.nn.SyncBatchNorm.convert_sync_batchnorm"]
        return cls or MISSING
    if package == "torch.nn.init" and not last.startswith(("_calc", "calc")):
        return Native(name, _initialise)
    if package.startswith("torch.optim") and "sched" not in package and "swa" not in package and last[0].isupper():
        return training.OPTIMIZER
    return MISSING


def _initialise(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    given = first_argument(frame, args, kwargs)
    if tensor := tensor_of(given, is_sure=False):
        writes.write_without_graph(frame, tensor, Form.CALL, "init")
    return given


@provides("torch.nn.Parameter", "torch.nn.parameter.Parameter")
def _parameter(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    data = tensor_of(argument(args, kwargs, 0, "data"), is_sure=True) or fresh(0)
    parameter = views.detached(frame, data, data.storage)
    parameter.role = Role.PARAMETER
    require_grad(frame, parameter, argument(args, kwargs, 1, "requires_grad", True))
    return parameter


@provides("torch.is_tensor")
def _is_tensor(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return protocol.is_instance(frame, first_argument(frame, args, kwargs), TensorType("torch.Tensor", "float32"))


@provides("torch.device")
def _device(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    name = known(frame, first_argument(frame, args, kwargs))
    return name if type(name) is str else DEVICE


@provides("torch.cuda.is_available")
def _has_cuda(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return question(False, "cuda is available")


provides("torch.jit.is_scripting", "torch.jit.is_tracing", "torch.onnx.is_in_onnx_export",
         "torch.compiler.is_compiling",
         "torch._C._get_tracing_state", "torch._dynamo.is_compiling", "torch.compiler.is_exporting",
         "torch.overrides.has_torch_function", "torch.overrides.has_torch_function_variadic",
         "torch.overrides.has_torch_function_unary")(constant(False))  # fmt: skip
provides("torch.jit.script", "torch.jit.trace", "torch.Size", "torch.nn.Buffer", "torch.fx.wrap",
         *(f"torch.nn.utils.{name}" for name in ("weight_norm", "spectral_norm", "parametrizations.weight_norm",
                                                 "parametrizations.spectral_norm")))(first_argument)  # fmt: skip
provides("torch.jit.annotate")(lambda frame, args, kwargs: argument(args, kwargs, 1, "the_value"))
provides("torch._assert")(constant(None))
PROVIDED["torch.jit.ScriptModule"] = layers.layer_class("Module")


def _repeated(size: int) -> Body:
    return lambda frame, args, kwargs: (
        args[0] if args and isinstance(args[0], (tuple, list)) else tuple(args[:1]) * size
    )


for _size, _name in enumerate(("_single", "_pair", "_triple", "_quadruple"), 1):
    provides(f"torch.nn.modules.utils.{_name}")(_repeated(_size))


def _layer_like(pattern: str) -> str | None:
    """`f"Conv{dimensions}d"`: the layers that fit differ in nothing that matters here."""
    alike = ("Conv2d", "ConvTranspose2d", "BatchNorm2d", "InstanceNorm2d", "MaxPool2d", "AvgPool2d", "Dropout2d")
    return next((name for name in alike if len(pattern.strip("*d")) > 3 and fnmatchcase(name, pattern)), None)


NEVER_READ.update(("torch", "einops"))
RESOLVERS["torch"] = _resolve_torch
MATCHERS["torch.nn"] = _layer_like


@provides("einops.rearrange", "einops.repeat")
def _rearrange(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    given, pattern = first_argument(frame, args, kwargs), known(frame, argument(args, kwargs, 1, "pattern"))
    if isinstance(given, (list, tuple)):
        return ops.compute(frame, "stack", (given,), {})
    tensor = tensor_of(given, is_sure=isinstance(given, Opaque) and given.is_data)
    if tensor is None:
        return Unknown(hash("einops"))
    before, _, after = pattern.partition("->") if type(pattern) is str else ("", "", "(")
    is_permuted = re.findall(r"[a-z_]\w*", before) != re.findall(r"[a-z_]\w*", after)
    if "(" in after and (is_permuted or tensor.is_scrambled):  # merging axes that are not adjacent copies
        return views.maybe_copy(frame, tensor, "rearrange", (pattern, *kwargs.values()))
    result = views.view(frame, tensor, "rearrange", (pattern, *kwargs.values()))
    result.is_scrambled |= is_permuted
    return result


@provides("einops.reduce")
def _reduce(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    how = known(frame, argument(args, kwargs, 2, "reduction"))
    name = {"max": "amax", "min": "amin", "prod": "prod"}.get(how, "sum") if type(how) is str else "sum"
    result = ops.compute(frame, name, (first_argument(frame, args, kwargs), argument(args, kwargs, 1, "pattern")), {})
    return result if isinstance(result, Tensor) else Opaque(0)


@provides("einops.pack")
def _pack(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    parts = protocol.listed(frame, first_argument(frame, args, kwargs))
    return ops.compute(frame, "cat", (parts, *args[1:]), {}), [
        Unknown(hash(("packed", key_of(part)))) for part in parts
    ]


@provides("einops.unpack")
def _unpack(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    tensor = tensor_of(first_argument(frame, args, kwargs), is_sure=True)
    if tensor is None:
        return Opaque(0).pass_through(frame, args, kwargs)
    shapes = protocol.listed(frame, argument(args, kwargs, 1, "packed_shapes"))
    return [views.view(frame, tensor, "unpack", (position, *args[1:])) for position in range(len(shapes))]


provides("einops.einsum")(lambda frame, args, kwargs: ops.call(frame, "einsum", (*args[-1:], *args[:-1]), {}))
provides("opt_einsum.contract")(lambda frame, args, kwargs: ops.call(frame, "einsum", args, {}))
