"""The values of a walk through code that does not run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeGuard

from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.constants import SCALARS
from inplacefix.analysis.interpreter.core import Object, Value
from inplacefix.analysis.torch_model.modules import MODULE
from inplacefix.analysis.torch_model.tensor import Tensor, tensors_in

Options = list[Value]
"""All that an expression may be."""
Keywords = dict[str, Options]
Blueprints = dict[Class, "Unbuilt"]

_MOST_OPTIONS = 24


class Items(list[Value]):
    """A container that the walk has made, with all that it may hold."""


class Either(Items):
    """One place of a tuple, where it has several options."""

    @classmethod
    def of(cls, options: Options) -> Value:
        return options[0] if len(options) == 1 else cls(options)


def spread(values: Iterable[Value]) -> Options:
    return [option for value in values for option in (value if type(value) is Either else [value])]


@dataclass(eq=False)
class Unbuilt(Object):
    """An object that the walk has made."""

    cls: Class
    options: Keywords = field(default_factory=dict)  # of each attribute
    children: list[Options] = field(default_factory=list)  # of a container, in order; None where one may be absent
    writes: bool = False  # one of torch's layers, whose `inplace` may be on


def distinct(options: Iterable[Value]) -> Options:
    """Past a limit, only the tensors among them."""
    found = list({id(option): option for option in options}.values())
    return found[:_MOST_OPTIONS] + tensors_among(found[_MOST_OPTIONS:]) if found[_MOST_OPTIONS:] else found


def elements(options: Sequence[Value]) -> Options:
    return [item for each in options if isinstance(each, (list, tuple)) for item in each]


def tensors_among(options: Iterable[Value]) -> list[Tensor]:
    """Each once. The walk's own containers may hold one another."""
    found: dict[Tensor, None] = {}
    pending = list(options)
    seen: set[int] = set()
    for option in pending:
        if isinstance(option, Tensor):
            found[option] = None
        elif type(option) in SCALARS or id(option) in seen:
            continue
        elif isinstance(option, (list, tuple)) or is_record(option):
            seen.add(id(option))
            pending += option if isinstance(option, (list, tuple)) else option.options.values()
        else:
            found.update(dict.fromkeys(tensors_in(option)))
    return list(found)


def is_record(value: Value) -> TypeGuard[Unbuilt]:
    return isinstance(value, Unbuilt) and MODULE not in value.cls.mro
