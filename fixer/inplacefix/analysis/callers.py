"""Finds the uses of a function that no pass has been through."""

from __future__ import annotations

import ast
from collections.abc import Collection
from pathlib import Path

from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace


def unvisited_use(workspace: Workspace, name: str, visited: Collection[tuple[Path, int]]) -> tuple[Path, int] | None:
    """A namesake counts too, and so do passing the function on and looking up a computed name beside it."""
    for path in workspace.project_files:
        try:
            source = workspace.source(path)
            nodes = list(ast.walk(source.tree)) if name in source.text else []
        except UnreadableSource:
            continue
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            match node:
                case ast.Name(id=used) | ast.Attribute(attr=used) if used == name:
                    if node not in called or (path, node.lineno) not in visited:
                        return path, node.lineno
                case ast.Call(func=ast.Name(id="getattr"), args=[ast.Name(id="self"), key, *_]):
                    if not isinstance(key, ast.Constant) and (path, node.lineno) not in visited:
                        return path, node.lineno
    return None
