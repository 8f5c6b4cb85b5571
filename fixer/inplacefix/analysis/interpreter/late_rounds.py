"""The rounds of a long loop in which a test of its counter turns, such as `step == 49`. Abridging keeps those."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from inplacefix.analysis.interpreter.core import Frame, Value, known
from inplacefix.analysis.interpreter.expressions import evaluate, test

_ARITHMETIC = (
    ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Name, ast.Attribute, ast.Constant, ast.Tuple, ast.List,
)  # fmt: skip
_TESTS: WeakKeyDictionary[ast.For, list[tuple[ast.expr, list[ast.expr]]]] = WeakKeyDictionary()


def late_rounds(loop: ast.For, items: Sequence[Value], frame: Frame) -> set[int]:
    """Their positions. What the arms hold plays no part, so that edited code takes the same rounds."""
    counter = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) and loop.target.elts else loop.target
    if not items[3:] or not isinstance(counter, ast.Name):
        return set()
    if loop not in _TESTS:
        conditions = (node.test for node in ast.walk(loop) if type(node) is ast.If)
        tests = [part for condition in conditions for part in _arithmetic_tests(condition, counter.id)]
        varying = {node.id for node in ast.walk(loop) if type(node) is ast.Name and type(node.ctx) is ast.Store}
        fixed = (each for each in tests if not any(_mentions(each, name) for name in varying - {counter.id}))
        _TESTS[loop] = [(each, list(_operands(each, counter.id))) for each in fixed]
    if not _TESTS[loop]:
        return set()
    numbers = items if isinstance(items, range) else [each[0] if type(each) is tuple and each else 0 for each in items]
    inner = Frame(frame.state, frame.namespace, dict(frame.variables), frame.caller)
    inner.closure, inner.class_name = frame.closure, frame.class_name

    def holds(condition: ast.expr, number: Value) -> bool:
        inner.variables[counter.id] = number
        return test(condition, inner)

    found: set[int] = set()
    for condition, operands in _TESTS[loop] if type(numbers[-1]) is int and numbers[0] != numbers[-1] else ():
        values = [known(frame, evaluate(operand, inner)) for operand in operands]
        bounds = [each for value in values for each in (value if isinstance(value, (list, tuple)) else [value])]
        if all(isinstance(bound, int) for bound in bounds):
            usual = {holds(condition, numbers[position]) for position in (0, 1, -1)}
            near = (bound + step for bound in bounds if isinstance(bound, int) for step in (0, -1, 1))
            turning = [number for number in near if number in numbers and holds(condition, number) not in usual]
            found.update(map(numbers.index, turning[:1]))
    return {each for position in found for each in (position, position + 1) if each < len(items) - 1}  # and its sequel


def _arithmetic_tests(node: ast.expr, counter: str) -> Iterator[ast.expr]:
    """The condition and its parts, as far as they test the counter and call nothing."""
    if _mentions(node, counter) and all(isinstance(e, _ARITHMETIC) for e in ast.walk(node) if isinstance(e, ast.expr)):
        yield node
    for part in node.values if isinstance(node, ast.BoolOp) else ():
        yield from _arithmetic_tests(part, counter)


def _operands(node: ast.expr, counter: str) -> Iterator[ast.expr]:
    """Its largest parts that are the same in every round."""
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.expr):
            yield from _operands(part, counter) if _mentions(part, counter) else [part]


def _mentions(node: ast.expr, name: str) -> bool:
    return any(type(each) is ast.Name and each.id == name for each in ast.walk(node))
