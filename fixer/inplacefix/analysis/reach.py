"""Which of a file's definitions can lead to a write in that file, going by the names that they mention."""

from __future__ import annotations

import ast
import re

from inplacefix.analysis.machine.functions import decorator_names
from inplacefix.analysis.machine.namespaces import Namespace

_FLAG = re.compile(r"inplace|(LU6?|Dropout\w*)\([^()]*True\)|backward\(")


def writes_tensor(namespace: Namespace, node: ast.FunctionDef | ast.Lambda) -> bool:
    """Entries of dicts and additions to lists do not count."""
    return namespace.writes_within(node) and any(map(_may_write_tensor, ast.walk(node)))


def leading_to_writes(namespace: Namespace) -> set[str]:
    lines = namespace.text.splitlines() if namespace.write_lines else []
    definitions = (
        [node for node in namespace.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))] if lines else []
    )
    texts = {node.name: " ".join(lines[node.lineno - 1 : node.end_lineno]) for node in definitions}
    found = {node.name for node in definitions if _FLAG.search(texts[node.name]) or _writes_in_forward(namespace, node)}
    pending = list(found)
    while pending:
        name = pending.pop()
        users = {other for other, text in texts.items() if other not in found and name in text}
        found |= users
        pending += users
    return found


def _writes_in_forward(namespace: Namespace, node: ast.FunctionDef | ast.ClassDef) -> bool:
    return any(
        writes_tensor(namespace, function)
        for function in (node.body if isinstance(node, ast.ClassDef) else [node])
        if isinstance(function, ast.FunctionDef)
        and "init" not in function.name
        and "no_grad" not in decorator_names(function)
    )


def _may_write_tensor(node: ast.AST) -> bool:
    if isinstance(node, ast.AugAssign):
        return not isinstance(node.value, (ast.List, ast.Tuple, ast.ListComp, ast.JoinedStr))
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store) and type(getattr(node.slice, "value", 0)) is not str
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "")
        return (
            name.endswith("_") or name == "step" or any(keyword.arg in ("inplace", "out") for keyword in node.keywords)
        )
    return False
