"""The calls that hold a violation, with their arguments as plain data for the smoke test to build."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.configuration import FileFlag
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value, attributes_of, known
from inplacefix.analysis.interpreter.functions import Function, function_of
from inplacefix.analysis.interpreter.library import External
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.stdlib import NAMESPACE, Partial
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.analysis.torch_model.dtypes import SPELLINGS, DType
from inplacefix.analysis.torch_model.modules import MODULE, Module
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.sketched import SKETCHES
from inplacefix.analysis.torch_model.tape import Violation
from inplacefix.analysis.torch_model.tensor import Tensor
from inplacefix.findings import Recipe, Subject

_MAX_SUBJECTS = 4
_MAX_DEPTH = 5
_MAX_ITEMS = 64


def subjects_of(violation: Violation) -> tuple[Subject, ...]:
    """Smallest first."""
    writing = list(violation.mutation.place[0].stack())
    saving = list(violation.saved.place[0].stack()) if violation.saved else writing
    backward = list(violation.backward[0].stack()) if violation.backward else []
    found: list[Subject] = []
    for frame in writing:
        is_repeat = any(other.function is frame.function and other.receiver is frame.receiver for other in saving)
        if frame in saving or (is_repeat and frame.receiver is not None):
            found += _subject(frame, 1 if frame in saving else 2, frame in backward)
    chain = violation.mutation.module
    while chain is not None and not found:  # a Sequential's subclass has no frame of its own
        module, chain = chain
        cls = module.cls
        if cls.namespace and cls.namespace.is_users and cls.closure is None:
            found.append(Subject(cls.namespace.path, cls.name, "forward", _constructor(writing[0], module)))
    return tuple(found[:_MAX_SUBJECTS])


def _subject(frame: Frame, calls: int, runs_backward: bool) -> Iterator[Subject]:
    function, receiver = function_of(frame), frame.receiver
    if function is None or function.closure is not None or function.name == "<lambda>" or not frame.namespace.is_users:
        return
    arguments = function.named_arguments(*frame.given)
    if function.owner is None:
        yield Subject(frame.namespace.path, function.name, None, {}, _named(frame, arguments), calls, runs_backward)
    elif (
        isinstance(receiver, Instance)
        and (home := receiver.cls.namespace)
        and home.is_users
        and not receiver.cls.closure
    ):
        arguments.pop(next(iter(function.positional), ""), None)
        constructor = _constructor(frame, receiver)
        yield Subject(
            home.path, receiver.cls.name, function.name, constructor, _named(frame, arguments), calls, runs_backward
        )


def _constructor(frame: Frame, instance: Instance) -> dict[str, Recipe]:
    initialiser = instance.cls.find(frame, "__init__")
    args, kwargs = instance.built_with
    if not isinstance(initialiser, Function):
        return _named(frame, {"*": tuple(args), **kwargs} if args else kwargs)
    named = initialiser.named_arguments((instance, *args), kwargs)
    return _named(
        frame,
        {
            name: value
            for name, value in named.items()
            if value is not instance and not _is_default(frame, initialiser, name, value)
        },
    )


def _is_default(frame: Frame, function: Function, name: str, value: Value) -> bool:
    """It is left out, so that the smoke test may vary it to make the sizes fit."""
    node, value = function.defaults.get(name), known(frame, value)
    return isinstance(node, ast.Constant) and type(node.value) is type(value) and node.value == value


def _named(frame: Frame, values: Kwargs, depth: int = _MAX_DEPTH) -> dict[str, Recipe]:
    return {name: _recipe(frame, value, depth) for name, value in values.items()}


def _recipe(frame: Frame, value: Value, depth: int) -> Recipe:
    if isinstance(value, FileFlag) and value.value and "inplace" in str(value.label):  # a repair may edit its file
        place = f"{value.file_name}:{value.span.line}:{value.span.column + 1}"
        return {"new": {"ref": "configured"}, "args": [place], "kwargs": {}}
    value = known(frame, value)
    if type(value) is Opaque and value.tensor:
        is_input = value.is_data and not (value.attributes or value.elements)
        value = value.tensor if value.is_sure or is_input else value  # a setting in a product is more likely a number
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, Tensor):
        root = value.root
        dtype = SPELLINGS.get(value.dtype or "")
        return {
            "tensor": {
                "dtype": dtype,
                "shape": value.shape and list(value.shape),
                "grad": bool(root.grad),
                "leaf": root.is_leaf,
            }
        }
    return (
        (depth and _composite(frame, value, depth - 1))
        or _reference(value)
        or {"unknown": {"attrs": {}, "items": [], "truthy": None}}
    )


def _composite(frame: Frame, value: Value, depth: int) -> Recipe:
    def each(values: Args) -> list[Recipe]:
        return [_recipe(frame, item, depth) for item in values[:_MAX_ITEMS]]

    if isinstance(value, (list, tuple)):
        return {"list" if isinstance(value, list) else "tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(item) for item in list(value.items())[:_MAX_ITEMS]]}
    if isinstance(value, Partial):
        return {
            "new": {"ref": "functools.partial"},
            "args": each([value.function, *value.args]),
            "kwargs": _named(frame, value.kwargs, depth),
        }
    if isinstance(value, Instance) and value.cls is not NAMESPACE and (reference := _reference(value.cls)):
        args, kwargs = value.built_with
        if isinstance(value, Module) and value.cls.name in ("Sequential", "ModuleList") and value.cls.node is None:
            children = [child for _, child in value.members()]
            args, kwargs = children if value.cls.name == "Sequential" else [children], {}
        return {"new": reference, "args": each(args), "kwargs": _named(frame, kwargs, depth)}
    if isinstance(value, (Unknown, Instance)):
        attributes = _named(frame, attributes_of(value), depth)
        items = [each(item) for item in (getattr(value, "elements", None) or {}).values()]
        return {
            "unknown": {"attrs": attributes, "items": items, "truthy": frame.state.decisions.answers.get(value.key)}
        }
    return None


def _reference(value: Value) -> Recipe:
    if isinstance(value, (Class, Function)) and value.namespace is not None:
        is_nameable = value.closure is None and value.name != "<lambda>" and not getattr(value, "owner", None)
        is_real = SKETCHES not in value.namespace.path.parents
        return {"ref": value.name, "path": str(value.namespace.path)} if is_nameable and is_real else None
    if isinstance(value, Class):
        return {"ref": f"torch.nn.{value.name}"} if MODULE in value.mro else None
    if isinstance(value, DType):
        return {"ref": f"torch.{SPELLINGS.get(value.name, 'float32')}"}
    if (
        isinstance(value, (Native, External))
        and "." in value.name
        and not value.name.startswith(("undefined.", "unread."))
    ):
        return {"ref": value.name}
    return None
