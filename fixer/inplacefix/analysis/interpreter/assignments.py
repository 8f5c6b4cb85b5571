"""Binds targets: those of assignments and loops, and those within expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import TypeVar

from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.constants import LIKELY
from inplacefix.analysis.interpreter.core import Frame, Object, Value
from inplacefix.analysis.interpreter.expressions import EVALUATORS, evaluate, evaluates, private_name, test
from inplacefix.analysis.interpreter.loops import MAX_ROUNDS, rounds
from inplacefix.analysis.interpreter.natives import Cursor

_Item = TypeVar("_Item")


class Target(Object):
    """Stands as the receiver of a step that assigns an item, since a statement can have several such targets."""

    def __init__(self, node: ast.Subscript) -> None:
        self.node = node


def assign(target: ast.expr, value: Value, frame: Frame, statement: ast.stmt | ast.expr) -> None:
    if type(target) is ast.Name:
        if frame.outer_names is None:
            frame.variables[target.id] = value
        else:
            frame.outer_names.get(target.id, frame.variables)[target.id] = value
    elif type(target) is ast.Attribute:
        owner, name = EVALUATORS[type(target.value)](target.value, frame), target.attr
        frame.step = (statement, (), None, owner)
        if isinstance(owner, Object):
            owner.set(frame, name if name[0] != "_" else private_name(name, frame.class_name), value)
        elif isinstance(owner, dict):  # a configuration, which allows attribute access
            owner[name] = value
    elif type(target) is ast.Subscript:
        owner, index = evaluate(target.value, frame), evaluate(target.slice, frame)
        frame.step = (statement, (owner, index, value), None, Target(target))
        access.set_item(frame, owner, index, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        _unpack(target.elts, value, frame, statement)


def bound_names(target: ast.AST) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Starred):
        yield from bound_names(target.value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for element in target.elts:
            yield from bound_names(element)


def _unpack(targets: list[ast.expr], value: Value, frame: Frame, statement: ast.stmt | ast.expr) -> None:
    star = next((position for position, target in enumerate(targets) if type(target) is ast.Starred), None)
    frame.step = (getattr(statement, "value", statement), (), None, value)
    items = protocol.listed(frame, value, len(targets))
    # An abridged loop may have left too few; its last item stands for the rest.
    while len(items) < len(targets) - (star is not None):
        frame.observer.used(items)
        items.append(frame.state.opaque("unpacked", len(items)))
    if star is not None:
        end = len(items) - (len(targets) - star - 1)
        items[star:end] = [items[star:end]]
    for target, item in zip(targets, items, strict=False):
        assign(target.value if type(target) is ast.Starred else target, item, frame, statement)


@evaluates(ast.NamedExpr)
def _named(node: ast.NamedExpr, frame: Frame) -> Value:
    value = evaluate(node.value, frame)
    assign(node.target, value, frame, node)
    return value


@evaluates(ast.DictComp)
def _dict_comprehension(node: ast.DictComp, frame: Frame) -> Value:
    def pair() -> tuple[Value, Value]:
        return access.hashable(frame, evaluate(node.key, frame)), evaluate(node.value, frame)

    return dict(_comprehend(node.generators, pair, frame))


@evaluates(ast.ListComp, ast.SetComp, ast.GeneratorExp)
def _comprehension(node: ast.ListComp | ast.SetComp | ast.GeneratorExp, frame: Frame) -> Value:
    items = _comprehend(node.generators, lambda: evaluate(node.elt, frame), frame)
    if type(node) is ast.SetComp:
        return {access.hashable(frame, item) for item in items}
    if type(node) is ast.GeneratorExp and getattr(frame.statement, "value", None) is node:
        frame.observer.skipped(
            frame, [ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)]
        )  # it runs later
    return items if type(node) is ast.ListComp else Cursor(items)


def _comprehend(clauses: list[ast.comprehension], element: Callable[[], _Item], frame: Frame) -> list[_Item]:
    results: list[_Item] = []

    def descend(level: int) -> None:
        clause = clauses[level]
        source = evaluate(clause.iter, frame)
        frame.step = (clause.iter, (), None, source)
        for item in rounds(frame, protocol.iterate(frame, source)):
            if len(results) >= MAX_ROUNDS * 4:
                return
            assign(clause.target, item, frame, clause.target)
            if all(test(condition, frame, LIKELY) for condition in clause.ifs):
                if level + 1 < len(clauses):
                    descend(level + 1)
                else:
                    results.append(element())
            else:
                frame.observer.escaped(item)  # it may pass the test on another path

    names = [name for clause in clauses for name in bound_names(clause.target)]
    hidden = {name: frame.variables[name] for name in names if name in frame.variables}
    descend(0)
    frame.variables.update(hidden)
    return results
