"""Which of a file's definitions can lead to a write in that file, going by the names that they mention."""

from __future__ import annotations

import ast
import re
from collections import Counter

from inplacefix.analysis.interpreter.functions import decorator_names
from inplacefix.analysis.interpreter.namespaces import SourceModule

_FLAG = re.compile(r"inplace|(LU6?|Dropout\w*)\([^()]*True\)|backward\(")


def writes_tensor(namespace: SourceModule, node: ast.FunctionDef | ast.Lambda) -> bool:
    """Counters, entries of dicts and additions to lists do not count."""
    if not namespace.writes_within(node):
        return False
    parts = list(ast.walk(node))
    plain = _plain_names(parts)
    return any(_may_write_tensor(part, plain) for part in parts)


def leading_to_writes(namespace: SourceModule) -> set[str]:
    lines = namespace.text.splitlines() if namespace.write_lines else []
    definitions = (
        [node for node in namespace.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))] if lines else []
    )
    texts = {node.name: " ".join(lines[node.lineno - 1 : node.end_lineno]) for node in definitions}
    found = {node.name for node in definitions if _FLAG.search(texts[node.name]) or _writes_in_forward(namespace, node)}
    words = {name: set(re.findall(r"\w+", text)) for name, text in texts.items()} if found else {}
    pending = list(found)
    while pending:
        name = pending.pop()
        users = {other for other, mentioned in words.items() if other not in found and name in mentioned}
        found |= users
        pending += users
    return found


def _writes_in_forward(namespace: SourceModule, node: ast.FunctionDef | ast.ClassDef) -> bool:
    return any(
        writes_tensor(namespace, function)
        for function in (node.body if isinstance(node, ast.ClassDef) else [node])
        if isinstance(function, ast.FunctionDef)
        and "init" not in function.name
        and "no_grad" not in decorator_names(function)
    )


def _plain_names(parts: list[ast.AST]) -> set[str]:
    """The variables that are only ever bound to a written-out container, or to an integer that is counted on."""
    stores = Counter(part.id for part in parts if type(part) is ast.Name and type(part.ctx) is ast.Store)
    stores.update(part.arg for part in parts if type(part) is ast.arg)
    for part in parts:
        match part:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if _is_plain(value):
                stores[name] -= 1
            case ast.AugAssign(target=ast.Name(id=name), value=value) if _is_plain(value):
                stores[name] -= 1
    assigned = {getattr(part.targets[0], "id", "") for part in parts if type(part) is ast.Assign}
    return {name for name in assigned & stores.keys() if not stores[name]}


def _is_plain(value: ast.expr) -> bool:
    return isinstance(value, (ast.Dict, ast.DictComp, ast.List, ast.ListComp, ast.Tuple, ast.Constant))


def _may_write_tensor(node: ast.AST, plain: set[str]) -> bool:
    if isinstance(node, ast.AugAssign):
        is_sequence = isinstance(node.value, (ast.List, ast.Tuple, ast.ListComp, ast.JoinedStr))
        return not is_sequence and getattr(node.target, "id", None) not in plain
    if isinstance(node, ast.Subscript):
        is_entry = type(getattr(node.slice, "value", 0)) is str or getattr(node.value, "id", None) in plain
        return isinstance(node.ctx, ast.Store) and not is_entry
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "")
        has_flag = any(keyword.arg in ("inplace", "out") for keyword in node.keywords)
        return (name.endswith("_") and not name.endswith("__")) or name == "step" or has_flag
    return False
