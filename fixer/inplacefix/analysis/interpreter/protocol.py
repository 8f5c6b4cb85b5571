"""Calls, iteration and tests, for `Object`s and Python's own values alike."""

from __future__ import annotations

from collections.abc import Sequence

from inplacefix.analysis.interpreter.constants import EITHER, MAX_ITEMS, Lean
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, key_of, known


def set_attribute(frame: Frame, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Object):
        owner.set(frame, name, value)


def has_attribute(frame: Frame, owner: Value, name: str) -> Value:
    owner = known(frame, owner)
    return owner.has(frame, name) if isinstance(owner, Object) else hasattr(owner, name)


def call(frame: Frame, callee: Value, args: Args, kwargs: Kwargs) -> Value:
    if not isinstance(callee, Object):
        callee = frame.state.opaque("not callable")
    return callee.call(frame, args, kwargs)


def iterate(frame: Frame, value: Value, count: int | None = None) -> Sequence[Value]:
    if isinstance(value, (tuple, range)):
        return value
    if isinstance(value, Object):
        return value.items(frame, count)
    if isinstance(value, (list, dict, str)):
        return list(value)[:MAX_ITEMS]
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=lambda item: (item.name if isinstance(item, Object) else str(item), key_of(item)))
    return ()


def listed(frame: Frame, value: Value, count: int | None = None) -> list[Value]:
    """Like `iterate`, with a long range cut short."""
    return list(iterate(frame, value, count)[:MAX_ITEMS])


def length(frame: Frame, value: Value) -> Value:
    if isinstance(value, Object):
        return known(frame, value.length(frame))
    if isinstance(value, (tuple, list, dict, str, set, frozenset, bytes, range)):
        return len(value)
    return frame.state.unknown("len", key_of(value))


def truth(frame: Frame, value: Value, lean: Lean = EITHER) -> bool:
    return value.truth(frame, lean) if isinstance(value, Object) else bool(value)


def is_instance(frame: Frame, value: Value, cls: Value) -> Value:
    if isinstance(cls, (tuple, list)):
        answers = [is_instance(frame, value, one) for one in cls]
        unsure = [answer for answer in answers if isinstance(answer, Object)]
        return True in answers or max(unsure, key=lambda answer: bool(getattr(answer, "likely", 0)), default=False)
    if isinstance(value, Object):
        return value.is_instance(frame, cls)
    return isinstance(cls, Object) and cls.python_type is not None and isinstance(value, cls.python_type)
