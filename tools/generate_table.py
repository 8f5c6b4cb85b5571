"""Writes the static finder's table by probing the installed torch: `python -m tools.generate_table`."""

from __future__ import annotations

import inspect
import itertools
import json
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy
import torch
from tools.probe_operations import Call, probe
from torch import nn
from torch.nn import functional as F
from torch.testing._internal.common_methods_invocations import op_db

from inplacefix.analysis.torch_model.table import TABLE_PATH

SAMPLES_PER_OPERATION = 40
NAMESPACES = {"": torch, "nn.functional.": F, "linalg.": torch.linalg, "fft.": torch.fft, "special.": torch.special}
LAYER_OPERATIONS = {
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "SyncBatchNorm": "batch_norm",
    "Softmax2d": "softmax",
    "Upsample": "interpolate",
    "UpsamplingBilinear2d": "interpolate",
    "UpsamplingNearest2d": "interpolate",
}
# The C++ functions of torch.nn.functional have no Python signature, and their schemas use other names.
SCHEMA_NAMES = {"self": "input", "tensors": "input"}


def alike(names: list[str], calls: Any) -> dict[str, Any]:
    return dict.fromkeys(names, calls)


def everyday_calls() -> dict[str, list[tuple[Any, ...]]]:
    """Calls as models make them, where torch's own samples are absent, reordered or mostly corner cases."""
    r, labels, mask = torch.rand, torch.tensor([0, 2, 1]), torch.rand(3, 4) > 0.5
    image, channels = r(2, 3, 6, 6), r(3)
    binary = [(r(3, 4), r(3, 4)), (r(3, 4), 2.5), (2.5, r(3, 4))]
    return {
        **alike(["add", "sub", "mul", "div", "pow", "remainder", "fmod", "floor_divide"], binary),
        **alike(["dropout", "dropout2d", "alpha_dropout", "feature_alpha_dropout"], [(image, 0.5, True)]),
        **alike(["clamp_min", "clamp_max"], binary[:2]),
        **alike(["flatten", "ravel", "t"], [(r(3, 4),)]),
        **alike(["chunk", "split", "tensor_split"], [(r(4, 4), 2)]),
        "dropout1d": [(r(2, 3, 4), 0.5, True)],
        "dropout3d": [(r(2, 3, 4, 4, 4), 0.5, True)],
        "rrelu": [(image, 0.1, 0.3, True)],
        "clamp": [(r(3, 4), 0.2, 0.8), (r(3, 4), r(3, 4), r(3, 4)), (r(3, 4), r(3, 4)), (r(3, 4), None, r(3, 4))],
        "where": [(mask, r(3, 4), r(3, 4)), (mask, r(3, 4), 0.0), (mask, 0.0, r(3, 4)), (mask, 1.0, 0.0), (mask,)],
        "matmul": [(r(3, 4), r(4, 5))],
        "linear": [(r(3, 4), r(5, 4), r(5))],
        "norm": [(r(3, 4),)],
        "linalg.norm": [(r(3, 4),)],
        "linalg.vector_norm": [(r(3, 4),)],
        "cdist": [(r(3, 4), r(5, 4))],
        "embedding": [(labels, r(4, 5))],
        "cross_entropy": [(r(3, 4), labels), (r(3, 4), labels, r(4))],
        "nll_loss": [(r(3, 4), labels), (r(3, 4), labels, r(4))],
        "batch_norm": [(image, channels, channels, channels, channels, True)],
        "instance_norm": [(image,), (image, None, None, channels, channels)],
        "interpolate": [(image, (9, 9))],
        "pad": [(image, (1, 1, 1, 1), mode) for mode in ("constant", "reflect", "replicate")],
        "adaptive_avg_pool1d": [(r(2, 3, 6), 1), (r(2, 3, 6), 2)],
        "adaptive_avg_pool2d": [(image, 1), (image, 2)],
        "adaptive_avg_pool3d": [(r(2, 3, 4, 4, 4), 1), (r(2, 3, 4, 4, 4), 2)],
        **{f"{kind}_pool{n}d": [(r(2, 3, *[4] * n), 2)] for kind in ("max", "avg") for n in (1, 2, 3)},
        **{f"adaptive_max_pool{n}d": [(r(2, 3, *[4] * n), 2)] for n in (1, 2, 3)},
        "scaled_dot_product_attention": [(r(2, 2, 3, 4), r(2, 2, 3, 4), r(2, 2, 3, 4))],
        "gumbel_softmax": [(r(3, 4),)],
        "lp_pool2d": [(image, 2, 2)],
        "affine_grid": [(r(2, 2, 3), (2, 3, 4, 4))],
        "fold": [(r(2, 12, 9), (4, 4), 2)],
        **alike(["scatter", "scatter_add"], [(r(3, 4), 1, labels[:, None], r(3, 1))]),
        "scatter_reduce": [(r(3, 4), 1, labels[:, None], r(3, 1), "sum")],
        "gather": [(r(3, 4), 1, labels[:, None])],
        "index_select": [(r(3, 4), 0, labels)],
        **alike(["index_add", "index_copy"], [(r(3, 4), 0, labels, r(3, 4))]),
        "index_fill": [(r(3, 4), 0, labels, 1.0)],
        "lp_pool1d": [(r(2, 3, 6), 2, 2)],
        "one_hot": [(labels,)],
        "bincount": [(labels,)],
    }


