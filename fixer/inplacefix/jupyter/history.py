"""What has been run in a live IPython session, as a notebook in memory. A cell's number is its `In[n]`."""

from __future__ import annotations

import ast
import json
import linecache
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from inplacefix.probe.frames import UserCode
from inplacefix.probe.recording.cells import aligned
from inplacefix.probe.wire.events import CodePosition
from inplacefix.sources.magics import mask_magics
from inplacefix.sources.workspace import Workspace

_NAME = "inplacefix-session.ipynb"
_TRACED_CELL = "<ipython-input-{}-inplacefix>"
_CELL_IN_REPORT = re.compile(rf"(?:{re.escape(_NAME)}(?::|, )|(?<= in ))cell (\d+)")


def traced_cell_name(number: int) -> str:
    return _TRACED_CELL.format(number)


def in_session_terms(text: str) -> str:
    return _CELL_IN_REPORT.sub(r"In[\1]", text)


def session_workspace(shell: Any, positions: Iterable[CodePosition] = ()) -> Workspace:
    """With the project's modules that are imported. `positions` in cells are moved to their places in the notebook."""
    inputs: list[str] = shell.history_manager.input_hist_raw[1:]
    numbered = [(each, n) for each in positions if (n := _number(shell, each.filename)) and n <= len(inputs)]
    stale = _superseded(inputs) - {number for _, number in numbered}
    cells = [{"cell_type": "code", "source": "" if n in stale else text} for n, text in enumerate(inputs, 1)]
    here = Path.cwd().resolve()
    path, is_ours = here / _NAME, UserCode([str(here)])
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys))
    imported = [file for file in files if isinstance(file, str) and file.endswith(".py") and is_ours[file]]
    workspace = Workspace.discover([path, *imported], overlay={path: json.dumps({"cells": cells})})
    notebook = workspace.source(path).notebook
    by_number = {cell.number: cell for cell in notebook.cells} if notebook else {}
    for position, number in numbered:
        cell = by_number[number]
        _move(position, aligned(linecache.getlines(position.filename), cell.source.split("\n")), path, cell.first_line)
    return workspace


def _move(position: CodePosition, places: list[tuple[int, int]], path: Path, first_line: int) -> None:
    if position.path != str(path) and position.line <= len(places):
        index, shift = places[position.line - 1]
        position.path, position.line = str(path), first_line + index
        if position.extent:
            column, end_line, end_column = position.extent
            end, end_shift = places[min(end_line, len(places)) - 1]
            position.extent = (column + shift, first_line + end, end_column + end_shift)


def _number(shell: Any, filename: str) -> int | None:
    label = getattr(shell.compile, "format_code_name", lambda name: None)(filename)
    found = re.match(r"(?:In\[|<ipython-input-)(\d+)", label[1] if label else filename)
    return int(found[1]) if found else None


def _superseded(inputs: Sequence[str]) -> set[int]:
    """The cells that were run again, and those whose every function and class has been defined anew."""
    stale, later_texts, later_names = set(), set[str](), set[str]()
    for number, text in reversed(list(enumerate(inputs, 1))):
        try:
            body = ast.parse(mask_magics(text)).body
        except (SyntaxError, ValueError):
            body = []
        names = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        imports = any(isinstance(node, ast.Import | ast.ImportFrom) for node in body)
        if not imports and (text in later_texts or (names and names <= later_names)):
            stale.add(number)
        later_texts.add(text)
        later_names |= names
    return stale
