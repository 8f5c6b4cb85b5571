"""Reads a log of any size and encoding, and keeps only the text around the errors."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from inplacefix.errors import UsageError

BLOCK_BYTES = 1 << 19
MAX_EXCERPTS = 4

# Several for each error, because a line break can fall inside any one of them.
_MARKERS = (
    "variables needed",
    "gradient comput",
    "is at version",
    "expected version",
    "leaf Variable",
    "leaf variable",
    "in-place operation",
    "graph interior",
    "is a view and",
    "modified inplace",
    "was created in",
    "inference tensor",
    "InferenceMode",
    "a second time",
)
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF89a", b"%PDF")


def read_excerpts(stream: BinaryIO, name: str) -> list[str]:
    """The stretches of the log that may hold an error, latest first. A log without any gives its end."""
    excerpts: deque[str] = deque(maxlen=MAX_EXCERPTS)
    before = current = last = ""
    try:
        for after in chain(_decoded_blocks(stream, name), [""]):
            if any(marker in current for marker in _MARKERS):
                excerpts.append(before + current + after)
            last = before + current
            before, current = current, after
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{name}: cannot be read: {error}") from error
    return list(reversed(excerpts)) or [last]


def _decoded_blocks(stream: BinaryIO, name: str) -> Iterator[str]:
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    read = gzip.GzipFile(fileobj=buffered).read if buffered.peek(2)[:2] == b"\x1f\x8b" else buffered.read
    block = read(BLOCK_BYTES)
    if block.startswith(_IMAGE_SIGNATURES):
        raise UsageError(f"{name}: this is a picture or a PDF. Copy the error as text")
    encoding = "utf-8" if block.startswith(b"\0\0") else json.detect_encoding(block)  # a rotated log starts with NULs
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    while block:
        # `>>` in PowerShell appends UTF-16 to a UTF-8 log; without its NULs that part reads as ASCII.
        yield decoder.decode(block).replace("\0", "")
        block = read(BLOCK_BYTES)