def other_forms() -> Iterator[tuple[str, str, Callable[..., Any], tuple[Any, ...]]]:
    """Ways to reach an operation that save or alias otherwise than its usual call: name, mode, function, arguments."""
    r, attend = torch.rand, F.scaled_dot_product_attention
    yield "div", "reflected", operator.truediv, (2.5, r(3, 4))
    for n in (1, 2, 3):
        layer = getattr(nn, f"Conv{n}d")(3, 2, 3, padding=1, padding_mode="circular")
        yield f"conv{n}d", "circular", layer._conv_forward, (r(2, 3, *[4] * n), layer.weight, layer.bias)
    yield "group_norm", "permuted", F.group_norm, (r(2, 4, 4, 4).transpose(1, 2), 2, r(4), r(4))
    yield attend.__name__, "dropout", partial(attend, dropout_p=0.1), (r(2, 2, 3, 4),) * 3
    yield attend.__name__, "no heads", attend, (r(2, 3, 4),) * 3
    yield "einsum", "rearranged", partial(torch.einsum, "abc->bca"), (r(2, 3, 4),)
    yield "index", "scalar", lambda x: x[torch.tensor(0)], (r(3, 4),)


def schemas(name: str) -> list[Any]:
    packet = getattr(torch.ops.aten, name.replace(".", "_"), None)
    return [getattr(packet, overload)._schema for overload in packet.overloads()] if packet else []


def resolve(name: str) -> Callable[..., Any] | None:
    prefix, _, last = name.rpartition(".")
    owners = [NAMESPACES[f"{prefix}."]] if prefix else [F, torch, torch.Tensor]
    return next((getattr(owner, last) for owner in owners if callable(getattr(owner, last, None))), None)


def slots_of(name: str, function: Callable[..., Any]) -> dict[str, int]:
    slots: dict[str, int] = {}
    if inspect.isfunction(function):
        slots = {parameter: slot for slot, parameter in enumerate(inspect.signature(function).parameters)}
    if not slots or "args" in slots:
        slots = {}
        for schema in schemas(name):
            for slot, argument in enumerate(schema.arguments):
                if not argument.is_out:
                    slots.setdefault(SCHEMA_NAMES.get(argument.name, argument.name), slot)
    return {parameter: slot for parameter, slot in slots.items() if parameter != "out"}


def samples() -> tuple[dict[str, list[Call]], dict[str, str]]:
    calls: dict[str, list[Call]] = {}
    aliases: dict[str, str] = {}
    for info in op_db:
        name = info.name.removeprefix("nn.functional.")
        if name.startswith("_") or name.endswith("_") or f"{name.rpartition('.')[0]}." not in (".", *NAMESPACES):
            continue
        supported = info.supported_dtypes("cpu")
        dtype = next((dtype for dtype in (torch.float32, torch.int64) if dtype in supported), None)
        if dtype is not None:
            found = itertools.islice(info.sample_inputs("cpu", dtype), SAMPLES_PER_OPERATION)
            calls.setdefault(name, []).extend(Call((one.input, *one.args), one.kwargs) for one in found)
            aliases |= {alias.name.removeprefix("nn.functional."): name for alias in info.aliases}
    calls |= {name: [Call(args, {}) for args in given] for name, given in everyday_calls().items()}
    return calls, {alias: name for alias, name in aliases.items() if alias not in calls}


