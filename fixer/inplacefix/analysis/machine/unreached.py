"""Code that one pass leaves out may run in another. For the judging of edits, what it mentions counts as read."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from inplacefix.analysis.machine.values import MISSING, Value

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame

_ALIASING = frozenset({"detach", "view", "reshape", "squeeze", "unsqueeze", "flatten", "cpu", "numpy", "to"})
_Mention = tuple[str, str]  # a variable, and the attribute of it or ""


def observe(frame: Frame, nodes: Sequence[ast.AST]) -> None:
    ledger = frame.run.ledger
    if ledger is None:
        return
    for node in nodes:
        if node not in frame.namespace.mentions:
            frame.namespace.mentions[node] = (set(_mentions(node)), set(_kept(node)))
    read, kept = (sorted({each for node in nodes for each in frame.namespace.mentions[node][part]}) for part in (0, 1))
    ledger.glimpse([value for mention in read if (value := _value(frame, *mention)) is not MISSING])
    ledger.watch([_value(frame, *mention) for mention in kept])


def _kept(node: ast.AST) -> Iterator[_Mention]:
    """The variables whose tensors get another holder there, and so show later writes."""
    for inner in ast.walk(node):
        is_stored = isinstance(inner, ast.Call) and getattr(inner.func, "attr", "") in (
            "append",
            "insert",
            "add",
            "put",
        )
        pending = (
            list(inner.args)
            if is_stored and isinstance(inner, ast.Call)
            else [inner.value]
            if isinstance(inner, ast.Assign)
            else []
        )
        while pending:
            value = pending.pop()
            if isinstance(value, ast.Name):
                yield value.id, ""
            elif isinstance(value, (ast.Tuple, ast.List)):
                pending += value.elts
            elif isinstance(value, ast.Subscript):
                pending.append(value.value)
            elif isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr in _ALIASING:
                pending.append(value.func.value)


def _mentions(node: ast.AST) -> Iterator[_Mention]:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        yield node.value.id, node.attr
    elif isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Store):
            yield node.id, ""
    else:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, ""
        for child in ast.iter_child_nodes(node):
            yield from _mentions(child)


def _value(frame: Frame, name: str, attribute: str) -> Value:
    outer: Frame | None = frame
    while outer is not None and name not in outer.variables:
        outer = outer.closure
    value = (outer.variables if outer else frame.globals).get(name, MISSING)
    if attribute in ("shape", "size", "dim", "ndim", "device", "dtype"):
        return MISSING
    return (getattr(value, "attributes", None) or {}).get(attribute, value)
