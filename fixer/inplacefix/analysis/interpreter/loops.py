"""Which rounds of a loop run. A costly loop over like items is abridged to its first, second and last round."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from inplacefix.analysis.interpreter.core import Frame, Value

MAX_ROUNDS = 64
CHEAP_LOOP = 24  # units of work up to which a loop runs in full


def rounds(frame: Frame, items: Sequence[Value], kept: Collection[int] = ()) -> Iterator[Value]:
    """The rounds at the positions in `kept` run in any case."""
    state = frame.state
    if not state.abridges:
        yield from items
        return
    start, last = state.work, len(items) - 1
    seen: dict[object, int] = {}
    for position, item in enumerate(items[:MAX_ROUNDS]):
        if position == last:
            break
        if position > 1 and state.exhausted:
            return
        kind = _kind(item)
        seen[kind] = repeats = seen.get(kind, 0) + 1
        # A written-out list of plain layers is kept whole, because code picks from it by position.
        if (
            repeats <= 2
            or position in kept
            or state.work - start
            <= CHEAP_LOOP + (position if type(item) in (str, int) and type(items) is not range else 0)
        ):
            yield item
    yield from (items[position] for position in sorted(kept) if position >= MAX_ROUNDS)
    if last >= 0:
        yield items[last]


def _kind(item: Value, depth: int = 2) -> object:
    """What makes two rounds differ in more than their numbers."""
    if isinstance(item, (tuple, list)) and depth:
        return tuple([_kind(part, depth - 1) for part in item])
    if type(item) is str:
        return item.rstrip("0123456789")
    if isinstance(item, dict):
        return tuple([value for value in item.values() if type(value) in (str, bool)])
    return item if getattr(item, "shared", False) else getattr(item, "cls", type(item))
