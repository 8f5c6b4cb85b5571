"""Source lines with their spans underlined, and the lines that a repair changes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from inplacefix.findings import Repair, Span
from inplacefix.report.escaping import printable
from inplacefix.report.locations import locate, offsets, relative, source_of
from inplacefix.report.styles import columns, styled
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace

_GUTTER = 6
_LONGEST_LINE = 160
_MOST_LINES = 4
_SIGN_STYLES = {"+": "green", "-": "red", " ": ""}


class Mark(NamedTuple):
    span: Span
    label: str
    is_write: bool = False


def excerpts(marks: Sequence[Mark], workspace: Workspace, width: int | None) -> Iterator[str]:
    """The marked lines in source order. The writing file comes last, and needs no heading if it is the only one."""
    home = next(mark.span.path for mark in marks if mark.is_write)
    room = max(width - _GUTTER - 3, 30) if width else _LONGEST_LINE
    ordered = sorted(marks, key=lambda mark: (mark.span.path == home, mark.span.path, mark.span.line, mark.is_write))
    parts = [list(part) for _, part in groupby(ordered, key=lambda mark: _heading(mark.span, workspace))]
    for part in parts:
        if len(parts) > 1:
            yield _heading_line(_heading(part[0].span, workspace))
        yield from _part(part, workspace, room)


def changed_lines(repair: Repair, workspace: Workspace, home: Path) -> Iterator[str]:
    try:
        changed = workspace.with_edits(repair.edits).changed
    except UnreadableSource:
        return
    for path, edited in changed.items():
        source = workspace.source(path)
        lines = [
            source.line_at(offset) for edit in repair.edits if edit.path == path for offset in (edit.start, edit.end)
        ]
        heading = relative(home)
        rows = list(_differences(source, edited, min(lines), max(lines)))
        texts = [text for _, version, line in rows if (text := version.line_as_written(line)).strip()]
        indent = min(map(_indent, texts), default=0)
        for sign, version, line in rows:
            name = _name(path, version.place(line).cell)
            if name != heading:
                heading = name
                yield _heading_line(heading)
            code = _shown(version.line_as_written(line))[indent:]
            yield _gutter(version.place(line).line, "") + styled(f"{sign} {code}", _SIGN_STYLES[sign])


def _differences(old: SourceFile, new: SourceFile, first: int, last: int) -> Iterator[tuple[str, SourceFile, int]]:
    growth = len(new.line_starts) - len(old.line_starts)
    before = [old.line_text(line) for line in range(first, last + 1)]
    after = [new.line_text(line) for line in range(first, last + growth + 1)]
    for tag, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            yield from (("-", old, first + index) for index in range(a, b))
            yield from (("+", new, first + index) for index in range(c, d))
        if tag == "insert" and a < len(before):
            yield " ", new, first + d


def _part(marks: Sequence[Mark], workspace: Workspace, room: int) -> Iterator[str]:
    source = source_of(marks[0].span, workspace)
    shown = [mark for mark in marks if source_of(mark.span, workspace)]
    for mark in marks:
        if mark not in shown:
            yield _gutter(mark.span.line) + styled(f"(source not available) {printable(mark.label)}", "dim")
    if source is None:
        return
    indent = min(_indent(source.line_text(mark.span.line)) for mark in shown)
    marked, previous = {mark.span.line for mark in shown}, None
    for line, group in groupby(shown, key=lambda mark: mark.span.line):
        if previous is not None and line > previous + 1:
            yield styled(":".rjust(_GUTTER + 2), "dim")
        on_line = list(group)
        yield from _marked_line(source, on_line, indent, room)
        previous = min(max(line, *(mark.span.end_line for mark in on_line)), line + _MOST_LINES - 1)
        for more in range(line + 1, previous + 1):
            if more in marked:
                break
            code = _shown(source.line_as_written(more))
            yield _gutter(source.place(more).line) + _clip(code[min(indent, _indent(code)) :], room)


def _marked_line(source: SourceFile, marks: Sequence[Mark], indent: int, room: int) -> Iterator[str]:
    line = marks[0].span.line
    raw, line_start = source.line_as_written(line), source.offset(line, 0)
    code = _shown(raw)
    ranges = [[len(_shown(raw[: offset - line_start])) for offset in offsets(mark.span, source)] for mark in marks]
    first = min(start for start, _ in ranges)
    cut = indent
    if len(code) - indent > room and first - indent > room // 2:
        cut = first - room // 4
        code = code[:cut] + "..." + code[cut + 3 :]
    code = _clip(code[cut:], room)
    yield _gutter(source.place(line).line) + code
    for mark, (start, end) in zip(marks, ranges, strict=True):
        margin, length = columns(code[: start - cut]), max(columns(code[start - cut : end - cut]), 1)
        underline, style = ("^" * length, "bold red") if mark.is_write else ("-" * length, "cyan")
        label = printable(mark.label)
        if margin + length + 1 + len(label) <= room:
            yield _gutter("") + " " * margin + styled(f"{underline} {label}", style)
        else:
            yield _gutter("") + " " * margin + styled(underline, style)
            yield _gutter("") + " " * min(margin, room - len(label)) + styled(label, style)


def _heading(span: Span, workspace: Workspace) -> str:
    return _name(span.path, locate(span, workspace).cell)


def _name(path: Path, cell: int | None) -> str:
    return f"{relative(path)}, cell {cell}" if cell else relative(path)


def _heading_line(name: str) -> str:
    return styled("--> ".rjust(_GUTTER + 3), "dim") + printable(name)


def _gutter(number: int | str, bar: str = "| ") -> str:
    return styled(f"{number:>{_GUTTER}} {bar}", "dim")


def _shown(code: str) -> str:
    return printable(code).expandtabs(4)


def _indent(code: str) -> int:
    shown = _shown(code)
    return len(shown) - len(shown.lstrip(" "))


def _clip(code: str, room: int) -> str:
    if columns(code) <= room:
        return code
    return code[: bisect_right(range(1, room), room - 3, key=lambda size: columns(code[:size]))] + "..."
