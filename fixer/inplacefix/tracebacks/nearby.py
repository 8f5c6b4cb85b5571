"""Writes read straight from the lines that a traceback names, for code that the analysis could not follow."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inplacefix.findings import Form, Span, Write
from inplacefix.tracebacks.places import MappedStatement

_OPERATORS = {ast.Add: "add_", ast.Sub: "sub_", ast.Mult: "mul_", ast.Div: "div_", ast.Pow: "pow_"}
_NEVER_WRITE = frozenset({"torch", "F", "nn", "np", "math", *dir(builtins)})
_CONTAINER_METHODS = frozenset({"append", "extend", "insert", "update", "format"})
_ONLY_FLAGS = frozenset({"requires_grad_", "share_memory_", "detach_"})


@dataclass(frozen=True)
class _Touch:
    """A place where a name's tensor is written, or handed to code that might write it."""

    name: str
    write: Write


def write_at(place: MappedStatement) -> Write:
    """The write in a statement that is known to have one."""
    touches = sorted(_touches(place.statement, place.path), key=lambda touch: touch.write.form is Form.CALL)
    return touches[0].write if touches else Write(_span(place.statement, place.path), Form.CALL, "call")


def writes_before(place: MappedStatement) -> list[Write]:
    """The explicit writes earlier in the function, the nearest first."""
    earlier = [statement for statement in _statements(place.scope) if statement.lineno < place.statement.lineno]
    writes = [touch.write for statement in reversed(earlier) for touch in _touches(statement, place.path)]
    return [write for write in writes if write.form is not Form.CALL]


def steps_before(place: MappedStatement) -> list[Write]:
    """The `step()` calls that follow one backward and precede the one in this statement, the nearest first."""
    steps, after_backward = [], False
    for statement in _statements(place.scope):
        if statement.lineno >= place.statement.lineno:
            break
        for call in (node for node in _own_nodes(statement) if isinstance(node, ast.Call)):
            callee = ast.unparse(call.func).lower()
            after_backward |= callee.endswith("backward")
            if after_backward and callee.endswith(".step") and not re.search("env|sched", callee):
                steps.append(Write(_span(call, place.path), Form.STEP, "step", grad_enabled=False))
    return steps[::-1]


def writes_after(stack: Sequence[MappedStatement], *, of_result: bool, of_operands: bool) -> Iterator[Write]:
    """What may write the tensors of the innermost statement, followed by name up through its callers."""
    for place in reversed(stack):
        results = _bound_by(place.statement) if of_result else set()
        operands = _read_by(place.statement) - _bound_by(place.statement) if of_operands else set()
        of_operands = of_operands and not _parameters(place).isdisjoint(_read_by(place.statement))
        of_result = of_result and isinstance(place.statement, ast.Return)
        watched = results | operands
        for statement in _statements(place.scope):
            if statement.lineno > place.statement.lineno:
                yield from (touch.write for touch in _touches(statement, place.path) if touch.name in watched)
                of_result |= isinstance(statement, ast.Return) and _returns_any(statement, watched)
                watched = _still_watched(statement, watched)


def _still_watched(statement: ast.stmt, watched: set[str]) -> set[str]:
    is_alias = isinstance(statement, ast.Assign) and _name_of(statement.value) in watched
    return watched | _bound_by(statement) if is_alias else watched - _bound_by(statement)


def _returns_any(statement: ast.Return, names: set[str]) -> bool:
    values = statement.value.elts if isinstance(statement.value, ast.Tuple | ast.List) else [statement.value]
    return any(value and _name_of(value) in names for value in values)


def _touches(statement: ast.stmt, path: Path) -> Iterator[_Touch]:
    for node in _own_nodes(statement):
        for target, form, op in _written_by(node):
            if name := _name_of(target):
                yield _Touch(name, Write(_span(node, path), form, op, operand=_span(target, path)))


def _written_by(node: ast.stmt | ast.expr) -> Iterator[tuple[ast.expr, Form, str]]:
    match node:
        case ast.AugAssign(target=target, op=operator):
            yield target, Form.AUGMENTED, _OPERATORS.get(type(operator), "call")
        case ast.Assign(targets=targets):
            yield from ((item.value, Form.ITEM, "setitem") for item in targets if isinstance(item, ast.Subscript))
        case ast.Call():
            yield from _written_by_call(node)


def _written_by_call(call: ast.Call) -> Iterator[tuple[ast.expr, Form, str]]:
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    dotted = _name_of(call.func) or "call"
    callee, known = dotted.rpartition(".")[2], dotted.partition(".")[0] in _NEVER_WRITE
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if "out" in keywords:
        yield keywords["out"], Form.OUT, callee
    elif getattr(keywords.get("inplace"), "value", None) is True:
        yield from ((argument, Form.FLAG, f"{callee}_") for argument in call.args[:1])
    elif callee.endswith("_") and not callee.endswith("__") and callee not in _ONLY_FLAGS:
        targets = call.args[:1] if known or owner is None else [owner]
        yield from ((target, Form.METHOD, callee) for target in targets)
    elif not known and callee not in _CONTAINER_METHODS:
        yield from ((argument, Form.CALL, callee) for argument in (*call.args, *keywords.values()))


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements of one scope, in source order."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            if isinstance(child, ast.stmt):
                yield child
            yield from _statements(child)


def _own_nodes(statement: ast.stmt) -> Iterator[ast.stmt | ast.expr]:
    yield statement
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr):
            yield from (node for node in ast.walk(child) if isinstance(node, ast.expr))


def _name_of(node: ast.expr) -> str | None:
    """The variable or attribute that an expression is, or is a slice of."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else None


def _names(statement: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    nodes = (node for node in _own_nodes(statement) if isinstance(node, ast.Name | ast.Attribute))
    return {ast.unparse(node) for node in nodes if isinstance(node.ctx, context)} - {"self"}


def _bound_by(statement: ast.stmt) -> set[str]:
    return set() if isinstance(statement, ast.AugAssign) else _names(statement, ast.Store)


def _read_by(statement: ast.stmt) -> set[str]:
    return _names(statement, ast.Load)


def _parameters(place: MappedStatement) -> set[str]:
    if isinstance(place.scope, ast.Module):
        return set()
    return {node.arg for node in ast.walk(place.scope.args) if isinstance(node, ast.arg)}


def _span(node: ast.stmt | ast.expr, path: Path) -> Span:
    return Span(path, node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)
