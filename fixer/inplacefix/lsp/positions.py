"""Indices in a text as the protocol's positions, in the encoding that the editor chose.

pygls has a codec of its own, but it also ends lines at form feeds and U+2028, where editors and Python do not.
"""

from __future__ import annotations

import io
from bisect import bisect_right

from lsprotocol.types import Position, PositionEncodingKind, Range

from inplacefix.sources.decoding import line_starts

_CODE_UNITS: dict[str, tuple[str, int]] = {
    PositionEncodingKind.Utf8.value: ("utf-8", 1),
    PositionEncodingKind.Utf16.value: ("utf-16-le", 2),
    PositionEncodingKind.Utf32.value: ("utf-32-le", 4),
}


class Lines:
    def __init__(self, text: str, encoding: str) -> None:
        self._text, self._starts = text, line_starts(text)
        self._codec, self._unit_bytes = _CODE_UNITS[encoding]

    def position(self, index: int) -> Position:
        line = bisect_right(self._starts, index) - 1
        return Position(line, self._units(self._text[self._starts[line] : index]))

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))

    def index(self, position: Position) -> int:
        """A position past the end of its line, or of the text, stands for that end."""
        if position.line >= len(self._starts):
            return len(self._text)
        index, left = self._starts[position.line], position.character
        while left > 0 and index < len(self._text) and self._text[index] not in "\r\n":
            left -= self._units(self._text[index])
            index += 1
        return index

    def _units(self, text: str) -> int:
        return len(text.encode(self._codec, "surrogatepass")) // self._unit_bytes


def split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def moved(start: int, end: int, before: str, after: str) -> tuple[int, int] | None:
    """Where a range of `before` lies in `after`; None if it may have been edited."""
    if after.startswith(before[:end]):
        return start, end
    growth = len(after) - len(before)
    return (start + growth, end + growth) if after.endswith(before[start:]) else None
