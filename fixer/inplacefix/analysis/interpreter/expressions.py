"""Evaluates expressions. `assignments.py` and `conditions.py` add those that bind names or branch."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from inplacefix.analysis.interpreter import access, operators, protocol, unknowns
from inplacefix.analysis.interpreter.constants import EITHER, MISSING, SCALARS, Lean
from inplacefix.analysis.interpreter.core import Frame, Kwargs, Object, Value, is_unknown, key_of, known
from inplacefix.analysis.interpreter.functions import Function

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and",
    ast.BitOr: "or", ast.BitXor: "xor", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip


def evaluate(node: ast.expr, frame: Frame) -> Value:
    """The most frequent callers index `EVALUATORS` themselves, which spares a call."""
    return EVALUATORS[type(node)](node, frame)


def evaluates(*kinds: type[ast.expr]) -> Callable[[Callable[[Any, Frame], Value]], None]:
    """A decorator that adds an evaluator."""
    return lambda evaluator: EVALUATORS.update(dict.fromkeys(kinds, evaluator))


def test(node: ast.expr, frame: Frame, lean: Lean = EITHER) -> bool:
    """Evaluate a condition. Where it is unknown, `lean` says which way to lean."""
    kind = type(node)
    if kind is not ast.BoolOp and kind is not ast.UnaryOp:
        value = EVALUATORS[kind](node, frame)
        return value.truth(frame, lean) if isinstance(value, Object) else bool(value)
    if type(node) is ast.BoolOp:
        stop_at = type(node.op) is ast.Or
        for part in node.values:
            if test(part, frame, lean) is stop_at:
                frame.observer.skipped(frame, node.values, part)
                return stop_at
        return not stop_at
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        return not test(node.operand, frame, -lean)
    return protocol.truth(frame, evaluate(node, frame), lean)


def private_name(name: str, class_name: str | None) -> str:
    if class_name and name.startswith("__") and not name.endswith("__"):
        return f"_{class_name.lstrip('_')}{name}"
    return name


def _name(node: ast.Name, frame: Frame) -> Value:
    name = node.id
    value = frame.variables.get(name, MISSING)
    if value is not MISSING:
        return value
    outer = frame.closure
    while outer is not None:
        if name in outer.variables:
            return outer.variables[name]
        outer = outer.closure
    value = frame.globals.get(name, MISSING)
    return frame.namespace.look_up(frame, name) if value is MISSING or frame.state.loading else value


def _attribute(node: ast.Attribute, frame: Frame) -> Value:
    inner, name = node.value, node.attr
    owner = EVALUATORS[type(inner)](inner, frame)
    if name[0] == "_":
        name = private_name(name, frame.class_name)
    frame.step = (node, (), None, owner)
    return owner.get(frame, name) if isinstance(owner, Object) else access.attribute(frame, owner, name)


def _call(node: ast.Call, frame: Frame) -> Value:
    function, receiver = node.func, None
    if type(function) is ast.Attribute:
        inner, name = function.value, function.attr
        receiver = EVALUATORS[type(inner)](inner, frame)
        if name[0] == "_":
            name = private_name(name, frame.class_name)
        callee = receiver.get(frame, name) if isinstance(receiver, Object) else access.attribute(frame, receiver, name)
    else:
        callee = EVALUATORS[type(function)](function, frame)
    args = _elements(node.args, frame)
    kwargs: Kwargs = {}
    for keyword in node.keywords:
        inner, parameter = keyword.value, keyword.arg
        value = EVALUATORS[type(inner)](inner, frame)
        if parameter is not None:
            kwargs[parameter] = value
        else:
            _spread(frame, value, kwargs)
            if is_unknown(value) and is_unknown(callee):  # `model(**batch)` is given whatever the batch holds
                kwargs["**"] = value
    frame.step = (node, args, kwargs, receiver)
    result = (
        callee.call(frame, args, kwargs) if isinstance(callee, Object) else protocol.call(frame, callee, args, kwargs)
    )
    frame.observer.called(callee, args, result)
    return result


def _spread(frame: Frame, mapping: Value, kwargs: Kwargs) -> None:
    if type(mapping) is not dict:
        if isinstance(mapping, unknowns.Unknown):
            frame.observer.called_unread(frame, mapping)
        mapping = access.as_dict(frame, mapping)
    for key, item in mapping.items():
        if type(key) is str:
            kwargs[key] = item


def _elements(nodes: Sequence[ast.expr], frame: Frame) -> list[Value]:
    values: list[Value] = []
    variables = frame.variables
    for node in nodes:
        if type(node) is ast.Name and (name := node.id) in variables:
            values.append(variables[name])
        elif type(node) is ast.Constant:
            values.append(node.value)
        elif type(node) is ast.Starred:
            values += protocol.listed(frame, evaluate(node.value, frame))
        else:
            values.append(EVALUATORS[type(node)](node, frame))
    return values


def _subscript(node: ast.Subscript, frame: Frame) -> Value:
    owner, index = evaluate(node.value, frame), evaluate(node.slice, frame)
    frame.step = (node, (owner, index), None, None)
    return access.item(frame, owner, index)


def _slice(node: ast.Slice, frame: Frame) -> Value:
    return slice(*[bound and evaluate(bound, frame) for bound in (node.lower, node.upper, node.step)])


def _binary(node: ast.BinOp, frame: Frame) -> Value:
    first, second = node.left, node.right
    left, right = EVALUATORS[type(first)](first, frame), EVALUATORS[type(second)](second, frame)
    frame.step = (node, (left, right), None, None)
    return operators.binary(frame, OPERATORS[type(node.op)], left, right)


def _unary(node: ast.UnaryOp, frame: Frame) -> Value:
    value = evaluate(node.operand, frame)
    if type(node.op) is ast.Not:
        return unknowns.Truth(value, True) if isinstance(value, unknowns.Unknown) else not protocol.truth(frame, value)
    frame.step = (node, (value,), None, None)
    return operators.unary(frame, OPERATORS[type(node.op)], value)


def _boolean(node: ast.BoolOp, frame: Frame) -> Value:
    stop_at = type(node.op) is ast.Or
    for part in node.values[:-1]:
        value = evaluate(part, frame)
        if protocol.truth(frame, value) is stop_at:
            frame.observer.chose(frame, value, node.values[node.values.index(part) + 1 :])
            return value
    return evaluate(node.values[-1], frame)


def _compare(node: ast.Compare, frame: Frame) -> Value:
    first = node.left
    left = EVALUATORS[type(first)](first, frame)
    result: Value = True
    for position, comparator in enumerate(node.comparators):
        if result is not True and not protocol.truth(frame, result):
            return False
        right, kind = EVALUATORS[type(comparator)](comparator, frame), type(node.ops[position])
        frame.step = (node, (left, right), None, None)
        if kind is ast.Is or kind is ast.IsNot:
            result = unknowns.identical(frame, left, right, kind is ast.IsNot)
        elif kind is ast.In or kind is ast.NotIn:
            result = unknowns.contains(frame, right, left)
            if kind is ast.NotIn:
                result = unknowns.Truth(result, True) if isinstance(result, unknowns.Unknown) else not result
        else:
            result = operators.binary(frame, OPERATORS[kind], left, right)
        left = right
    return result


def _dict(node: ast.Dict, frame: Frame) -> Value:
    table: dict[Value, Value] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            table.update(access.as_dict(frame, evaluate(value, frame)))
        else:
            name = access.hashable(frame, evaluate(key, frame))
            table[name] = evaluate(value, frame)
    return table


def _formatted(node: ast.JoinedStr, frame: Frame) -> Value:
    parts: list[Value] = []
    for part in node.values:
        value = known(frame, evaluate(part.value if isinstance(part, ast.FormattedValue) else part, frame))
        spec = getattr(part, "format_spec", None)
        if spec is not None and type(value) is int and ast.unparse(spec) in ("f'02d'", "f'03d'", "f'd'"):
            value, spec = format(value, ast.unparse(spec)[2:-1]), None
        parts.append(value if spec is None else (value,))
    if all(type(part) in SCALARS for part in parts):
        return "".join(map(str, parts))[:1000]
    frame.observer.used(parts)
    text = frame.state.unknown(key_of(parts))
    text.pattern = "".join(str(part) if type(part) in SCALARS else "*" for part in parts)
    return text


def _yield(node: ast.Yield | ast.YieldFrom, frame: Frame) -> Value:
    value = evaluate(node.value, frame) if node.value else None
    if frame.on_yield is not None:
        body, frame.on_yield = frame.on_yield, None
        body(value)
        return None
    if frame.yielded is None:
        frame.yielded = []
    access.extend(frame.yielded, protocol.listed(frame, value) if type(node) is ast.YieldFrom else [value])
    frame.observer.called_unread(frame, value)  # the consumer has it now, not when the generator has ended
    return None


def _newer_syntax(node: ast.expr, frame: Frame) -> Value:
    return frame.state.unknown(type(node).__name__)


EVALUATORS: dict[type[ast.AST], Callable[[Any, Frame], Value]] = {
    **dict.fromkeys(ast.expr.__subclasses__(), _newer_syntax),
    ast.Constant: lambda node, frame: node.value,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.Tuple: lambda node, frame: tuple(_elements(node.elts, frame)),
    ast.List: lambda node, frame: _elements(node.elts, frame),
    ast.Set: lambda node, frame: {access.hashable(frame, item) for item in _elements(node.elts, frame)},
    ast.Dict: _dict,
    ast.JoinedStr: _formatted,
    ast.Lambda: lambda node, frame: Function(node, frame, frame),
    ast.Await: lambda node, frame: evaluate(node.value, frame),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
