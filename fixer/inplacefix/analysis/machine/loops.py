"""Loops and comprehensions. A costly loop over like items is abridged to its first, second and last round."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import expressions, protocol, statements
from inplacefix.analysis.machine.values import RATHER, Value

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame

MAX_ROUNDS = 64
CHEAP_LOOP = 24  # units of work up to which a loop runs in full
WHILE_ROUNDS = 3


def rounds(frame: Frame, items: Sequence[Value]) -> Iterator[Value]:
    run = frame.run
    start, last = run.work, len(items) - 1
    seen: dict[object, int] = {}
    for position, item in enumerate(items[:MAX_ROUNDS]):
        if position == last:
            break
        if position > 1 and run.exhausted:
            return
        kind = _kind(item)
        seen[kind] = repeats = seen.get(kind, 0) + 1
        # A written-out list of plain layers is kept whole, because code picks from it by position.
        if repeats <= 2 or run.work - start <= CHEAP_LOOP + (
            position if type(item) in (str, int) and type(items) is not range else 0
        ):
            yield item
    if last >= 0:
        yield items[last]


def _kind(item: Value, depth: int = 2) -> object:
    """What makes two rounds differ in more than their numbers."""
    if isinstance(item, (tuple, list)) and depth:
        return tuple([_kind(part, depth - 1) for part in item])
    if type(item) is str:
        return item.rstrip("0123456789")
    if isinstance(item, dict):
        return tuple([value for value in item.values() if type(value) in (str, bool)])
    return item if getattr(item, "shared", False) else getattr(item, "cls", type(item))


def run_for(node: ast.For, frame: Frame) -> int:
    source = expressions.evaluate(node.iter, frame)
    frame.step = (node.iter, (), None, source)
    items = protocol.iterate(frame, source)
    if not items:
        frame.run.skip(frame, [node])
    return _maybe_never(node, frame, lambda: _run_rounds(node, items, frame))


def run_while(node: ast.While, frame: Frame) -> int:
    return _maybe_never(node, frame, lambda: _run_tests(node, frame))


def _maybe_never(node: ast.For | ast.While, frame: Frame, loop: Callable[[], int]) -> int:
    """Only a written-out sequence is sure to have a first round."""
    ledger, source = frame.run.ledger, node.iter if isinstance(node, ast.For) else node.test
    if ledger is None or all(type(part) is not ast.Name or part.id == "range" for part in ast.walk(source)):
        return loop()
    fork = ledger.branches.fork(frame, node.body, ())
    signal = loop()
    ledger.branches.join(fork)
    return signal


def _run_rounds(node: ast.For, items: Sequence[Value], frame: Frame) -> int:
    for item in rounds(frame, items):
        frame.run.work += 1
        statements.assign(node.target, item, frame, node)
        signal = statements.run_block(node.body, frame)
        if signal == statements.BREAK:
            return statements.NEXT
        if signal == statements.RETURN:
            return signal
    return statements.run_block(node.orelse, frame)


def _run_tests(node: ast.While, frame: Frame) -> int:
    run = frame.run
    start = run.work
    for done in range(MAX_ROUNDS):
        if done >= WHILE_ROUNDS and run.work - start > CHEAP_LOOP // 2:
            return statements.NEXT
        if not expressions.test(node.test, frame, RATHER if done < 2 else -RATHER):
            run.skip(frame, [] if done else [node])
            return statements.run_block(node.orelse, frame)
        run.work += 1
        signal = statements.run_block(node.body, frame)
        if signal == statements.BREAK:
            break
        if signal == statements.RETURN:
            return signal
    return statements.NEXT


def comprehend(clauses: list[ast.comprehension], element: Callable[[], Value], frame: Frame) -> list[Value]:
    results: list[Value] = []

    def descend(level: int) -> None:
        clause = clauses[level]
        source = expressions.evaluate(clause.iter, frame)
        frame.step = (clause.iter, (), None, source)
        for item in rounds(frame, protocol.iterate(frame, source)):
            if len(results) >= MAX_ROUNDS * 4:
                return
            statements.assign(clause.target, item, frame, clause.target)
            if all(expressions.test(condition, frame, RATHER) for condition in clause.ifs):
                if level + 1 < len(clauses):
                    descend(level + 1)
                else:
                    results.append(element())
            else:
                frame.run.escape(item)  # it may pass the test in another run

    names = [name for clause in clauses for name in statements.bound_names(clause.target)]
    hidden = {name: frame.variables[name] for name in names if name in frame.variables}
    descend(0)
    frame.variables.update(hidden)
    return results
