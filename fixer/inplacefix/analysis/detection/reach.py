"""Which definitions can lead to a write, going by the names that they mention."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Frame
from inplacefix.analysis.interpreter.functions import Function, decorator_names
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.index.sites import ends_in_true, plain_names
from inplacefix.index.syntax import Nodes, last_name, owner_name


def writes_tensor(namespace: SourceModule, node: ast.FunctionDef | ast.Lambda) -> bool:
    """Counters, entries of dicts and additions to lists do not count."""
    if not namespace.writes_within(node):
        return False
    nodes, plain = Nodes(node), plain_names(node)
    parts = (*nodes.of(ast.AugAssign), *nodes.of(ast.Subscript), *nodes.of(ast.Call))
    return any(_may_write_tensor(part, plain) for part in parts)


def calls_writer(frame: Frame, function: Function, cls: Class | None = None, depth: int = 3) -> bool:
    """Whether it calls one of the user's functions that writes, or such a method of `self`, directly or not."""
    calls = (call for call in Nodes(function.node).of(ast.Call) if call.args or call.keywords)
    return any(
        writes_tensor(home, callee.node) or (depth and calls_writer(frame, callee, owner, depth - 1))
        for callee, home, owner in _callees(frame, function, cls, calls)
    )


def hands_on_a_loss(frame: Frame, function: Function, cls: Class | None, depth: int = 2) -> bool:
    """Whether it gives what it calls a loss to one of the user's functions that runs the backward, directly or not."""
    calls = (call for call in Nodes(function.node).of(ast.Call) if any(map(_is_loss, (*call.args, *call.keywords))))
    return any(
        runs_backward(home, callee.node) or (depth and hands_on_a_loss(frame, callee, owner, depth - 1))
        for callee, home, owner in _callees(frame, function, cls, calls)
    )


def runs_backward(namespace: SourceModule, node: ast.stmt | ast.expr) -> bool:
    return any(node.lineno <= line <= (node.end_lineno or 0) for line in namespace.summary.backward_lines)


def _is_loss(argument: ast.AST) -> bool:
    return "loss" in last_name(argument.value if isinstance(argument, ast.keyword) else argument).lower()


def _callees(
    frame: Frame, function: Function, cls: Class | None, calls: Iterable[ast.Call]
) -> Iterator[tuple[Function, SourceModule, Class | None]]:
    """The user's functions among them, each with its file, and with `cls` if it is a method of `self`."""
    named = ((last_name(call), type(call.func) is not ast.Name) for call in calls if _is_named(call.func))
    for name, is_own in dict.fromkeys(named):
        owner = cls.owner_of(name) if cls and is_own else None
        callee = owner.members.get(name) if owner else None if is_own else function.namespace.get(frame, name)
        if isinstance(callee, Function) and isinstance(home := callee.namespace, SourceModule) and home.is_users:
            yield callee, home, owner and cls


def _is_named(callee: ast.expr) -> bool:
    return type(callee) is ast.Name or owner_name(callee) == "self"


def leading_to_writes(namespace: SourceModule) -> set[str]:
    summary = namespace.summary
    if not summary.write_lines:
        return set()
    nodes = (node for node in namespace.body if isinstance(node, (ast.FunctionDef, ast.ClassDef)))
    writing = [node.name for node in nodes if _writes_in_forward(namespace, node)]
    flagged = [each.name for each in summary.definitions if each.sets_flag or each.starts_backward]
    return summary.leading_to({*writing, *flagged})


def _writes_in_forward(namespace: SourceModule, node: ast.FunctionDef | ast.ClassDef) -> bool:
    return any(
        writes_tensor(namespace, function)
        for function in (node.body if isinstance(node, ast.ClassDef) else [node])
        if isinstance(function, ast.FunctionDef)
        and function.name != "__init__"
        and "no_grad" not in decorator_names(function)
    )


def _may_write_tensor(node: ast.AST, plain: set[str]) -> bool:
    if isinstance(node, ast.AugAssign):
        is_sequence = isinstance(node.value, (ast.List, ast.Tuple, ast.ListComp, ast.JoinedStr))
        return not is_sequence and getattr(node.target, "id", None) not in plain
    if isinstance(node, ast.Subscript):
        is_entry = type(getattr(node.slice, "value", 0)) is str or getattr(node.value, "id", None) in plain
        return isinstance(node.ctx, ast.Store) and not is_entry
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "")
        has_flag = any(keyword.arg in ("inplace", "out") for keyword in node.keywords) or ends_in_true(node)
        return (name.endswith("_") and not name.endswith("__")) or name == "step" or has_flag
    return False
