"""Unified diffs that `git apply` and `patch -p1` turn into exactly the edited bytes."""

from __future__ import annotations

import io
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from inplacefix.sources.source_file import SourceFile
from inplacefix.sources.workspace import Workspace

_CONTEXT = 3


class _Change(NamedTuple):
    """Line indices."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def unified_patch(workspace: Workspace, base: Path | None = None) -> bytes:
    """Every change in the workspace, with paths relative to `base` (by default, `patch_base`)."""
    base = base or patch_base(workspace)
    return b"".join(_file_patch(source, base) for _, source in sorted(workspace.changed.items()))


def patch_base(workspace: Workspace) -> Path:
    """The working directory if it holds every changed file, because neither tool accepts `..` in a path."""
    files = [Path(os.path.realpath(path)) for path in workspace.changed]
    for base in (Path.cwd(), workspace.root):
        if all(base in file.parents for file in files):
            return base
    return Path(os.path.commonpath([workspace.root, *files]))


def _file_patch(source: SourceFile, base: Path) -> bytes:
    # Both tools end lines at LF alone. A `diff --git` header would make git skip the file in a subdirectory.
    old, new = io.BytesIO(source.original.data).readlines(), io.BytesIO(source.data).readlines()
    name = os.fsencode(Path(os.path.realpath(source.path)).relative_to(base).as_posix())
    header = b"--- %s\n+++ %s\n" % (_quoted(b"a/" + name), _quoted(b"b/" + name))
    return header + b"".join(_hunk(group, old, new) for group in _groups(_changes(source, old, new)))


def _quoted(name: bytes) -> bytes:
    special = {byte for byte in name if byte < 0x20 or byte in b'"\\\x7f'}
    if special or name.endswith(b" "):
        return b'"%s"' % b"".join(b"\\%03o" % byte if byte in special else bytes([byte]) for byte in name)
    return name + b"\t" if b" " in name else name


def _changes(source: SourceFile, old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[_Change]:
    """Compare only around the edits: on a whole file, difflib is quadratic and strays in repetitive code."""
    i = j = 0
    for old_start, new_start, count in [*_untouched_lines(source, old, new), (len(old), len(new), 0)]:
        for tag, a, b, c, d in SequenceMatcher(None, old[i:old_start], new[j:new_start]).get_opcodes():
            if tag != "equal":
                yield _Change(i + a, i + b, j + c, j + d)
        i, j = old_start + count, new_start + count


def _untouched_lines(source: SourceFile, old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[tuple[int, int, int]]:
    old_starts, new_starts = (list(accumulate(map(len, lines), initial=0)) for lines in (old, new))
    for run in source.kept:
        # An edit may have added to the run's first or last line, so those two are compared.
        first, last = bisect_right(old_starts, run.old), bisect_left(old_starts, run.old + run.length) - 1
        if first < last:
            yield first, bisect_left(new_starts, old_starts[first] - run.old + run.new), last - first


def _groups(changes: Iterator[_Change]) -> list[list[_Change]]:
    groups: list[list[_Change]] = []
    for change in changes:
        if not groups or change.old_start - groups[-1][-1].old_end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(change)
    return groups


def _hunk(group: list[_Change], old: Sequence[bytes], new: Sequence[bytes]) -> bytes:
    start, end = max(group[0].old_start - _CONTEXT, 0), min(group[-1].old_end + _CONTEXT, len(old))
    new_start, new_end = start + group[0].new_start - group[0].old_start, end + group[-1].new_end - group[-1].old_end
    lines, position = [], start
    for change in group:
        lines += _marked(b" ", old[position : change.old_start])
        lines += _marked(b"-", old[change.old_start : change.old_end])
        lines += _marked(b"+", new[change.new_start : change.new_end])
        position = change.old_end
    lines += _marked(b" ", old[position:end])
    return b"@@ -%s +%s @@\n" % (_extent(start, end), _extent(new_start, new_end)) + b"".join(lines)


def _extent(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: Sequence[bytes]) -> list[bytes]:
    return [mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n") for line in lines]
