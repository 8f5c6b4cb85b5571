"""Maps the frames of another machine, and of another version of the code, onto the project."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inplacefix.findings import Span
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.clues import PastedFrame
from inplacefix.tracebacks.frames import in_library

Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef
_SHORTEST_TELLING_CODE = 8


@dataclass(frozen=True)
class MappedStatement:
    """A statement of the project that a frame may stand for."""

    path: Path
    line: int
    statement: ast.stmt
    scope: Scope

    def holds(self, span: Span | None) -> bool:
        return span is not None and span.path == self.path and span.line in own_lines(self.statement)


@dataclass(frozen=True)
class MappedFrame:
    frame: PastedFrame
    places: tuple[MappedStatement, ...]  # likeliest first; none for a file that the project lacks

    def holds(self, span: Span | None) -> bool:
        return any(place.holds(span) for place in self.places)


def map_frames(frames: Iterable[PastedFrame], workspace: Workspace) -> tuple[MappedFrame, ...]:
    """The user's frames, with their places. A library's frames are kept only where the library is the project."""
    by_name = defaultdict(list)
    for path in workspace.project_files:
        by_name[_key(path.name).lower()].append(path)
    frames = list(frames)
    known: dict[PastedFrame, tuple[MappedStatement, ...]] = {}
    for frame in dict.fromkeys(frames):
        if frame.path is None:
            known[frame] = _places_of_cell(frame, workspace)
        else:
            namesakes = by_name.get(_key(frame.path.rpartition("/")[2]).lower(), [])
            known[frame] = _places_of_file(frame, frame.path, namesakes, workspace)
    return tuple(MappedFrame(frame, known[frame]) for frame in frames if known[frame] or not in_library(frame))


def own_lines(statement: ast.stmt) -> range:
    """A statement's lines without those of its body. Python releases differ in which of them a frame names."""
    body = [statement.cases[0].pattern] if isinstance(statement, ast.Match) else getattr(statement, "body", None)
    last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or statement.lineno
    return range(statement.lineno, last + 1)


def _places_of_file(
    frame: PastedFrame, path: str, namesakes: Sequence[Path], workspace: Workspace
) -> tuple[MappedStatement, ...]:
    needed = len(re.split(r"(?:site|dist)-packages/", path)[-1].split("/")) if in_library(frame) else 1
    ranked: dict[tuple[bool, int, bool], list[MappedStatement]] = defaultdict(list)
    for source in workspace.readable(file for file in namesakes if _shared_parts(path, file) >= needed):
        shared = _shared_parts(path, source.path)
        by_code = _places_by_code(frame, source)
        if places := by_code or _places_by_number(frame, source, same_folder=shared > 1):
            ranked[bool(by_code), shared, places[0].line == frame.line] += places
    return tuple(ranked[max(ranked)]) if ranked else ()


def _places_of_cell(frame: PastedFrame, workspace: Workspace) -> tuple[MappedStatement, ...]:
    """A cell has no file name. It may be in any notebook, or in a script that was pasted into one."""
    for suffix in (".ipynb", ".py"):
        files = (path for path in workspace.project_files if path.suffix == suffix)
        if places := [place for source in workspace.readable(files) for place in _places_by_code(frame, source)]:
            return tuple(places)
    return ()


def _shared_parts(path: str, file: Path) -> int:
    pairs = zip(reversed(path.split("/")), reversed(file.parts), strict=False)
    same = [_key(theirs).lower() == _key(ours).lower() for theirs, ours in pairs]
    return [*same, False].index(False)


def _places_by_code(frame: PastedFrame, source: SourceFile) -> list[MappedStatement]:
    """The lines that read like the frame's code: the one with its number, or else all, the nearest first."""
    code = _key(frame.code or "")
    if not code or code[:_SHORTEST_TELLING_CODE] not in _key(source.text):
        return []
    keys = {line: _key(source.line_text(line)) for line in range(1, len(source.line_starts) + 1)}
    lines = [line for line, key in keys.items() if key == code]
    lines = lines or [line for line, key in keys.items() if _begins_alike(key, code)]
    places = [place for line in lines if (place := _place_at(source, line))]
    places = [place for place in places if _in_function(place, frame)] or places
    exact = [place for place in places if source.place(place.line).line == frame.line]
    return exact or sorted(places, key=lambda place: abs(source.place(place.line).line - (frame.line or 0)))


def _places_by_number(frame: PastedFrame, source: SourceFile, same_folder: bool) -> list[MappedStatement]:
    """Where the code is missing or has been edited, the number counts if something else confirms the file."""
    place = _place_at(source, frame.line) if frame.line else None
    if place is None or not _in_function(place, frame):
        return []
    return [place] if frame.code is None or (same_folder and frame.function) else []


def _begins_alike(first: str, second: str) -> bool:
    """Either may be longer: a paste is cut short or runs on, and a comment comes or goes."""
    shorter, longer = sorted((first, second), key=len)
    return len(shorter) >= _SHORTEST_TELLING_CODE and longer.startswith(shorter)


def _in_function(place: MappedStatement, frame: PastedFrame) -> bool:
    if frame.function is None or (frame.function.startswith("<") and frame.function != "<module>"):
        return True
    return _key(getattr(place.scope, "name", "<module>")) == _key(frame.function)


def _place_at(source: SourceFile, line: int) -> MappedStatement | None:
    try:
        scope: Scope = source.tree
    except UnreadableSource:
        return None
    pending: list[ast.AST] = [scope]
    while pending:
        for child in ast.iter_child_nodes(pending.pop()):
            if isinstance(child, ast.ExceptHandler | ast.match_case):
                pending.append(child)
            elif isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or line):
                if line in own_lines(child):
                    return MappedStatement(source.path, line, child, scope)
                scope = child if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef) else scope
                pending = [child]
    return None


def _key(text: str) -> str:
    """The text without what Markdown and wrapping change."""
    return re.sub(r"[\s*_`\\]+", "", text)
