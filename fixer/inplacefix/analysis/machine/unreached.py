"""Code that one pass leaves out may run in another. For the judging of edits, what it mentions counts as read."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from inplacefix.analysis.machine.values import MISSING, Value

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame

_Mention = tuple[str, str]  # a variable, and the attribute of it or ""


def observe(frame: Frame, nodes: Iterable[ast.AST]) -> None:
    ledger = frame.run.ledger
    if ledger is None:
        return
    for node in nodes:
        if node not in frame.namespace.mentions:
            frame.namespace.mentions[node] = sorted(set(_mentions(node)))
    mentions = sorted({mention for node in nodes for mention in frame.namespace.mentions[node]})
    ledger.glimpse([value for mention in mentions if (value := _value(frame, *mention)) is not MISSING])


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
