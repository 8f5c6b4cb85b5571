"""Which of a module's statements make each of its globals."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from inplacefix.analysis.interpreter.assignments import bound_names

_FILLING_METHODS = ("update", "append", "extend", "setdefault", "add", "register")  # and names that start so
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


def makers_in(body: Iterable[ast.stmt]) -> dict[str, list[ast.stmt]]:
    """By name; "*" holds the starred imports."""
    makers: dict[str, list[ast.stmt]] = {}
    _index(body, makers, guarded=False)
    return makers


def is_main_guard(node: ast.stmt) -> bool:
    test = getattr(node, "test", None)
    return isinstance(test, ast.Compare) and "__name__" in (
        getattr(test.left, "id", 0),
        getattr(test.comparators[0], "id", 0),
    )


def _index(body: Iterable[ast.stmt], makers: dict[str, list[ast.stmt]], guarded: bool) -> None:
    """Of definitions under `if` or `try`, the first is taken: the others are fallbacks."""
    for node in body:
        if isinstance(node, (ast.If, ast.Try)) and not is_main_guard(node):
            arms = [
                *node.body,
                *(line for handler in getattr(node, "handlers", ()) for line in handler.body),
                *node.orelse,
            ]
            inner: dict[str, list[ast.stmt]] = {}
            _index(arms, inner, guarded=True)
            for name, nodes in inner.items():
                if name == "*":
                    makers.setdefault(name, []).extend(nodes)
                elif isinstance(nodes[0], (*_DEFINITIONS, *_IMPORTS)):
                    makers.setdefault(name, []).append(nodes[0])
                elif isinstance(node, ast.Try) or all(isinstance(one, (ast.Assign, ast.AnnAssign)) for one in arms):
                    makers.setdefault(name, []).append(nodes[0] if isinstance(node, ast.Try) else node)
                elif name not in makers:
                    makers[name] = nodes[:1]
        else:
            for name, replaces in _made_by(node):
                if replaces and not guarded and name != "*":
                    makers[name] = []
                makers.setdefault(name, []).append(node)


def _made_by(node: ast.stmt) -> Iterable[tuple[str, bool]]:
    """The globals that a statement binds or fills, and whether earlier statements cease to matter."""
    if isinstance(node, _DEFINITIONS):
        methods = [getattr(decorator, "func", decorator) for decorator in node.decorator_list]
        registries = [name for method in methods if isinstance(method, ast.Attribute) for name in _root(method)]
        return [(node.name, True), *((name, False) for name in registries if name[0].isupper())]
    if isinstance(node, _IMPORTS):
        return [(alias.asname or alias.name.partition(".")[0], True) for alias in node.names]
    if isinstance(node, (ast.Assign, ast.AugAssign)) or (isinstance(node, ast.AnnAssign) and node.value):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return [(name, False) for target in targets for name in list(bound_names(target)) or _root(target)]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        method = node.value.func
        if isinstance(method, ast.Attribute) and method.attr.startswith(_FILLING_METHODS):
            return [(name, False) for name in _root(method)]
    return ()


def _root(node: ast.expr) -> list[str]:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []
