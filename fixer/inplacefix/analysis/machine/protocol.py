"""Attribute access, calls, indexing and iteration, for `Thing`s and Python's own values alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import containers
from inplacefix.analysis.machine.values import MAX_ITEMS, NO_HINT, Args, Kwargs, Thing, Value, key_of, known

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame


def get_attribute(frame: Frame, owner: Value, name: str) -> Value:
    if isinstance(owner, Thing):
        return owner.get(frame, name)
    return containers.attribute(frame, owner, name)


def set_attribute(frame: Frame, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Thing):
        owner.set(frame, name, value)


def has_attribute(frame: Frame, owner: Value, name: str) -> Value:
    owner = known(frame, owner)
    return owner.has(frame, name) if isinstance(owner, Thing) else hasattr(owner, name)


def call(frame: Frame, callee: Value, args: Args, kwargs: Kwargs) -> Value:
    if not isinstance(callee, Thing):
        callee = frame.run.opaque("not callable")
    return callee.call(frame, args, kwargs)


def call_method(frame: Frame, owner: Value, name: str, *args: Value) -> Value:
    return call(frame, get_attribute(frame, owner, name), args, {})


def get_item(frame: Frame, owner: Value, index: Value) -> Value:
    if isinstance(owner, Thing):
        return owner.item(frame, index)
    return containers.item(frame, owner, index)


def set_item(frame: Frame, owner: Value, index: Value, value: Value) -> None:
    if isinstance(owner, Thing):
        owner.set_item(frame, index, value)
    else:
        containers.set_item(frame, owner, index, value)


def iterate(frame: Frame, value: Value, count: int | None = None) -> Sequence[Value]:
    if isinstance(value, (tuple, range)):
        return value
    if isinstance(value, Thing):
        return value.items(frame, count)
    if isinstance(value, (list, dict, str)):
        return list(value)[:MAX_ITEMS]
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=lambda item: getattr(item, "name", "") if isinstance(item, Thing) else str(item))
    return ()


def listed(frame: Frame, value: Value, count: int | None = None) -> list[Value]:
    """Like `iterate`, with a long range cut short."""
    return list(iterate(frame, value, count)[:MAX_ITEMS])


def length(frame: Frame, value: Value) -> Value:
    if isinstance(value, Thing):
        return known(frame, value.length(frame))
    if isinstance(value, (tuple, list, dict, str, set, frozenset, bytes, range)):
        return len(value)
    return frame.run.unknown("len", key_of(value))


def truth(frame: Frame, value: Value, hint: int = NO_HINT) -> bool:
    return value.truth(frame, hint) if isinstance(value, Thing) else bool(value)


def is_instance(frame: Frame, value: Value, cls: Value) -> Value:
    if isinstance(cls, (tuple, list)):
        answers = [is_instance(frame, value, one) for one in cls]
        unsure = [answer for answer in answers if isinstance(answer, Thing)]
        return True in answers or max(unsure, key=lambda answer: bool(getattr(answer, "likely", 0)), default=False)
    if isinstance(value, Thing):
        return value.is_instance(frame, cls)
    python_type = getattr(cls, "python_type", None)
    return python_type is not None and isinstance(value, python_type)
