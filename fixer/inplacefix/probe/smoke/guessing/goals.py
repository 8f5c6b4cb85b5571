"""What a search is after, as a rating of each attempt that runs: 1 is enough, and 0 is of no use."""

from __future__ import annotations

from dataclasses import replace

from ... import errors
from ...observing import can_trace
from ...wire.events import CodePosition, TracedConflict
from ...wire.orders import FORWARD, LineRange, SearchGoal, SoughtConflict
from ..shapes import shapes_in
from .attempts import Attempt, Rehearsal
from .corrections import without_input_gradients
from .failures import Failure

_SHARE_OF_SAVES = 0.3
_WITH_STRANGERS = 0.95


def rate(attempt: Attempt, goal: SearchGoal, rehearsal: Rehearsal) -> tuple[Attempt, float]:
    """The attempt comes back traced where that was needed to rate it."""
    attempt, merit = _reproduce(attempt, goal, rehearsal) if goal.targets else (_discover(attempt, rehearsal), 1)
    if _unpacks_an_input(attempt) and all(each.harm != errors.SPLIT_VIEW for each in goal.targets):
        failure = Failure(TypeError("it wants a tuple to unpack"), None, rehearsal.scope.project)
        return replace(attempt, stage=FORWARD, failure=failure, conflicts=[]), 0
    return attempt, merit


def _unpacks_an_input(attempt: Attempt) -> bool:
    """A tensor passes for a tuple, until torch refuses a write to one of its rows."""
    rows = {shape.sizes[1:] for text in attempt.plan.inputs.values() for shape in shapes_in(text)}
    split = (each for each in attempt.conflicts if each.harm == errors.SPLIT_VIEW)
    return any(each.save and each.save.op == "unbind" and tuple(each.shape) in rows for each in split)


def _reproduce(attempt: Attempt, goal: SearchGoal, rehearsal: Rehearsal) -> tuple[Attempt, float]:
    """Meet the given conflicts, with all their saves, and no conflict that the project is not known to have."""
    if not can_trace():
        return attempt, attempt.raises_in_place
    # The tracer is needed where the error is silent, or waits for a second step.
    could_be_late = any(each.harm == errors.SILENT or each.crosses_steps for each in goal.targets)
    if not (attempt.raises_in_place or could_be_late):
        return attempt, 0
    attempt = rehearsal.traced(attempt.plan, 2)
    if not attempt.runs:
        return attempt, 0
    if attempt.calls_needed > attempt.plan.calls:
        repeated = rehearsal.traced(replace(attempt.plan, calls=attempt.calls_needed), 2)
        attempt = repeated if repeated.runs else attempt
    merit = sum(_share(target, attempt.conflicts) for target in goal.targets) / len(goal.targets)
    return attempt, merit * (_WITH_STRANGERS if has_strangers(goal, attempt.conflicts) else 1)


def has_strangers(goal: SearchGoal, found: list[TracedConflict]) -> bool:
    writes = [*goal.known, *(each.write for each in goal.targets)]
    return not all(any(_writes_at(each, lines) for lines in writes) for each in found)


def meets(target: SoughtConflict, found: list[TracedConflict]) -> bool:
    """At its write, and at one of its saves if it has any."""
    single = [replace(target, saves=[each]) for each in target.saves] or [target]
    return any(_share(each, found) == 1 for each in single)


def _discover(attempt: Attempt, rehearsal: Rehearsal) -> Attempt:
    """Any run will do. Its conflicts count only if the model's own weights cause them, with inputs that are data."""
    if not (attempt.raises_in_place and can_trace()):
        return attempt
    on_data = rehearsal.traced(without_input_gradients(attempt.plan, list(attempt.plan.inputs)), 1)
    return on_data if on_data.runs else attempt


def _share(target: SoughtConflict, found: list[TracedConflict]) -> float:
    # A write to a leaf is another fault than the one reported, and so is a write to anything else.
    alike = [each for each in found if (each.harm == errors.LEAF) == (target.harm == errors.LEAF)]
    met = [each for each in alike if _writes_at(each, target.write)]
    saves = [frame for each in met if each.save for frame in each.save.frames]
    missed = [lines for lines in target.saves if not _is_at(saves, lines)]
    return bool(met) * (1 - _SHARE_OF_SAVES * len(missed) / max(len(target.saves), 1))


def _writes_at(conflict: TracedConflict, lines: LineRange) -> bool:
    return conflict.write is not None and _is_at(conflict.write.places, lines)


def _is_at(places: list[CodePosition], lines: LineRange) -> bool:
    return any(each.path == lines.path and lines.first <= each.line <= lines.last for each in places)
