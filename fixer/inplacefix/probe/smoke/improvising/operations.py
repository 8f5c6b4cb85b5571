"""What the rewritten code calls in place of each of its operations. One that fails gives a made-up value."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
from typing import Any, Callable, Iterator, Sequence

from ... import errors
from ..loading.stand_ins import StandIn
from ..loading.surroundings import Interruption
from .rewriting import Site
from .values import FEW, MadeUp

FAILURES = (Exception, SystemExit)
MOST_PASSES = 12
_MOST_ITEMS = 200


class GraphError(Interruption):
    """Carries an error about the graph past every handler."""


class _Key:
    def __getitem__(self, key: Any) -> Any:
        return key


class Improviser:
    """A subclass says what may be called, and what is tried before a result is made up."""

    key = _Key()

    def __init__(self) -> None:
        self.passes = 0  # through the loops around the fault

    def _call(self, site: Site, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _apply(self, site: Site, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _instead(self, name: str, operands: Sequence[object]) -> MadeUp:
        """The result of an operation that cannot be carried out."""
        raise NotImplementedError

    def _lacking(self, site: Site, owner: Any, name: str) -> MadeUp:
        raise NotImplementedError

    def failed(self, operands: object = ()) -> MadeUp:
        """Inside a handler. The error that this tool is about is never passed over."""
        error = sys.exc_info()[1]
        if errors.harm_in(str(error)) or "through the graph a second time" in str(error):
            raise GraphError from error
        return MadeUp()

    def call(*given: Any, **kwargs: Any) -> Any:
        self, site, callee, *args = given  # a keyword may have any name
        return self._call(site, callee, args, kwargs)

    def operate(self, site: Site, name: str, *operands: Any) -> Any:
        subject, other = operands[0], operands[-1]
        if isinstance(subject, MadeUp) and isinstance(other, str) and name == "getitem":
            return subject.item_(other)
        if isinstance(subject, MadeUp) and isinstance(other, str) and name in ("eq", "ne"):
            # A setting is the first text that it is compared with, so that its branches agree.
            subject.text_ = other if subject.text_ is None else subject.text_
            return getattr(operator, name)(subject.text_, other)
        return self._apply(site, name, getattr(operator, name), operands)

    def store(self, site: Site, value: Any, holder: Any, key: Any) -> None:
        if isinstance(holder, MadeUp) and isinstance(key, str):
            holder.items_[key] = value
        else:
            self._apply(site, "setitem", operator.setitem, [holder, key, value])

    def attribute(self, site: Site, owner: Any, name: str) -> Any:
        try:
            value = getattr(owner, name)
        except FAILURES:
            self.failed()
            return self._lacking(site, owner, name)
        if isinstance(owner, MadeUp) and owner.graph_ is None:
            vars(owner).setdefault(name, value)
        return self._lacking(site, owner, name) if isinstance(value, StandIn) else value

    def test(self, value: Any, otherwise: bool) -> bool:
        with contextlib.suppress(Exception):
            return otherwise if isinstance(value, MadeUp) else bool(value)
        return otherwise

    def unpack(self, value: Any, pattern: Any) -> Any:
        """`pattern` has the nesting of the targets, with None for each name and "*" for a starred one."""
        if pattern in (None, "*"):
            return value
        parts: list[Any] = []
        with contextlib.suppress(Exception):
            parts = list(itertools.islice(value, _MOST_ITEMS if "*" in pattern else len(pattern) + 1))
        if "*" in pattern and len(parts) + 1 >= len(pattern):
            return parts
        if len(parts) != len(pattern):
            parts = [self._instead("", [value]) for _ in pattern]
        return [self.unpack(*pair) for pair in zip(parts, pattern)]

    def each(self, items: Any, pattern: Any, holds_fault: bool) -> Iterator[Any]:
        """A long count is cut short. A loop around the fault makes two passes at least."""
        try:
            source = iter(items)
        except FAILURES:
            source = iter(self.failed([items]))
        is_short = isinstance(items, (list, tuple, range)) and len(items) <= MOST_PASSES and not holds_fault
        number = -1
        for number, item in enumerate(self._until_failure(source)):
            counts = isinstance(item, (int, MadeUp)) and not is_short
            if number >= (FEW if counts else _MOST_ITEMS) or (holds_fault and self._has_had_enough(number)):
                return
            yield self.unpack(item, pattern)
        for extra in range(number + 1, 2) if holds_fault and (number < 0 or isinstance(items, range)) else ():
            self.passes += 1
            yield self.unpack(extra if isinstance(items, range) else MadeUp(), pattern)

    def _has_had_enough(self, number: int) -> bool:
        self.passes += 1
        return number >= 2 and self.passes > MOST_PASSES

    def _until_failure(self, source: Iterator[Any]) -> Iterator[Any]:
        try:
            for item in source:  # noqa: UP028 - `yield from` would close a generator that the program still has
                yield item
        except FAILURES:
            self.failed()
