"""Finds the uses of a function that no pass has been through."""

from __future__ import annotations

import ast
from collections.abc import Collection
from pathlib import Path

from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace


def unvisited_use(workspace: Workspace, name: str, visited: Collection[tuple[Path, int]]) -> tuple[Path, int] | None:
    """It goes by the name alone, so a namesake counts too."""
    for path in workspace.project_files:
        try:
            source = workspace.source(path)
            nodes = ast.walk(source.tree) if name in source.text else iter(())
        except UnreadableSource:
            continue
        for node in nodes:
            is_use = isinstance(node, (ast.Name, ast.Attribute)) and name in (
                getattr(node, "id", 0),
                getattr(node, "attr", 0),
            )
            if is_use and isinstance(node, ast.expr) and (path, node.lineno) not in visited:
                return path, node.lineno
    return None
