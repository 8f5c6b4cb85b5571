"""`Sequential`, `ModuleList`, `ModuleDict` and their parameter twins."""

from __future__ import annotations

from inplacefix.analysis.interpreter import access, loops, protocol
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value, known
from inplacefix.analysis.interpreter.library import first_argument
from inplacefix.analysis.torch_model.modules import MODULE, Module, add_member, module_method
from inplacefix.analysis.torch_model.tensor import Tensor

_LISTING = Class("_Listing", [MODULE])
_MAPPING = Class("_Mapping", [MODULE])
SEQUENTIAL = Class("Sequential", [_LISTING])
CONTAINERS = {
    "Sequential": SEQUENTIAL,
    **{name: Class(name, [_LISTING]) for name in ("ModuleList", "ParameterList")},
    **{name: Class(name, [_MAPPING]) for name in ("ModuleDict", "ParameterDict")},
}


def _entries(module: Module) -> dict[str, Value]:
    if module.cls.owner_of("holds_parameters"):
        return {name: value for name, value in module.attributes.items() if isinstance(value, Tensor) or name.isdigit()}
    return dict(module.members())


def _fill(frame: Frame, module: Module, children: list[Value]) -> Module:
    """Number the children afresh."""
    for name in _entries(module):
        del module.attributes[name]
    for position, child in enumerate(children):
        add_member(frame, module, str(position), child)
    return module


CONTAINERS["ParameterList"].members["holds_parameters"] = CONTAINERS["ParameterDict"].members["holds_parameters"] = True
module_method(_LISTING, "__iter__")(lambda frame, module, args, kwargs: list(_entries(module).values()))
for _container in (_LISTING, _MAPPING):
    module_method(_container, "__len__")(lambda frame, module, args, kwargs: len(_entries(module)))


@module_method(SEQUENTIAL, "__init__")
def _build_sequential(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    named = args[0] if len(args) == 1 and isinstance(args[0], dict) else {str(i): child for i, child in enumerate(args)}
    for name, child in named.items():
        add_member(frame, module, name, child)


@module_method(SEQUENTIAL, "forward")
def _run_in_order(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    value = first_argument(frame, args, kwargs)
    children = [child for _, child in module.members()]
    # Only a stack of like blocks may be abridged: among plain layers, every neighbour matters.
    is_stack = len(children) > 3 and all(getattr(getattr(child, "cls", None), "node", None) for child in children)
    for child in loops.rounds(frame, children) if is_stack else children:
        value = protocol.call(frame, child, (value,), {})
    return value


@module_method(_LISTING, "__init__", "extend", "__iadd__")
def _extend(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    start = len(_entries(module))
    for position, child in enumerate(
        protocol.listed(frame, first_argument(frame, args, kwargs)) if args or kwargs else ()
    ):
        add_member(frame, module, str(start + position), child)
    return module


@module_method(_LISTING, "append")
def _append(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    add_member(frame, module, str(len(_entries(module))), first_argument(frame, args, kwargs))
    return module


@module_method(_LISTING, "__add__")
def _joined(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    children = [*_entries(module).values(), *protocol.listed(frame, first_argument(frame, args, kwargs))]
    return _fill(frame, Module(frame, module.cls), children)


@module_method(_LISTING, "__getitem__")
def _get(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    index = known(frame, first_argument(frame, args, kwargs))
    found = access.item(frame, list(_entries(module).values()), index)
    return _fill(frame, Module(frame, module.cls), found) if isinstance(found, list) else found


def _list_method(name: str, operation: str) -> None:
    @module_method(_LISTING, name)
    def change(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
        children, result = list(_entries(module).values()), None
        if operation == "set" and len(args) == 2:
            names = list(_entries(module))
            add_member(frame, module, access.item(frame, names, args[0]), args[1])
            return None
        if operation == "delete" and args:
            access.delete_item(frame, children, args[0])
        else:
            result = access.Method(children, operation).call(frame, args, kwargs)
        _fill(frame, module, children)
        return result


for _name, _operation in {"__setitem__": "set", "__delitem__": "delete", "insert": "insert", "pop": "pop"}.items():
    _list_method(_name, _operation)


@module_method(_MAPPING, "__init__", "update")
def _update(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    for name, child in access.as_dict(frame, first_argument(frame, args, kwargs) if args or kwargs else ()).items():
        add_member(frame, module, name, child)


@module_method(_MAPPING, "__setitem__")
def _set(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    if len(args) == 2:
        add_member(frame, module, *args)


def _dict_method(name: str, operation: str) -> None:
    module_method(_MAPPING, name)(
        lambda frame, module, args, kwargs: access.Method(_entries(module), operation).call(frame, args, kwargs)
    )


_dict_method("__iter__", "keys")
for _name in ("keys", "values", "items", "get", "__getitem__", "__contains__"):
    _dict_method(_name, _name)
