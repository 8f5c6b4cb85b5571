"""Finds the changes that hold together in few questions, where most of them do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

_Change = TypeVar("_Change")


def holding(
    pending: Sequence[_Change],
    hold: Callable[[Sequence[_Change], Sequence[_Change]], bool],
    taken: Sequence[_Change] = (),
) -> list[_Change]:
    """All of them if they `hold` beside those that are taken, and otherwise what holds of each half."""
    if not pending or hold(pending, taken):
        return list(pending)
    if len(pending) == 1:
        return []
    first = holding(pending[: len(pending) // 2], hold, taken)
    return first + holding(pending[len(pending) // 2 :], hold, [*taken, *first])
