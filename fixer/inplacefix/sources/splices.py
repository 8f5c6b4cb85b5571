"""Replacing ranges of text or bytes, and remembering which ranges were left alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import AnyStr, Generic, NamedTuple

from inplacefix.sources.limits import UneditableSource


class Splice(NamedTuple, Generic[AnyStr]):
    start: int
    end: int
    new: AnyStr


class Kept(NamedTuple):
    """A run of bytes that editing moved from `old` to `new`, but did not change."""

    old: int
    new: int
    length: int


def spliced(original: AnyStr, splices: Iterable[Splice[AnyStr]]) -> AnyStr:
    parts: list[AnyStr] = []
    position = 0
    for start, end, new in splices:
        parts += [original[position:start], new]
        position = end
    parts.append(original[position:])
    return original[:0].join(parts)


def minimal(text: str, splices: Iterable[Splice[str]]) -> list[Splice[str]]:
    """Order the splices, drop repeats, and shrink each to the characters that really change."""
    result, position = [], 0
    for start, end, new in sorted(set(splices)):
        if not position <= start <= end <= len(text):
            raise UneditableSource("two edits overlap, or one lies outside the file")
        position = end
        old = text[start:end]
        if old != new:
            tail = _shared_start(old[::-1], new[::-1])
            head = _shared_start(old[: len(old) - tail], new[: len(new) - tail])
            result.append(Splice(start + head, end - tail, new[head : len(new) - tail]))
    return result


def _shared_start(a: str, b: str) -> int:
    return next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def kept_runs(size: int, splices: Iterable[Splice[bytes]]) -> list[Kept]:
    runs, old, new = [], 0, 0
    for splice in splices:
        runs.append(Kept(old, new, splice.start - old))
        new += splice.start - old + len(splice.new)
        old = splice.end
    return [*runs, Kept(old, new, size - old)]


def kept_by_both(first: Sequence[Kept], second: Sequence[Kept]) -> Iterator[Kept]:
    """The runs that survive two rounds of editing."""
    i = j = 0
    while i < len(first) and j < len(second):
        a, b = first[i], second[j]
        start, end = max(a.new, b.old), min(a.new + a.length, b.old + b.length)
        if start < end:
            yield Kept(a.old + start - a.new, b.new + start - b.old, end - start)
        if a.new + a.length == end:
            i += 1
        else:
            j += 1
