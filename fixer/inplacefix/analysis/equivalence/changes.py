"""Which lines an edit touches, and whether it changes what a name means."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from difflib import SequenceMatcher

from inplacefix.sources.source_file import SourceFile

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Change:
    old_lines: frozenset[int]
    new_lines: frozenset[int]  # those that hold code
    is_outside_functions: bool
    functions: tuple[tuple[str, ...], ...]  # the outermost around the lines, each with its class if it has one
    definitions: frozenset[str] | None  # the top-level ones around the lines; None if other code can find them unnamed
    attributes: frozenset[str]  # those that the functions call
    captured_name: str | None  # an outer variable that an assignment has made local


def change_between(old: SourceFile, new: SourceFile) -> Change:
    if new.is_configuration:  # it holds no code, and whoever opens it may be affected
        return Change(frozenset(), frozenset(), True, (), None, frozenset(), None)
    before, after = (
        [source.line_text(line) for line in range(1, len(source.line_starts) + 1)] for source in (old, new)
    )
    old_lines: set[int] = set()
    new_lines: set[int] = set()
    for tag, start, stop, new_start, new_stop in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            old_lines.update(range(start + 1, stop + 1) or (start, start + 1))
            new_lines.update(
                line + 1 for line in range(new_start, new_stop) if after[line].strip()[:1] not in ("", "#")
            )
    edited = _functions(new.tree, new_lines)
    originals = _functions(old.tree, old_lines)
    captured = (
        name
        for path, function in edited.items()
        if path in originals
        for name in sorted(
            _names(function, ast.Store) & _names(originals[path], ast.Load) - _names(originals[path], ast.Store)
        )
    )
    inside = {line for function in edited.values() for line in range(function.lineno, (function.end_lineno or 0) + 1)}
    outermost = tuple(
        tuple(path[1:].split(".")) for path in edited if not any(path.startswith(f"{p}.") for p in edited)
    )
    nodes = (node for function in edited.values() for node in ast.walk(function))
    attributes = frozenset(getattr(node.func, "attr", "") for node in nodes if isinstance(node, ast.Call)) - {""}
    around = [node for node in new.tree.body if any(node.lineno <= n <= (node.end_lineno or 0) for n in new_lines)]
    named = [node for node in around if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and not node.decorator_list]
    definitions = frozenset(node.name for node in named) if len(named) == len(around) else None
    return Change(
        frozenset(old_lines),
        frozenset(new_lines),
        not new_lines <= inside,
        outermost,
        definitions,
        attributes,
        next(captured, None),
    )


def _functions(node: ast.AST, lines: set[int], path: str = "") -> dict[str, ast.FunctionDef]:
    """The functions around these lines, by their dotted names."""
    found = {}
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.stmt, ast.ExceptHandler)) and any(
            child.lineno <= line <= (child.end_lineno or 0) for line in lines
        ):
            inner = f"{path}.{child.name}" if isinstance(child, (ast.FunctionDef, ast.ClassDef)) else path
            if isinstance(child, ast.FunctionDef):
                found[inner] = child
            found.update(_functions(child, lines, inner))
    return found


def _names(function: ast.FunctionDef, context: type[ast.expr_context]) -> set[str]:
    """Parameters and names declared `global` or `nonlocal` count as stored."""
    names = (
        {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} if context is ast.Store else set()
    )
    pending: list[ast.AST] = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, context):
            names.add(node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)) and context is ast.Store:
            names.update(node.names)
        elif context is ast.Load or not isinstance(node, (*_SCOPES, *_COMPREHENSIONS)):
            pending += ast.iter_child_nodes(node)
    return names
