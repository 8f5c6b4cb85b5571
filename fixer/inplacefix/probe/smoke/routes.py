"""Names a place in a script so that it is found again after an edit has moved the lines. No torch."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple

from ..syntax import dotted
from .loading.statements import DEFINITIONS

LOOP, BLOCK = "<loop>", "<block>"
LOOPS = (ast.For, ast.While)
_LOADER = re.compile(r"loader|(^|_)(dl|ds|batches|dataset|iter|iterator|pbar|bar|loop|progress|queue)$", re.IGNORECASE)


class Stop(NamedTuple):
    """A call on the way to a training step, or the step itself."""

    file: str
    scope: str  # "Trainer.fit"; empty for the top of the file
    what: str  # LOOP, BLOCK or the name that is called
    ordinal: int  # among its like in that scope; for BLOCK, that of its first statement


def scope_named(tree: ast.Module, name: str) -> ast.AST:
    scope: ast.AST = tree
    for part in filter(None, name.split(".")):
        scope = [each for each in own_nodes(scope) if isinstance(each, DEFINITIONS) and each.name == part][-1]
    return scope


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """In source order, without the insides of nested definitions."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, DEFINITIONS):
            yield from own_nodes(child)


def alike(scope: ast.AST, what: str) -> list[ast.AST]:
    if what in (LOOP, BLOCK):
        return [each for each in own_nodes(scope) if isinstance(each, LOOPS if what == LOOP else ast.stmt)]
    return [each for each in own_nodes(scope) if isinstance(each, ast.Call) and called_name(each) == what]


def called_name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)


def mentions_loader(node: ast.AST) -> bool:
    names = (getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node))
    return any(map(_LOADER.search, names))


def reads_batches(loop: ast.AST) -> bool:
    if not isinstance(loop, ast.For) or (isinstance(loop.iter, ast.Call) and called_name(loop.iter).endswith("range")):
        return False
    return mentions_loader(loop.iter)


def blocks_down_to(scope: ast.AST, node: ast.AST) -> list[tuple[list[ast.stmt], int]]:
    """Each block around a node, outermost first, with the index of the statement that holds it."""
    holders = [scope, *getattr(scope, "handlers", ())]
    for block in (getattr(each, part, None) for each in holders for part in ("body", "orelse", "finalbody")):
        for index, statement in enumerate(block if isinstance(block, list) else ()):
            if any(each is node for each in ast.walk(statement)):
                return [(block, index), *blocks_down_to(statement, node)]  # type: ignore[list-item]
    return []
