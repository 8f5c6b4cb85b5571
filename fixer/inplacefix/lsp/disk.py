"""Keeps files parsed between keystrokes, and notices when they change on disk."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path

from inplacefix.sources.source_file import SourceFile

Stamp = tuple[int, int, int] | None

_MOST_PARSED = 400


def stamp(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@lru_cache(maxsize=_MOST_PARSED)
def source_at(path: Path, version: Stamp) -> SourceFile:
    return SourceFile.read(path)
