"""Where two runs of the same program first compute different things."""

from __future__ import annotations

import ast
import contextlib
from pathlib import Path

from inplacefix.probe.wire.events import AfterBackward, BeforeBackward
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recording import Recording


def first_parting(first: Recording, second: Recording, workspace: Workspace) -> str | None:
    """The first line that assigns a variable in which they differ, or else the backward at which that shows."""
    for name, events in first.measurements.items():
        place = None
        for ours, theirs in zip(events, second.measurements.get(name, ()), strict=False):
            if isinstance(ours, BeforeBackward):
                place = ours.place
            elif place and isinstance(ours, AfterBackward) and isinstance(theirs, AfterBackward) and ours != theirs:
                values, others = ours.state | ours.variables, theirs.state | theirs.variables
                differing = {_variable(path) for path in values if values[path] != others.get(path)}
                with contextlib.suppress(UnreadableSource):
                    source = workspace.source(Path(place[0]).resolve())
                    line = min(_assignments(source.tree, differing), default=place[1])
                    return f"{source.describe_line(line)} of {source.path.name}"
    return None


def _variable(path: str) -> tuple[str, str]:
    """The function and the name in "update().batch[0]"."""
    function, _, rest = path.rpartition("().")
    return function, rest.replace("[", ".").partition(".")[0]


def _assignments(node: ast.AST, variables: set[tuple[str, str]], function: str = "") -> list[int]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and (function, node.id) in variables:
        return [node.lineno]
    inner = node.name if isinstance(node, ast.FunctionDef) else function
    return [line for child in ast.iter_child_nodes(node) for line in _assignments(child, variables, inner)]
