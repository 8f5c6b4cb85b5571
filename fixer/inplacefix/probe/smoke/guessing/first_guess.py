"""The first plan for a class or function, and the other values that each guessed argument could take."""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import itertools
import re
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Callable

import torch

from ...syntax import blocks_around, dotted, expressions, literals
from ...wire.plans import VARARGS
from .. import vocabulary
from ..scope import Scope
from ..shapes import Shape
from ..sizing import BATCH, LENGTH, SIDE
from ..vocabulary import WIDTH, annotated_names, named_types, unique

_SMALL_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}
_PLAIN_INPUT = re.compile(
    r"^(use|is|return|output|need|with|do)_|(^|_)(count|num|n|step|epoch|iter|idx|index|size|shape|mode|dim|axis|alpha"
    r"|lr|scale|ratio|flag|train|training|strength|temperature|eps|device)$|^(num|n)_|^[hwbkn]$|^(height|width)$"
)


@dataclass
class Parameter:
    name: str
    annotation: str = ""
    default: str | None = None  # its text; None where the argument is required
    values: list[str] = field(default_factory=list)
    is_known: bool = False  # its value comes from the project, and is no guess


def parameters_of(callee: Any) -> list[Parameter]:
    """Follows `**kwargs` into the base classes' constructors."""
    functions = [callee]
    if inspect.isclass(callee):
        bases = (each for each in callee.__mro__ if each not in (object, torch.nn.Module))
        functions = [vars(each)["__init__"] for each in bases if inspect.isfunction(vars(each).get("__init__"))]
    found: dict[str, Parameter] = {}
    for depth, function in enumerate(functions):
        try:
            declared = list(inspect.signature(function).parameters.values())[int(inspect.isclass(callee)) :]
        except (TypeError, ValueError):
            return [Parameter(VARARGS)]
        for each in declared:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found.setdefault(
                    each.name, _parameter(each, optional=depth > 0 and bool(found) and _sets(functions[0], each.name))
                )
        if not any(each.kind is each.VAR_KEYWORD for each in declared):
            break
    return list(found.values())


def builds_a_model(callee: Any) -> bool:
    """A class or a factory, as opposed to a model or a function of tensors."""
    if not inspect.isfunction(callee):
        return inspect.isclass(callee)
    required = [each.name for each in parameters_of(callee) if each.default is None]
    return all(map(vocabulary.is_config_name, required))


def setting_values(scope: Scope, owner: Any, parameter: Parameter) -> list[str]:
    values = vocabulary.setting_values(parameter.name, parameter.annotation, scope.seen.get(parameter.name, ()))
    known = [*_objects_for(scope, owner, parameter), *_strings_compared_with(owner, parameter.name)]
    return unique([*values[: int(parameter.name in scope.seen)], *known, *values])


def input_values(scope: Scope, owner: Any, parameter: Parameter, main: Shape, is_first: bool) -> list[str]:
    name, types = parameter.name.lower(), named_types(parameter.annotation)
    tensors = [str(each) for each in _tensors_named(name, main, is_first)]
    if "LongTensor" in parameter.annotation or "BoolTensor" in parameter.annotation:
        wanted = "int64" if "LongTensor" in parameter.annotation else "bool"
        tensors.sort(key=lambda text: wanted not in text)
    lists = [f"[{', '.join([tensors[0]] * length)}]" for length in (2, 4, 3, 1)]
    plain = setting_values(scope, owner, parameter)
    sizes = [str(SIDE), f"({SIDE}, {SIDE})", "0"]
    if name in ("h", "w", "height", "width") or name.endswith(("size", "shape")):
        plain = unique([*(sizes[1:2] if name.endswith(("size", "shape")) else sizes[:1]), *plain, *sizes])
    if "Tensor" in types:
        ordered = [*lists, *tensors] if types[0] == "list" else [*tensors, *lists]
    elif (types and types != ["None"]) or (not is_first and _PLAIN_INPUT.search(name)) or _is_object(name):
        ordered = [*plain[:6], *tensors, *lists]
    else:
        ordered = [*tensors, *lists]
    return unique([*ordered, "None", "0", "1", *sizes, *plain[:3], "False"])


def _is_object(name: str) -> bool:
    return vocabulary.kind_of(vocabulary.setting_values(name)[0]) in ("Module", "dict") and name != "h"