def operations() -> dict[str, Any]:
    calls, aliases = samples()
    rows: dict[str, Any] = {alias: {"alias_of": name} for alias, name in aliases.items()}
    for name, given in calls.items():
        function = resolve(name)
        if function is None:
            continue
        slots = slots_of(name, function)
        twin = partial(function, inplace=True) if "inplace" in slots else getattr(torch.Tensor, f"{name}_", None)
        plain = probe(name, function, given, slots)
        inplace = probe(name, twin, given, slots) if twin else {}
        for row in inplace.values():
            row.pop("returns", None)
        if plain:
            rows[name] = {"slots": slots, "plain": plain} | ({"inplace": inplace} if inplace else {})
    return rows


def forms() -> dict[str, Any]:
    rows: dict[str, Any] = {}
    for name, mode, function, args in other_forms():
        [(tensors, row)] = probe(name, function, [Call(args, {})], {}).items()
        rows.setdefault(name, {})[f"{tensors}:{mode}"] = row
    return rows


def public_names() -> Iterator[tuple[str, Any]]:
    for prefix, owner in NAMESPACES.items():
        for name in dir(owner):
            if not name.startswith("_") or name.startswith("_foreach_"):
                yield prefix.removeprefix("nn.functional.") + name, owner


def returns_tensor(name: str) -> bool:
    return any("Tensor" in str(result.type) for schema in schemas(name) for result in schema.returns)


def writes_first_argument(name: str) -> bool:
    firsts = [schema.arguments[0].alias_info for schema in schemas(name) if schema.arguments]
    return name.endswith("_") and any(alias and alias.is_write for alias in firsts)


def layer_operation(name: str, known: dict[str, Any]) -> str | None:
    name = name.removeprefix("Lazy")
    if name in LAYER_OPERATIONS or re.search(r"Pad\dd", name):
        return LAYER_OPERATIONS.get(name, "pad")
    squeezed = {operation.replace("_", ""): operation for operation in sorted(known)}
    spellings = (name, re.sub(r"\dd$", "", name), name.removesuffix("Loss"))
    return next((squeezed[one.lower()] for one in spellings if one.lower() in squeezed), None)


def layers(known: dict[str, Any]) -> dict[str, Any]:
    public = [value for value in vars(nn).values() if inspect.isclass(value) and issubclass(value, nn.Module)]
    rows = {}
    for cls in {base for one in public for base in one.__mro__ if issubclass(base, nn.Module)} - {nn.Module}:
        parameters = [
            parameter
            for parameter in list(inspect.signature(cls.__init__).parameters.values())[1:]
            if parameter.name not in ("device", "dtype", "args", "kwargs")
        ]
        rows[cls.__name__] = {
            "bases": [base.__name__ for base in cls.__bases__ if issubclass(base, nn.Module)],
            "parameters": [parameter.name for parameter in parameters],
            "defaults": {p.name: p.default for p in parameters if isinstance(p.default, (int, float, str, type(None)))},
            "operation": layer_operation(cls.__name__, known),
        }
    return rows


def build() -> dict[str, Any]:
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = operations()
    methods = {name for name in dir(torch.Tensor) if not name.startswith("_") and callable(getattr(torch.Tensor, name))}
    functions = {
        name
        for name, owner in public_names()
        if name in rows or returns_tensor(name) or (owner is F and inspect.isfunction(getattr(F, name)))
    }
    candidates = methods | {name for name, _ in public_names()}
    return {
        "functions": sorted(functions),
        "methods": sorted(name for name in methods if name in rows or returns_tensor(name)),
        "writers": sorted(filter(writes_first_argument, candidates)),
        "shared": sorted(
            methods & {*dir(numpy.ndarray), *dir(str), *dir(list), *dir(dict), *dir(set), *dir(nn.Module)}
        ),
        "operations": rows,
        "forms": forms(),
        "layers": layers(rows),
    }


def render(table: dict[str, Any]) -> str:
    """One operation a line, so that a new torch release gives a readable diff."""

    def section(value: Any) -> str:
        if isinstance(value, list):
            return json.dumps(value)
        return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(value[name])}" for name in sorted(value)) + "\n}"

    return "{\n" + ",\n".join(f"{json.dumps(key)}: {section(value)}" for key, value in table.items()) + "\n}\n"


if __name__ == "__main__":
    TABLE_PATH.write_text(render(build()))
