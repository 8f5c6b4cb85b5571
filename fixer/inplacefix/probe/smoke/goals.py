"""What a search is after, as a rating of each attempt that runs: 1 is enough, and 0 is of no use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Sequence

from .. import errors
from ..observing import can_trace
from .guessing.attempts import Attempt, Rehearsal
from .guessing.corrections import without_input_gradients

Lines = Sequence[Any]  # a path, a first line and a last

_SHARE_OF_SAVES = 0.3
_WITH_STRANGERS = 0.95


@dataclass
class Reproduce:
    """Meet the given conflicts, with all their saves, and no conflict that the project is not known to have."""

    rehearsal: Rehearsal
    targets: list[dict[str, Any]]  # each with its "write", its "saves" and its "harm"
    known: list[Lines]

    def __call__(self, attempt: Attempt) -> tuple[Attempt, float]:
        if not can_trace():
            return attempt, attempt.raises_in_place
        # The tracer is needed where the error is silent, or waits for a second step.
        could_be_late = any(each["harm"] == errors.SILENT or each["crosses_steps"] for each in self.targets)
        if not (attempt.raises_in_place or could_be_late):
            return attempt, 0
        attempt = self.rehearsal.traced(attempt.plan, 2)
        if not attempt.runs:
            return attempt, 0
        if attempt.calls_needed > attempt.plan.calls:
            repeated = self.rehearsal.traced(replace(attempt.plan, calls=attempt.calls_needed), 2)
            attempt = repeated if repeated.runs else attempt
        found = attempt.conflicts
        merit = sum(_share(target, found) for target in self.targets) / len(self.targets)
        writes = [*self.known, *(each["write"] for each in self.targets)]
        has_strangers = not all(any(_is_at(each["write"], lines) for lines in writes) for each in found)
        return attempt, merit * (_WITH_STRANGERS if has_strangers else 1)


@dataclass
class Discover:
    """Any run will do. Its conflicts count only if the model's own weights cause them, with inputs that are data."""

    rehearsal: Rehearsal

    def __call__(self, attempt: Attempt) -> tuple[Attempt, float]:
        if not (attempt.raises_in_place and can_trace()):
            return attempt, 1
        on_data = self.rehearsal.traced(without_input_gradients(attempt.plan, list(attempt.plan.inputs)), 1)
        return on_data if on_data.runs else attempt, 1


def _share(target: dict[str, Any], found: list[dict[str, Any]]) -> float:
    met = [each for each in found if _is_at(each["write"], target["write"]) and _is_alike(each["harm"], target["harm"])]
    saves = [each["save"] for each in met if each["save"]]
    missed = [lines for lines in target["saves"] if not any(_is_at(save, lines) for save in saves)]
    return bool(met) * (1 - _SHARE_OF_SAVES * len(missed) / max(len(target["saves"]), 1))


def _is_alike(harm: str, other: str) -> bool:
    """A write to a leaf is another fault than the one reported, and so is a write to anything else."""
    return (harm == errors.LEAF) == (other == errors.LEAF)


def _is_at(site: dict[str, Any], lines: Lines) -> bool:
    path, first, last = lines
    return any(each["path"] == path and first <= each["line"] <= last for each in places_of(site))


def places_of(site: dict[str, Any]) -> list[dict[str, Any]]:
    """Innermost first. A layer in a bare `Sequential` runs in none of the user's frames, and only its flag names it."""
    return [*site["frames"], *filter(None, [site.get("flag")])]