def _tensors_named(name: str, main: Shape, is_first: bool) -> list[Shape]:
    positions = main.sizes[:2] if len(main.sizes) < 4 else (BATCH, *main.sizes[2:])
    floats = main if main.is_floating else Shape((*main.sizes, WIDTH))
    per_sample, per_position = Shape((BATCH,), "int64"), Shape(positions, "int64")
    like_main = Shape(floats.sizes, bounds=(0, 1), flags=frozenset(["nograd"]))
    others = [main, floats, per_sample, per_position, Shape((BATCH, WIDTH)), Shape((BATCH,)), like_main]
    if "mask" in name:
        square = Shape((BATCH, positions[1], positions[1]), "bool") if len(positions) > 1 else like_main
        return [Shape(positions, "bool"), like_main, square, Shape((BATCH, 1, *positions[1:]), "bool"), *others]
    if re.search(r"(^|_)(ids|tokens|indices)$", name):
        return [main if not main.is_floating else Shape((BATCH, LENGTH), "int64"), *others]
    if is_first:
        return others
    if re.search(r"adj|^a$|graph|contact", name) and len(positions) > 1:
        return [Shape((BATCH, positions[1], positions[1]), bounds=(0, 1), flags=like_main.flags), *others]
    if name == "edge_index":
        return [Shape((2, LENGTH), "int64"), *others]
    if re.search(r"(^|_)(len|lens|lengths?)$", name):
        return [Shape((BATCH,), "int64", (positions[-1], positions[-1] + 1)), *others]
    if re.search(r"label|positions$|^(t|times?|timesteps?|cls|classes)$", name):
        return [per_sample, per_position, like_main, *others]
    if re.search(r"^(targets?|gt|y_true|truth)$|_gt$|^gt_", name):
        return [like_main, per_sample, per_position, *others]
    return others


def _parameter(declared: inspect.Parameter, optional: bool) -> Parameter:
    annotation = declared.annotation
    text = "" if annotation is declared.empty else getattr(annotation, "__name__", None) or str(annotation)
    default = repr(declared.default) if declared.default is not declared.empty else "..." if optional else None
    return Parameter(declared.name, text.strip("'\""), default)


def _sets(constructor: Callable[..., Any], name: str) -> bool:
    """Whether a subclass is likely to supply this argument of its base class itself."""
    calls = [each for each in _expressions_of(constructor) if isinstance(each, ast.Call)]
    base_calls = [each for each in calls if getattr(each.func, "attr", "") == "__init__"]
    return not any(map(_only_hands_on, base_calls)) or any(each.arg == name for call in calls for each in call.keywords)


def _only_hands_on(call: ast.Call) -> bool:
    """Nothing but `self` and `*args` comes before `**kwargs`."""
    own = [each for each in call.args if not isinstance(each, ast.Starred) and dotted(each) != "self"]
    return not own and any(each.arg is None for each in call.keywords[:1])


@functools.lru_cache(maxsize=None)
def _function_expressions(code: CodeType) -> list[ast.expr]:
    return expressions(blocks_around(code.co_filename, code.co_firstlineno)[-1])


def _expressions_of(owner: Any) -> list[ast.expr]:
    """Those in a function, or in a class's own methods."""
    members = vars(owner).values() if inspect.isclass(owner) else [getattr(owner, "__func__", owner)]
    functions = (inspect.unwrap(each) for each in members if inspect.isfunction(each))
    return [node for each in functions if inspect.isfunction(each) for node in _function_expressions(each.__code__)]


def _strings_compared_with(owner: Any, name: str) -> list[str]:
    found = []
    for node in _expressions_of(owner):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Eq, ast.NotEq, ast.In, ast.NotIn)):
            left, right = node.left, node.comparators[0]
            subject, wanted = (left.func, f".{name}.lower") if isinstance(left, ast.Call) else (left, f".{name}")
            if f".{dotted(subject)}".endswith(wanted) and not isinstance(right, (ast.Call, ast.Subscript)):
                found += [repr(each) for each in literals(right, str) if each]
    return found


def _objects_for(scope: Scope, owner: Any, parameter: Parameter) -> list[str]:
    """Instances of the project's classes that the annotation names."""
    annotated = [each.split(".") for each in annotated_names(parameter.annotation)]
    names = [".".join(itertools.dropwhile(lambda part: not part[0].isupper(), each)) for each in annotated]
    as_class = any(each[-1] in ("Type", "type") for each in annotated)
    if parameter.name == "config" and inspect.isclass(getattr(owner, "config_class", None)):
        names.append(f"{owner.__name__}.config_class")
    found: list[str] = []
    for name in filter(None, names):
        with contextlib.suppress(Exception):
            found += _instances(scope, name, as_class)
    return found


def _instances(scope: Scope, name: str, as_class: bool) -> list[str]:
    kind = scope.evaluate(name)
    if not inspect.isclass(kind) or kind.__module__.partition(".")[0] in ("torch", "typing", "collections", "argparse"):
        return []
    if as_class:
        return [name]
    if issubclass(kind, enum.Enum):
        return [f"{name}.{member}" for member in list(kind.__members__)[:3]]
    parameters = parameters_of(kind)
    required = [
        f"{p.name}={vocabulary.setting_values(p.name, p.annotation)[0]}" for p in parameters if p.default is None
    ]
    small = [f"{p.name}={_SMALL_CONFIG[p.name]}" for p in parameters if p.name in _SMALL_CONFIG and p.default]
    return [f"{name}({', '.join(arguments)})" for arguments in ([*required, *small], required)]
