"""From the position of an instruction to the piece of source that it belongs to."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from inplacefix.findings import Span
from inplacefix.index.syntax import last_name
from inplacefix.probe.syntax import first_line
from inplacefix.probe.wire.events import CodePosition, TracedOperand
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

Code = ast.stmt | ast.expr

_SCOPES = {
    ast.Lambda: "<lambda>",
    ast.ListComp: "<listcomp>",
    ast.SetComp: "<setcomp>",
    ast.DictComp: "<dictcomp>",
    ast.GeneratorExp: "<genexpr>",
}
_OPERATORS = {ast.Mult: "mul", ast.Div: "div", ast.MatMult: "matmul", ast.Pow: "pow", ast.Mod: "remainder"}


class Located(NamedTuple):
    span: Span
    node: Code | None


class Locator:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, Located] = {}

    def locate(self, position: CodePosition) -> Located:
        key = repr(position)
        if key not in self._known:
            path = Path(position.path)
            node = self._node(path, position)
            self._known[key] = Located(span_of(path, node) if node else Span(path, position.line), node)
        return self._known[key]

    def spans(self, positions: Sequence[CodePosition]) -> tuple[Span, ...]:
        """Outermost first, from a stack that is innermost first."""
        return tuple(self.locate(position).span for position in reversed(positions))

    def _node(self, path: Path, position: CodePosition) -> Code | None:
        try:
            tree = self._workspace.source(path).tree
        except UnreadableSource:
            return None
        for statement in _statements_on(tree, position.line):
            node = (
                _by_columns(statement, position, *position.extent)
                if position.extent
                else _by_order(statement, position)
            )
            if node is not None:
                is_target = isinstance(getattr(node, "ctx", None), ast.Store)
                return statement if is_target and isinstance(statement, ast.Assign | ast.AugAssign) else node
        return None


def span_of(path: Path, node: Code) -> Span:
    return Span(path, node.lineno, node.col_offset, node.end_lineno or -1, node.end_col_offset or 0)


def operand_in(node: Code | None, operand: TracedOperand | None) -> ast.expr | None:
    """The expression that carries the tensor, if the call that the tracer saw is the one written here."""
    if node is None or operand is None:
        return None
    found = _argument(node, operand.via, operand.callee, operand.argument)
    if operand.index is None:
        return found
    return _nth(found.elts, operand.index) if isinstance(found, ast.List | ast.Tuple) else None


def _argument(node: Code, via: str, name: str, key: int | str) -> ast.expr | None:
    if isinstance(node, ast.Call):
        if via != "module" and last_name(node) != name:
            return None
        if isinstance(key, str):
            return next((keyword.value for keyword in node.keywords if keyword.arg == key), None)
        receiver = [node.func.value] if via == "method" and isinstance(node.func, ast.Attribute) else []
        return _nth([*receiver, *node.args], key)
    if via != "method" or isinstance(key, str):
        return None
    if isinstance(node, ast.BinOp) and _OPERATORS.get(type(node.op), "?") in name:
        reflected = name.startswith("__r") or isinstance(node.left, ast.Constant)
        return _nth([node.right, node.left] if reflected else [node.left, node.right], key)
    if isinstance(node, ast.AugAssign) and name != "__setitem__" and name != "__getitem__":
        return _nth([node.target, node.value], key)
    indexed = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
    if isinstance(indexed, ast.Subscript) and name in ("__getitem__", "__setitem__"):
        return _nth([indexed.value, indexed.slice], key)
    return None


def _nth(expressions: Sequence[ast.expr], index: int) -> ast.expr | None:
    if index >= len(expressions) or any(isinstance(each, ast.Starred) for each in expressions[: index + 1]):
        return None
    return expressions[index]


def _statements_on(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    """Innermost first."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr) and getattr(child, "end_lineno", line) >= line:
            if not isinstance(child, ast.stmt):
                yield from _statements_on(child, line)
            elif first_line(child) <= line:
                yield from (*_statements_on(child, line), child)


def _by_columns(statement: ast.stmt, position: CodePosition, column: int, *end: int) -> Code | None:
    """A method call that is spread over lines is reported from its dot on, so the start need not match."""
    ending_there = [
        node
        for node in ast.walk(statement)
        if isinstance(node, Code)
        and (node.end_lineno, node.end_col_offset) == end
        and (node.lineno, node.col_offset) <= (position.line, column)
    ]
    if position.kind == "call":
        ending_there = [node for node in ending_there if isinstance(node, ast.Call)] or ending_there
    if isinstance(statement, ast.For) and ending_there == [statement]:
        return statement.iter
    return ending_there[-1] if ending_there else None


def _by_order(statement: ast.stmt, position: CodePosition) -> Code | None:
    """Before Python 3.11 there are no columns: this is the n-th instruction of its kind in the statement."""
    if position.kind == "iterate":
        return statement.iter if isinstance(statement, ast.For) else getattr(statement, "value", None)
    scopes = [node for node in ast.walk(statement) if _SCOPES.get(type(node)) == position.scope]
    scope: ast.AST = scopes[0] if scopes else statement
    candidates = [node for node in _in_order(scope, scope) if _kind(node) == position.kind]
    index = sum(line >= statement.lineno for line in position.earlier)
    if position.kind is None or len(scopes) > 1:
        return statement if isinstance(statement, ast.Assign) else None
    node = candidates[index] if index < len(candidates) else candidates[0] if len(candidates) == 1 else None
    return node if isinstance(node, Code) else None


def _in_order(node: ast.AST, scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of one scope, each after its parts, as Python evaluates them."""
    children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
    generators = getattr(node, "generators", None)
    if isinstance(node, ast.Assign):
        children = [node.value, *node.targets]
    elif generators and node is scope:
        children = [*generators[0].ifs, *generators[1:], *(each for each in children if each not in generators)]
    elif type(node) in _SCOPES and node is not scope:
        children = [generators[0].iter] if generators else []
    for child in children:
        yield from _in_order(child, scope)
    if node is not scope or isinstance(node, ast.stmt):
        yield node


def _kind(node: ast.AST) -> str | None:
    """As the probe names instructions. A comprehension is a call of its own function."""
    if isinstance(node, ast.Subscript):
        return "store" if isinstance(node.ctx, ast.Store) else "subscript"
    if isinstance(node, ast.Call) or hasattr(node, "generators"):
        return "call"
    return "augmented" if isinstance(node, ast.AugAssign) else "operator" if isinstance(node, ast.BinOp) else None
