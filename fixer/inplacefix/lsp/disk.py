"""Keeps files parsed between keystrokes, and notices when they change on disk."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from inplacefix.index import imports
from inplacefix.sources.source_file import SourceFile, UnreadableSource

Stamp = tuple[int, int, int] | None

_MOST_PARSED = 400
_MOST_SCANNED = 20_000


def stamp(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@lru_cache(maxsize=_MOST_PARSED)
def source_at(path: Path, version: Stamp) -> SourceFile:
    return SourceFile.read(path)


def importers(path: Path, files: Iterable[Path], buffers: dict[Path, str]) -> Iterator[Path]:
    """The files that seem to import this one, directly or through others, the nearest first."""
    nearest = sorted(files, key=lambda file: -sum(map(operator.eq, file.parts, path.parts)))
    names = {
        file: _imported_names(file, buffers[file]) if file in buffers else _scan(file, stamp(file)) for file in nearest
    }
    return imports.importers([path], names)


@lru_cache(maxsize=_MOST_SCANNED)
def _scan(path: Path, version: Stamp) -> frozenset[str]:
    return _imported_names(path, None)


def _imported_names(path: Path, buffer: str | None) -> frozenset[str]:
    try:
        source = SourceFile.read(path) if buffer is None else SourceFile.from_text(path, buffer)
    except UnreadableSource:
        return frozenset()
    return imports.imported_names(source.text)
