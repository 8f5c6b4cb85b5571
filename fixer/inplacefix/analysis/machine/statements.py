"""Runs statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from inplacefix.analysis.machine import (
    classes,
    containers,
    expressions,
    functions,
    loops,
    operators,
    protocol,
)
from inplacefix.analysis.machine.values import MUST, NO_HINT, RATHER, Raised, Thing, Value

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame

NEXT, BREAK, CONTINUE, RETURN = range(4)


def run_block(body: Sequence[ast.stmt], frame: Frame) -> int:
    ledger = frame.run.ledger
    for node in body:
        frame.statement = node
        if ledger:
            ledger.trail.reach(frame.namespace, node)
        runner = RUNNERS.get(type(node))
        try:
            signal = runner and runner(node, frame)
        except Raised:
            frame.run.skip(frame, body[body.index(node) + 1 :])
            raise
        if signal:
            if ledger:
                ledger.branches.skip(frame, body[body.index(node) + 1 :])
            return signal
    return NEXT


def run_arm(taken: Sequence[ast.stmt], other: Sequence[ast.AST], frame: Frame) -> int:
    """Run one arm, where the program may take the other."""
    ledger = frame.run.ledger
    if ledger is None:
        return run_block(taken, frame)
    fork = ledger.branches.fork(frame, taken, other)
    try:
        return run_block(taken, frame)
    finally:
        ledger.branches.join(fork)


def assign(target: ast.expr, value: Value, frame: Frame, statement: ast.AST) -> None:
    if type(target) is ast.Name:
        if frame.outer_names is None:
            frame.variables[target.id] = value
        else:
            frame.outer_names.get(target.id, frame.variables)[target.id] = value
    elif type(target) is ast.Attribute:
        owner, name = expressions.EVALUATORS[type(target.value)](target.value, frame), target.attr
        frame.step = (statement, (), None, owner)
        if isinstance(owner, Thing):
            owner.set(frame, name if name[0] != "_" else expressions.private_name(name, frame), value)
    elif type(target) is ast.Subscript:
        owner, index = expressions.evaluate(target.value, frame), expressions.evaluate(target.slice, frame)
        frame.step = (statement, (owner, index, value), {"target": target}, None)
        protocol.set_item(frame, owner, index, value)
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


def branch(node: ast.If | ast.IfExp, frame: Frame) -> bool:
    """Test a condition, leaning away from errors and early exits, and note the writes in the arm not taken."""
    decisions = frame.run.decisions
    decisions.latest = None
    hint, writing_arms = frame.namespace.branches.get(node) or _describe_branch(node, frame)
    taken = expressions.test(node.test, frame, hint)
    if hint == -MUST and taken and not decisions.forced and not frame.run.guarded and not getattr(node, "orelse", 0):
        return False  # with the defaults, a validator that fails has been misjudged
    if writing_arms and (decisions.latest is not None or decisions.forced):
        for is_body in writing_arms:
            decisions.note_branch((node, is_body), frame.receiver, is_body is taken)
    return taken


def _describe_branch(node: ast.If | ast.IfExp, frame: Frame) -> tuple[int, list[bool]]:
    namespace = frame.namespace
    writing_arms = [arm is node.body for arm in (node.body, node.orelse) if arm and namespace.writes_within(arm)]
    described = namespace.branches[node] = (_hint(node) if type(node) is ast.If else NO_HINT, writing_arms)
    return described


def _hint(node: ast.If) -> int:
    last = type(node.body[-1])
    if last is ast.Raise:
        return -MUST
    if node.orelse:
        return MUST if _always_fails(node.orelse[-1]) else NO_HINT
    return -RATHER if last in (ast.Return, ast.Break, ast.Continue) else RATHER


def _always_fails(node: ast.stmt) -> bool:
    is_false = isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant) and not node.test.value
    return is_false or isinstance(node, ast.Raise)


def _unpack(targets: list[ast.expr], value: Value, frame: Frame, statement: ast.AST) -> None:
    star = next((position for position, target in enumerate(targets) if type(target) is ast.Starred), None)
    frame.step = (getattr(statement, "value", statement), (), None, value)
    items = protocol.listed(frame, value, len(targets))
    # An abridged loop may have left too few; its last item stands for the rest.
    while len(items) < len(targets) - (star is not None):
        frame.run.observe(items)
        items.append(frame.run.opaque("unpacked", len(items)))
    if star is not None:
        end = len(items) - (len(targets) - star - 1)
        items[star:end] = [items[star:end]]
    for target, item in zip(targets, items, strict=False):
        assign(target.value if type(target) is ast.Starred else target, item, frame, statement)


def _assign(node: ast.Assign, frame: Frame) -> None:
    value = expressions.EVALUATORS[type(node.value)](node.value, frame)
    for target in node.targets:
        if type(target) is ast.Name and frame.outer_names is None:
            frame.variables[target.id] = value
        else:
            assign(target, value, frame, node)


def _if(node: ast.If, frame: Frame) -> int:
    return run_arm(node.body, node.orelse, frame) if branch(node, frame) else run_arm(node.orelse, node.body, frame)


def _annotated(node: ast.AnnAssign, frame: Frame) -> None:
    if node.value is not None:
        assign(node.target, expressions.evaluate(node.value, frame), frame, node)


def _augmented(node: ast.AugAssign, frame: Frame) -> None:
    target = node.target
    owner: Value = None
    index: Value = None
    if isinstance(target, ast.Name):
        current = expressions.evaluate(target, frame)
    elif isinstance(target, ast.Attribute):
        owner, index = expressions.evaluate(target.value, frame), expressions.private_name(target.attr, frame)
        current = protocol.get_attribute(frame, owner, index)
        if frame.run.is_invented:  # the object's other methods may have handed this tensor out
            frame.run.escape(current)
    else:
        owner, index = expressions.evaluate(target.value, frame), expressions.evaluate(target.slice, frame)
        frame.step = (target, (owner, index), None, None)
        current = protocol.get_item(frame, owner, index)
    other = expressions.evaluate(node.value, frame)
    frame.step = (node, (current, other), None, None)
    result = operators.augmented(frame, expressions.OPERATORS[type(node.op)], current, other)
    if isinstance(target, ast.Name):
        assign(target, result, frame, node)
    elif isinstance(target, ast.Attribute):
        protocol.set_attribute(frame, owner, index, result)
    else:
        frame.step = (node, (owner, index, result), {"target": target}, None)
        protocol.set_item(frame, owner, index, result)


def _expression(node: ast.Expr, frame: Frame) -> None:
    expressions.EVALUATORS[type(node.value)](node.value, frame)


def _return(node: ast.Return, frame: Frame) -> int:
    frame.result = node.value and expressions.EVALUATORS[type(node.value)](node.value, frame)
    return RETURN


def _raise(node: ast.Raise, frame: Frame) -> None:
    raise Raised


def _assert(node: ast.Assert, frame: Frame) -> None:
    if _always_fails(node):
        raise Raised
    if not expressions.test(node.test, frame, MUST) and frame.run.decisions.forced and frame.run.decisions.conditions:
        raise Raised


def _try(node: ast.Try, frame: Frame) -> int:
    run = frame.run
    guarded, was_guarded = run.guarded, frame.is_guarded
    try:
        try:
            run.guarded += bool(node.handlers)
            frame.is_guarded = True
            signal = run_arm(node.body, node.handlers, frame)
        except Raised:
            if not node.handlers:
                raise
            run.guarded = guarded
            run.skip(frame, [*node.handlers, *node.orelse])
            handler = node.handlers[0]
            if handler.name:
                frame.variables[handler.name] = run.unknown("exception")
            return run_block(handler.body, frame)
        run.guarded = guarded
        run.skip(frame, node.handlers)
        return signal or run_block(node.orelse, frame)
    finally:
        run.guarded, frame.is_guarded = guarded, was_guarded
        run_block(node.finalbody, frame)


def _with(node: ast.With, frame: Frame, position: int = 0) -> int:
    if position == len(node.items):
        return run_block(node.body, frame)
    item = node.items[position]
    signals = []

    def body(value: Value) -> None:
        signals.append(NEXT)  # unless it ends otherwise; the manager may swallow an exception
        if item.optional_vars is not None:
            assign(item.optional_vars, value, frame, node)
        signals[0] = _with(node, frame, position + 1)

    manager = expressions.evaluate(item.context_expr, frame)
    if isinstance(manager, Thing):
        manager.within(frame, body)
    if not signals:
        body(frame.run.opaque("with"))
    return signals[0]


def _delete(node: ast.Delete, frame: Frame) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner, index = expressions.evaluate(target.value, frame), expressions.evaluate(target.slice, frame)
            if isinstance(owner, classes.Instance):
                owner.special(frame, "__delitem__", index)
            else:
                containers.delete_item(frame, owner, index)
        elif isinstance(target, ast.Attribute):
            owner = expressions.evaluate(target.value, frame)
            if isinstance(owner, classes.Instance):
                owner.attributes.pop(expressions.private_name(target.attr, frame), None)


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
        frame.variables[node.name] = classes.define(node, frame, closure)
    else:
        frame.variables[node.name] = functions.Function(node, frame.namespace, closure)


def _import(node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
    if not frame.is_module_level:  # a module's own imports are looked up when they are used
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            frame.variables[name] = frame.namespace.imported(frame, node, alias)


def _match(node: ast.Match, frame: Frame) -> int:
    subject = expressions.evaluate(node.subject, frame)
    for case in node.cases:
        if _matches(case.pattern, subject, frame) and (case.guard is None or expressions.test(case.guard, frame)):
            return run_arm(case.body, [other for other in node.cases if other is not case], frame)
    return run_arm((), node.cases, frame)


def _matches(pattern: ast.pattern, subject: Value, frame: Frame) -> bool:
    if isinstance(pattern, ast.MatchOr):
        return any(_matches(option, subject, frame) for option in pattern.patterns)
    if isinstance(pattern, ast.MatchAs):
        if pattern.name:
            frame.variables[pattern.name] = subject
        return pattern.pattern is None or _matches(pattern.pattern, subject, frame)
    if isinstance(pattern, ast.MatchValue):
        answer = operators.binary(frame, "eq", subject, expressions.evaluate(pattern.value, frame))
    elif isinstance(pattern, ast.MatchSingleton):
        answer = operators.identical(frame, subject, pattern.value, False)
    elif isinstance(pattern, ast.MatchClass):
        answer = protocol.is_instance(frame, subject, expressions.evaluate(pattern.cls, frame))
    else:
        frame.run.escape(subject)
        answer = frame.run.unknown("match", ast.dump(pattern))
    return protocol.truth(frame, answer)


RUNNERS: dict[type[ast.AST], Callable[[Any, Frame], int | None]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Expr: _expression,
    ast.Return: _return,
    ast.If: _if,
    ast.For: lambda node, frame: loops.run_for(node, frame),
    ast.AsyncFor: lambda node, frame: loops.run_for(node, frame),
    ast.While: lambda node, frame: loops.run_while(node, frame),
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
