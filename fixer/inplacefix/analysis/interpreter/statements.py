"""Runs statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from inplacefix.analysis.interpreter import access, operators, protocol
from inplacefix.analysis.interpreter.assignments import Target, assign
from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.conditions import always_fails, branch
from inplacefix.analysis.interpreter.constants import LIKELY, SURELY, UNLIKELY, Raised
from inplacefix.analysis.interpreter.core import Frame, Object, Value, key_of
from inplacefix.analysis.interpreter.definitions import define_class
from inplacefix.analysis.interpreter.expressions import EVALUATORS, OPERATORS, evaluate, private_name, test
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.late_rounds import late_rounds
from inplacefix.analysis.interpreter.loops import CHEAP_LOOP, MAX_ROUNDS, rounds
from inplacefix.analysis.interpreter.unknowns import identical

_WHILE_ROUNDS = 3


class Jump(Enum):
    """How a block ends, unless it runs to its end."""

    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()


BREAK, CONTINUE, RETURN = Jump


def run_block(body: Sequence[ast.stmt], frame: Frame) -> Jump | None:
    observer = frame.observer
    for node in body:
        frame.statement = node
        observer.reached(frame, node)
        runner = RUNNERS.get(type(node))
        try:
            jump = runner(node, frame) if runner else None
        except Raised:
            observer.skipped(frame, body, node)
            raise
        if jump is not None:
            observer.skipped(frame, body, node)
            return jump
    return None


def _run_arm(taken: Sequence[ast.stmt], other: Sequence[ast.AST], frame: Frame) -> Jump | None:
    """Run one arm, where the program may take the other."""
    join = frame.observer.forked(frame, taken, other)
    try:
        return run_block(taken, frame)
    finally:
        join()


def _assign(node: ast.Assign, frame: Frame) -> None:
    value = EVALUATORS[type(node.value)](node.value, frame)
    for target in node.targets:
        if type(target) is ast.Name and frame.outer_names is None:
            frame.variables[target.id] = value
        else:
            assign(target, value, frame, node)


def _if(node: ast.If, frame: Frame) -> Jump | None:
    return _run_arm(node.body, node.orelse, frame) if branch(node, frame) else _run_arm(node.orelse, node.body, frame)


def _annotated(node: ast.AnnAssign, frame: Frame) -> None:
    if node.value is not None:
        assign(node.target, evaluate(node.value, frame), frame, node)


def _augmented(node: ast.AugAssign, frame: Frame) -> None:
    def combined(current: Value) -> Value:
        other = evaluate(node.value, frame)
        frame.step = (node, (current, other), None, None)
        return operators.augmented(frame, OPERATORS[type(node.op)], current, other)

    target = node.target
    if isinstance(target, ast.Name):
        assign(target, combined(evaluate(target, frame)), frame, node)
    elif isinstance(target, ast.Attribute):
        owner, name = evaluate(target.value, frame), private_name(target.attr, frame.class_name)
        current = access.attribute(frame, owner, name)
        if frame.state.is_invented:  # the object's other methods may have handed this value out
            frame.observer.escaped(current)
        protocol.set_attribute(frame, owner, name, combined(current))
    else:
        owner, index = evaluate(target.value, frame), evaluate(target.slice, frame)
        frame.step = (target, (owner, index), None, None)
        result = combined(access.item(frame, owner, index))
        frame.step = (node, (owner, index, result), None, Target(target))
        access.set_item(frame, owner, index, result)


def _for(node: ast.For, frame: Frame) -> Jump | None:
    source = evaluate(node.iter, frame)
    frame.step = (node.iter, (), None, source)
    items = protocol.iterate(frame, source)
    if not items:
        frame.observer.skipped(frame, [node])

    def assigned() -> Iterator[bool]:
        for item in rounds(frame, items, late_rounds(node, items, frame)):
            assign(node.target, item, frame, node)
            yield True
        yield False

    return _loop(node, assigned(), frame)


def _while(node: ast.While, frame: Frame) -> Jump | None:
    def tested() -> Iterator[bool]:
        start = frame.state.work
        for done in range(MAX_ROUNDS):
            if done >= _WHILE_ROUNDS and frame.state.work - start > CHEAP_LOOP // 2:
                return
            goes_on = test(node.test, frame, LIKELY if done < 2 else UNLIKELY)
            if not goes_on and not done:
                frame.observer.skipped(frame, [node])
            yield goes_on

    return _loop(node, tested(), frame)


def _loop(node: ast.For | ast.While, tests: Iterator[bool], frame: Frame) -> Jump | None:
    """A false test leads to the `else`. Where the tests just end, the loop has been cut short."""
    join, jump = frame.observer.looping(frame, node), None
    for goes_on in tests:
        frame.state.work += goes_on
        jump = run_block(node.body if goes_on else node.orelse, frame)
        if jump is RETURN or not goes_on:
            break
        is_broken, jump = jump is BREAK, None
        if is_broken:
            break
    join()
    return jump


def _expression(node: ast.Expr, frame: Frame) -> None:
    EVALUATORS[type(node.value)](node.value, frame)


def _return(node: ast.Return, frame: Frame) -> Jump | None:
    frame.result = EVALUATORS[type(node.value)](node.value, frame) if node.value else None
    return RETURN


def _raise(node: ast.Raise, frame: Frame) -> None:
    raise Raised


def _assert(node: ast.Assert, frame: Frame) -> None:
    if always_fails(node):
        raise Raised
    decisions = frame.state.decisions
    if not test(node.test, frame, SURELY):
        is_usual = not (decisions.forced and decisions.conditions)
        if not decisions.overlooks(key_of(frame.function), node.test, is_usual):
            raise Raised


def _try(node: ast.Try, frame: Frame) -> Jump | None:
    state = frame.state
    guarded, was_guarded = state.guarded, frame.is_guarded
    try:
        try:
            state.guarded += bool(node.handlers)
            frame.is_guarded = True
            jump = _run_arm(node.body, node.handlers, frame)
        except Raised:
            if not node.handlers:
                raise
            state.guarded = guarded
            frame.observer.skipped(frame, [*node.handlers, *node.orelse])
            handler = node.handlers[0]
            if handler.name:
                frame.variables[handler.name] = state.unknown("exception")
            return run_block(handler.body, frame)
        state.guarded = guarded
        frame.observer.skipped(frame, node.handlers)
        return jump or run_block(node.orelse, frame)
    finally:
        state.guarded, frame.is_guarded = guarded, was_guarded
        run_block(node.finalbody, frame)


def _with(node: ast.With, frame: Frame, position: int = 0) -> Jump | None:
    if position == len(node.items):
        return run_block(node.body, frame)
    item = node.items[position]
    jumps: list[Jump | None] = []

    def body(value: Value) -> None:
        jumps.append(None)  # unless it ends otherwise; the manager may swallow an exception
        if item.optional_vars is not None:
            assign(item.optional_vars, value, frame, node)
        jumps[0] = _with(node, frame, position + 1)

    manager = evaluate(item.context_expr, frame)
    if isinstance(manager, Object):
        manager.within(frame, body)
    if not jumps:
        body(frame.state.opaque("with"))
    return jumps[0]


def _delete(node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner, index = evaluate(target.value, frame), evaluate(target.slice, frame)
            if isinstance(owner, Instance):
                owner.special(frame, "__delitem__", index)
            else:
                access.delete_item(frame, owner, index)
        elif isinstance(target, ast.Attribute):
            owner = evaluate(target.value, frame)
            if isinstance(owner, Instance):
                owner.attributes.pop(private_name(target.attr, frame.class_name), None)


def _outer(node: ast.Global | ast.Nonlocal, frame: Frame) -> None:
    if frame.outer_names is None:
        frame.outer_names = {}
    for name in node.names:
        outer = frame.closure if isinstance(node, ast.Nonlocal) else None
        while outer is not None and name not in outer.variables:
            outer = outer.closure
        frame.outer_names[name] = outer.variables if outer else frame.globals


def _define(node: ast.FunctionDef | ast.ClassDef, frame: Frame) -> None:
    closure = None if frame.is_module_level else frame
    if isinstance(node, ast.ClassDef):
        frame.variables[node.name] = define_class(node, frame, closure)
    else:
        frame.variables[node.name] = Function(node, frame, closure)


def _import(node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
    if not frame.is_module_level:  # a module's own imports are looked up when they are used
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            frame.variables[name] = frame.namespace.imported(frame, node, alias)


def _match(node: ast.Match, frame: Frame) -> Jump | None:
    subject = evaluate(node.subject, frame)
    for case in node.cases:
        if _matches(case.pattern, subject, frame) and (case.guard is None or test(case.guard, frame)):
            return _run_arm(case.body, [other for other in node.cases if other is not case], frame)
    return _run_arm((), node.cases, frame)


def _matches(pattern: ast.pattern, subject: Value, frame: Frame) -> bool:
    if isinstance(pattern, ast.MatchOr):
        return any(_matches(option, subject, frame) for option in pattern.patterns)
    if isinstance(pattern, ast.MatchAs):
        if pattern.name:
            frame.variables[pattern.name] = subject
        return pattern.pattern is None or _matches(pattern.pattern, subject, frame)
    if isinstance(pattern, ast.MatchValue):
        answer = operators.binary(frame, "eq", subject, evaluate(pattern.value, frame))
    elif isinstance(pattern, ast.MatchSingleton):
        answer = identical(frame, subject, pattern.value, False)
    elif isinstance(pattern, ast.MatchClass):
        answer = protocol.is_instance(frame, subject, evaluate(pattern.cls, frame))
    else:
        frame.observer.escaped(subject)
        answer = frame.state.unknown("match", ast.dump(pattern))
    return protocol.truth(frame, answer)


RUNNERS: dict[type[ast.AST], Callable[[Any, Frame], Jump | None]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Expr: _expression,
    ast.Return: _return,
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.Break: lambda node, frame: BREAK,
    ast.Continue: lambda node, frame: CONTINUE,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Delete: _delete,
    ast.Global: _outer,
    ast.Nonlocal: _outer,
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Match: _match,
}
