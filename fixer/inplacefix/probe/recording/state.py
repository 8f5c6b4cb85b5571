"""Finds the tensors that a program keeps: on modules, on its own objects, and in containers inside those."""

from __future__ import annotations

import collections
import sys
import types
from typing import Any, Iterable, Iterator, Mapping

import torch

from ..frames import UserCode

_DEEPEST = 24
_MOST_ITEMS = 256
_MOST_TENSORS = 5000
_MODULE_MACHINERY = frozenset([*vars(torch.nn.Module()), "_flat_weights"])  # an RNN's list of its last weights
_NOT_DATA = (type, types.ModuleType, types.FunctionType, types.MethodType, str, bytes, int, float)


def tensors_under(
    roots: Mapping[str, Any], user_code: UserCode | None = None, *, open_objects: bool = True
) -> dict[str, Any]:
    """Every tensor by its path, such as "model.head.weight". With `user_code`, library objects are left closed."""
    found: dict[str, Any] = {}
    opened: dict[int, Any] = {}

    def visit(path: str, value: Any, depth: int) -> None:
        if isinstance(value, torch.Tensor):
            if not type(value).__name__.startswith("Uninitialized"):
                found[path] = value
        elif not open_objects and not isinstance(value, (list, tuple, dict)):
            return
        elif depth < _DEEPEST and len(found) < _MOST_TENSORS and id(value) not in opened:
            opened[id(value)] = value
            for suffix, child in _children(value, user_code):
                if child is not None and not isinstance(child, _NOT_DATA):
                    visit(path + suffix, child, depth + 1)

    for name, root in roots.items():
        visit(name, root, 0)
    return found


def is_users_object(value: Any, user_code: UserCode) -> bool:
    """Or a bare namespace, such as argparse's, which holds whatever the user puts in."""
    home = getattr(type(value), "__module__", None)
    if home == "__main__" or type(value).__name__ in ("SimpleNamespace", "Namespace"):
        return True
    filename = getattr(sys.modules.get(home), "__file__", None) if isinstance(home, str) else None
    return isinstance(filename, str) and user_code[filename]


def _children(value: Any, user_code: UserCode | None) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.nn.Module):
        attributes = vars(value)
        for table in ("_parameters", "_buffers", "_modules"):
            yield from _attributes(attributes.get(table, {}).items())
        yield from _attributes(item for item in attributes.items() if item[0] not in _MODULE_MACHINERY)
    elif isinstance(value, dict):
        items = list(dict.items(value))[:_MOST_ITEMS]
        yield from ((f"[{key!r}]", item) for key, item in items if isinstance(key, (str, int)))
    elif isinstance(value, (list, tuple, collections.deque)):
        yield from ((f"[{index}]", item) for index, item in zip(range(_MOST_ITEMS), value))
    elif not isinstance(value, torch.optim.Optimizer) and (user_code is None or is_users_object(value, user_code)):
        yield from _attributes(_own_attributes(value))


def _attributes(items: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(f".{name}", item) for name, item in list(items)]


def _own_attributes(value: Any) -> Iterable[tuple[str, Any]]:
    """Read without running the object's properties or `__getattr__`."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        slots = [slot for slot in vars(type(value)).values() if isinstance(slot, types.MemberDescriptorType)]
        return [(slot.__name__, getattr(value, slot.__name__, None)) for slot in slots]
    return attributes.items() if isinstance(attributes, dict) else ()
