"""The values of a storage as digests, which two storages share only if they were computed alike."""

from __future__ import annotations

from typing import NamedTuple

from inplacefix.analysis.interpreter.core import Object, Value

DTypeName = str | int
"""torch's name for a dtype, or a number that stands for one that is not known."""


class ViewStep(NamedTuple):
    digest: int
    op: str
    region: tuple[Value, ...] | None  # an index, for telling that two views do not overlap


ViewPath = tuple[ViewStep, ...]


class Memory:
    """The values of one storage: what it began as, and the writes since."""

    def __init__(self, initial: int, source: tuple[Content, int] | None = None) -> None:
        self.dtype: DTypeName | None = None  # where the tensor's own does not tell
        self.is_contiguous = False  # for certain
        self.may_have_gaps = False  # it may turn out to be a part of a larger one
        self.closes_gaps = False  # it is a copy of such a part, and so has other strides
        self.may_be_no_tensor = False  # on another path, its variable holds a number or None
        self._originals: set[Memory] = set()  # those that it may turn out to be
        self._stand_ins: set[Memory] = set()  # those that may turn out to be this one
        self._initial = initial
        self._source = source  # for a copy: what was copied, and after how many of its writes
        self.writes: list[tuple[ViewPath, int]] = []
        self._read: dict[tuple[tuple[int, ...], int], int] = {}

    def may_be(self, other: Memory) -> None:
        """On another path, or with other strides or types, this is no storage of its own but that one."""
        if other is not self:
            self._originals.add(other)
            other._stand_ins.add(self)

    def aliases(self) -> list[Memory]:
        """All that may be the same storage, itself first."""
        return aliases_of([self]) if self._originals or self._stand_ins else [self]

    def write(self, path: ViewPath, value: int) -> None:
        self.writes.append((path, hash((value, "in other strides")) if self.closes_gaps else value))
        self.may_be_no_tensor = False
        self.disturb_aliases(value)

    def disturb_aliases(self, value: int) -> None:
        for alias in self.aliases()[1:]:
            alias.disturb(value)

    def disturb(self, value: int) -> None:
        self.writes.append(((), hash((self._compute((), len(self.writes)), value))))

    def read(self, path: ViewPath, count: int) -> int:
        memo = (tuple([step.digest for step in path]), count)
        if memo not in self._read:
            self._read[memo] = self._compute(path, count)
        return self._read[memo]

    def _compute(self, path: ViewPath, count: int) -> int:
        for position in reversed(range(count)):
            written, value = self.writes[position]
            shared = 0
            while shared < min(len(path), len(written)) and path[shared].digest == written[shared].digest:
                shared += 1
            if shared < min(len(path), len(written)) and _apart(path[shared].region, written[shared].region):
                continue
            if shared < len(written):
                value = hash((self.read(path[:shared], position), _follow(value, written[shared:])))
            return _follow(value, path[shared:])
        if self._source:
            (memory, prefix), before = self._source
            return memory.read(prefix + path, before)
        return _follow(self._initial, path)


Content = tuple[Memory, ViewPath]


def aliases_of(memories: list[Memory]) -> list[Memory]:
    """These, and then all that may be the same storage as one of them."""
    found, known = list(dict.fromkeys(memories)), set(memories)
    for links in ("_originals", "_stand_ins"):
        for memory in found:
            new = getattr(memory, links) - known
            found += new
            known |= new
    return found


def _follow(value: int, path: ViewPath) -> int:
    for step in path:
        value = hash((value, step.digest))
    return value


def _apart(first: tuple[Value, ...] | None, second: tuple[Value, ...] | None) -> bool:
    """Whether two indexes surely select different elements."""
    if first is None or second is None:
        return False
    if first[:1] == second[:1] == (...,) and len(first) == len(second):
        first, second = first[1:], second[1:]
    for one, other in zip(first, second, strict=False):
        if not all(type(part) in (int, slice) or isinstance(part, Object) for part in (one, other)) and (
            one != other or one is ...
        ):
            return False
        (start, stop), (other_start, other_stop) = _bounds(one), _bounds(other)
        if stop <= other_start or other_stop <= start:
            return True
    return False


def _bounds(part: Value) -> tuple[float, float]:
    start, stop = (part, part + 1) if type(part) is int else (getattr(part, "start", 0), getattr(part, "stop", None))
    if (type(start) is int and start < 0) or getattr(part, "step", None) is not None:
        return 0, float("inf")
    return start if type(start) is int else 0, stop if type(stop) is int and stop > 0 else float("inf")
