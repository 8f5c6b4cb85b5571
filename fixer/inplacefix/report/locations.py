"""Spans as people count them: relative paths, lines within cells, columns in characters from 1."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from inplacefix.findings import Span, TextEdit
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace


@dataclass(frozen=True)
class Location:
    path: str
    line: int
    column: int
    end_line: int
    end_column: int  # just past the last character
    cell: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:cell {self.cell}:{self.line}" if self.cell else f"{self.path}:{self.line}"


def relative(path: Path, start: Path | None = None) -> str:
    if not path.is_absolute():  # "<string>", or a cell of a live notebook
        return str(path)
    try:
        return Path(os.path.relpath(path, start or os.curdir)).as_posix()
    except ValueError:  # another drive
        return path.as_posix()


def checkout() -> Path:
    """Where paths start for GitHub: at the top of the checkout, whichever folder a step runs in."""
    return Path(os.path.realpath(os.environ.get("GITHUB_WORKSPACE", ".")))


def source_of(span: Span, workspace: Workspace) -> SourceFile | None:
    """None where the span's line cannot be shown: a trace may name generated or deleted code."""
    try:
        source = workspace.source(span.path)
    except UnreadableSource:
        return None
    return source if 1 <= span.line <= len(source.line_starts) else None


def offsets(span: Span, source: SourceFile) -> tuple[int, int]:
    """The span's range in the text; all the code on its line where only the line is known."""
    line, line_start = source.line_text(span.line), source.offset(span.line, 0)
    start = source.offset(span.line, span.column) if span.column >= 0 else line_start + len(line) - len(line.lstrip())
    has_end = span.end_line >= span.line and span.end_column >= 0
    end = source.offset(span.end_line, span.end_column) if has_end else line_start + len(line.rstrip())
    return start, max(start, end)


def locate(span: Span, workspace: Workspace) -> Location:
    source = source_of(span, workspace)
    if source is None:
        return Location(relative(span.path), span.line, 1, span.line, 1)
    start, end = offsets(span, source)
    first, last = source.line_at(start), source.line_at(end)
    place = source.place(first)
    column, end_column = start - source.offset(first, 0) + 1, end - source.offset(last, 0) + 1
    return Location(relative(span.path), place.line, column, place.line + last - first, end_column, place.cell)


def locate_edit(edit: TextEdit, workspace: Workspace) -> Location:
    source = workspace.source(edit.path)
    return locate(Span(edit.path, *source.position(edit.start), *source.position(edit.end)), workspace)


def locate_on_disk(span: Span, workspace: Workspace) -> Location:
    """For readers that know nothing of cells: in a notebook, the line of its JSON."""
    source = source_of(span, workspace)
    if source is None or source.notebook is None or not source.notebook.cells:
        return locate(span, workspace)
    try:
        line = source.line_on_disk(span.line)
    except UnreadableSource:  # saved again in the meantime
        line = 1
    return Location(relative(span.path), line, 1, line, 1, source.place(span.line).cell)
