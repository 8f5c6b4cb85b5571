"""Drops the arms of a method that one layer's settings rule out. The proof would else weigh every one."""

from __future__ import annotations

import ast
import copy
import dis
import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from inplacefix.probe.syntax import codes_in

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_PLAIN = (bool, int, float, str, type(None))
_OPEN = object()


def reached_in(classes: Iterable[type]) -> tuple[set[str], set[str]]:
    """The attributes that calling the model may name, and assign. What its user sets between calls is a new model."""
    methods: defaultdict[str, list[CodeType]] = defaultdict(list)
    for cls in (cls for cls in classes if not cls.__module__.startswith("torch.")):
        for name, member in vars(cls).items():
            functions = (member, inspect.unwrap(member)) if type(member) is FunctionType else ()
            methods[name] += (each.__code__ for each in functions if type(each) is FunctionType)
    found, reached = {"training"}, ["forward", "__call__", "train"]
    for code in (each for name in reached for method in methods[name] for each in (method, *codes_in(method))):
        reached += [name for name in code.co_names if name not in (*reached, "__init__")]
        found |= {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_ATTR", "DELETE_ATTR")}
        if not {"setattr", "__dict__", "vars", "register_buffer", "add_module"}.isdisjoint(code.co_names):
            found |= {each for each in code.co_consts if isinstance(each, str)}
    return set(reached), found


def settled(method: ast.FunctionDef, settings: Mapping[str, object]) -> ast.FunctionDef:
    """`settings` are the attributes of its receiver that nothing assigns."""
    receiver, tests, variables = _outline(method)

    def value(node: ast.expr) -> object:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner == receiver:
                return settings.get(name, _OPEN)
            case ast.Call(func=ast.Name(id="getattr"), args=[ast.Name(id=owner), ast.Constant(value=str(name)), *_]):
                return settings.get(name, _OPEN) if owner == receiver else _OPEN
            case ast.Name(id=name) if name in variables:
                return value(variables[name])
        return _OPEN

    def truth(node: ast.expr) -> bool | None:
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return None if (inner := truth(operand)) is None else not inner
            case ast.BoolOp(op=op, values=parts):
                goes_on = isinstance(op, ast.And)
                return next((each for each in map(truth, parts) if each is not goes_on), goes_on)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
                sides = value(left), value(right)
                is_for_none = isinstance(op, ast.Is | ast.IsNot) and sides[1] is None and sides[0] is not _OPEN
                is_plain = all(type(each) in _PLAIN for each in sides)
                try:
                    return bool(_COMPARISONS[type(op)](*sides)) if is_for_none or is_plain else None
                except TypeError:
                    return None
        return bool(found) if type(found := value(node)) in _PLAIN else None

    answers = tuple((test, answer) for test in tests if (answer := truth(test)) is not None)
    return _folded(method, answers) if answers else method


@lru_cache(512)
def _outline(method: ast.FunctionDef) -> tuple[str | None, list[ast.expr], dict[str, ast.expr]]:
    """The name of its receiver, its conditions, and its variables. A name counts if it is bound only once."""
    nodes = list(ast.walk(method))
    receiver = next((each.arg for each in (*method.args.posonlyargs, *method.args.args)), None)
    bound = [node.arg for node in nodes if isinstance(node, ast.arg)]
    bound += [node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)]
    tests = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    assigned = (node for node in method.body if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Name))
    named = ((getattr(node.targets[0], "id", ""), node.value) for node in assigned)
    variables = {name: value for name, value in named if bound.count(name) == 1}
    return receiver if receiver and bound.count(receiver) == 1 else None, tests, variables


@lru_cache(512)
def _folded(method: ast.FunctionDef, known: Sequence[tuple[ast.expr, bool]]) -> ast.FunctionDef:
    answers = dict(known)

    def block(nodes: Sequence[Any]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            is_settled = isinstance(node, ast.If) and node.test in answers
            found += block(node.body if answers[node.test] else node.orelse) if is_settled else [fold(node)]
            if found and isinstance(found[-1], ast.Return | ast.Raise):
                break
        return found

    def fold(node: Any) -> Any:
        if isinstance(node, ast.IfExp) and node.test in answers:
            return fold(node.body if answers[node.test] else node.orelse)
        if not isinstance(node, ast.AST):
            return node
        twin = copy.copy(node)
        for name, part in ast.iter_fields(node):
            is_body = isinstance(part, list) and name == "body"
            made = block(part) if isinstance(part, list) else fold(part)
            setattr(twin, name, made or [ast.copy_location(ast.Pass(), part[0])] if is_body else made)
        return twin

    return fold(method)  # type: ignore[no-any-return]
