"""Arithmetic and comparisons. On constants Python does them itself, within limits on the size of the result."""

from __future__ import annotations

import operator as python
from collections.abc import Callable

from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.constants import MAX_ITEMS, MISSING, SCALARS
from inplacefix.analysis.interpreter.core import Frame, Object, Value, is_unknown, key_of, known

COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift")
_PYTHON: dict[str, Callable[..., Value]] = {
    name: getattr(python, f"__{name}__")
    for name in (*_ARITHMETIC, *COMPARISONS, "and", "or", "xor", "neg", "pos", "invert")
}
_LARGEST_INTEGER = 1 << 62


def binary(frame: Frame, operator: str, left: Value, right: Value) -> Value:
    if isinstance(left, Object):
        result = left.binary(frame, operator, right, False)
        if result is not MISSING:
            return result
    elif not isinstance(right, Object):
        return _on_constants(frame, operator, left, right)
    if isinstance(right, Object):
        result = right.binary(frame, operator, left, True)
        if result is not MISSING:
            return result
    if operator in ("eq", "ne") and not is_unknown(left) and not is_unknown(right):
        return (left is right) == (operator == "eq")
    if operator == "or" and getattr(left, "shared", False):
        return (left, right)  # a union of types
    frame.observer.used(left, right)
    return frame.state.unknown(operator, key_of(left), key_of(right))


def augmented(frame: Frame, operator: str, target: Value, other: Value) -> Value:
    if isinstance(target, Object):
        result = target.augment(frame, operator, other)
        if result is not MISSING:
            return result
    elif isinstance(target, list) and operator == "add":
        access.extend(target, protocol.listed(frame, other))
        return target
    elif isinstance(target, (dict, set)) and operator == "or" and isinstance(other, type(target)):
        target.update(other)
        return target
    return binary(frame, operator, target, other)


def unary(frame: Frame, operator: str, value: Value) -> Value:
    if isinstance(value, Object):
        return value.unary(frame, operator)
    try:
        return _PYTHON[operator](value)
    except TypeError:
        return frame.state.unknown(operator, key_of(value))


def _on_constants(frame: Frame, operator: str, left: Value, right: Value) -> Value:
    if type(left) is str and operator == "mod":
        return _percent_format(frame, left, right)
    if operator in COMPARISONS and isinstance(left, (tuple, list)) and isinstance(right, (tuple, list)):
        left, right = [known(frame, item) for item in left], [known(frame, item) for item in right]
        if any(is_unknown(item) for item in (*left, *right)):
            return frame.state.unknown(operator, key_of(left), key_of(right))
    if not _is_too_large(operator, left, right):
        try:
            result = _PYTHON[operator](left, right)
        except (TypeError, ValueError, ArithmeticError):
            pass
        else:
            if type(result) is not int or abs(result) < _LARGEST_INTEGER:
                return result[: MAX_ITEMS * 4] if isinstance(result, (list, tuple, str)) else result
    return frame.state.unknown(operator, key_of(left), key_of(right))


def _is_too_large(operator: str, left: Value, right: Value) -> bool:
    if operator in ("pow", "lshift"):
        return type(left) is int and type(right) is int and right > 64
    if operator == "mul" and isinstance(left, (list, tuple, str, bytes)):
        return type(right) is int and right > MAX_ITEMS
    if operator == "mul" and isinstance(right, (list, tuple, str, bytes)):
        return type(left) is int and left > MAX_ITEMS
    return operator == "mod" and type(left) is bytes


def _percent_format(frame: Frame, template: str, given: Value) -> Value:
    values = tuple([known(frame, value) for value in (given if isinstance(given, tuple) else (given,))])
    if all(type(value) in SCALARS for value in values) and access.is_modest_template(template):
        try:
            return template % values
        except (TypeError, ValueError, ArithmeticError):
            pass
    frame.observer.used(values)
    return frame.state.unknown(template, key_of(values))
