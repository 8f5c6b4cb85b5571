"""Keeps files parsed between keystrokes, and notices when they change on disk."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from inplacefix.sources.limits import MAX_CODE_BYTES
from inplacefix.sources.source_file import SourceFile

Stamp = tuple[int, int, int] | None

_MOST_PARSED = 400
_MOST_SCANNED = 20_000
_IMPORT = re.compile(rb'^[ \t]*"?(?:from[ \t]+[\w.]+[ \t]+)?import[ \t]+(?:\([^()]*\)|[^\n#]*)', re.MULTILINE)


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
    names = {
        file: _imported_names(buffers[file].encode(errors="replace")) if file in buffers else _scan(file, stamp(file))
        for file in sorted(files, key=lambda file: -sum(map(operator.eq, file.parts, path.parts)))
        if file != path
    }
    pending = [path]
    for imported in pending:
        name = os.fsencode(imported.parent.name if imported.stem == "__init__" else imported.stem)
        for file in [file for file in names if name in names[file]]:
            del names[file]
            pending.append(file)
            yield file


@lru_cache(maxsize=_MOST_SCANNED)
def _scan(path: Path, version: Stamp) -> frozenset[bytes]:
    try:
        with path.open("rb") as stream:
            return _imported_names(stream.read(MAX_CODE_BYTES))
    except OSError:
        return frozenset()


def _imported_names(code: bytes) -> frozenset[bytes]:
    return frozenset(re.findall(rb"[\w\x80-\xff]+", b" ".join(_IMPORT.findall(code))))
