"""Arithmetic and comparisons. On constants Python does them itself, within limits on the size of the result."""

from __future__ import annotations

import operator as python
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import containers, protocol, unknowns
from inplacefix.analysis.machine.values import MAX_ITEMS, SCALARS, Thing, Value, key_of, known

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame

COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
_PYTHON = {name: getattr(python, f"__{name}__") for name in (*_ARITHMETIC, *COMPARISONS, "neg", "pos", "invert")}
_LARGEST_INTEGER = 1 << 62


def binary(frame: Frame, operator: str, left: Value, right: Value) -> Value:
    if isinstance(left, Thing):
        result = left.binary(frame, operator, right, False)
        if result is not NotImplemented:
            return result
    elif not isinstance(right, Thing):
        return _on_constants(frame, operator, left, right)
    if isinstance(right, Thing):
        result = right.binary(frame, operator, left, True)
        if result is not NotImplemented:
            return result
    if operator in ("eq", "ne") and not isinstance(left, unknowns.Unknown) and not isinstance(right, unknowns.Unknown):
        return (left is right) == (operator == "eq")
    if operator == "or" and getattr(left, "shared", False):
        return (left, right)  # a union of types
    frame.run.observe(left, right)
    return frame.run.unknown(operator, key_of(left), key_of(right))


def augmented(frame: Frame, operator: str, target: Value, other: Value) -> Value:
    if isinstance(target, Thing):
        result = target.augment(frame, operator, other)
        if result is not NotImplemented:
            return result
    elif isinstance(target, list) and operator == "add":
        containers.extend(target, protocol.listed(frame, other))
        return target
    elif isinstance(target, (dict, set)) and operator == "or" and isinstance(other, type(target)):
        target.update(other)
        return target
    return binary(frame, operator, target, other)


def unary(frame: Frame, operator: str, value: Value) -> Value:
    if isinstance(value, Thing):
        return value.unary(frame, operator)
    try:
        return _PYTHON[operator](value)
    except TypeError:
        return frame.run.unknown(operator, key_of(value))


def identical(frame: Frame, left: Value, right: Value, negated: bool) -> Value:
    if isinstance(right, unknowns.Unknown):
        left, right = right, left
    if left is right or not isinstance(left, unknowns.Unknown):
        return (left is right) != negated
    if right is None:
        return unknowns.Membership(left, (None,), negated)
    if right is True or right is False:
        return unknowns.Truth(left, negated == right)
    return (known(frame, left) is known(frame, right)) != negated


def contains(frame: Frame, container: Value, value: Value) -> Value:
    if isinstance(container, Thing):
        return container.contains(frame, value)
    if isinstance(container, (tuple, list, set, frozenset, dict)):
        if isinstance(value, unknowns.Unknown):
            options = [item for item in protocol.iterate(frame, container) if type(item) in SCALARS]
            if options:
                return unknowns.Membership(value, options, negated=False)
        value = known(frame, value)
        if isinstance(container, dict):
            return containers.has_key(frame, container, value)
        return any(known(frame, item) == value for item in container)
    value = known(frame, value)
    if isinstance(container, (str, range)) and type(value) is (str if isinstance(container, str) else int):
        return value in container
    return frame.run.unknown("in", key_of(container), key_of(value))


def _on_constants(frame: Frame, operator: str, left: Value, right: Value) -> Value:
    if type(left) is str and operator == "mod":
        return _percent_format(frame, left, right)
    if operator in COMPARISONS and isinstance(left, (tuple, list)) and isinstance(right, (tuple, list)):
        left, right = [known(frame, item) for item in left], [known(frame, item) for item in right]
        if any(isinstance(item, unknowns.Unknown) for item in (*left, *right)):
            return frame.run.unknown(operator, key_of(left), key_of(right))
    if not _is_too_large(operator, left, right):
        try:
            result = _PYTHON[operator](left, right)
        except (TypeError, ValueError, ArithmeticError):
            pass
        else:
            if type(result) is not int or abs(result) < _LARGEST_INTEGER:
                return result[: MAX_ITEMS * 4] if isinstance(result, (list, tuple, str)) else result
    return frame.run.unknown(operator, key_of(left), key_of(right))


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
    if all(type(value) in SCALARS for value in values) and containers.is_modest_template(template):
        try:
            return template % values
        except (TypeError, ValueError, ArithmeticError):
            pass
    frame.run.observe(values)
    return frame.run.unknown(template, key_of(values))
