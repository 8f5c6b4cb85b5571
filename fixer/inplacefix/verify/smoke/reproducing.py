"""Looks for a piece of the project in which given conflicts really occur, and says why if there is none."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from inplacefix.errors import UsageError
from inplacefix.findings import Conflict, Harm, Span
from inplacefix.probe.wire.orders import BUILDING, LOADING, Found, LineRange, SearchGoal, SoughtConflict
from inplacefix.probe.wire.plans import Request
from inplacefix.verify.smoke import flags
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.trial import Baseline

_SHORT_TURN_S, _LONG_TURN_S = 1.5, 8.0
_ONE_GUESS_S = 12.0
_ALL_SUBJECTS_S, _BEFORE_A_PIECE_S = 30.0, 8.0
_MOST_SUBJECTS = 10
_TRIES_TO_IMPROVE = 2
_MISSING_PACKAGE = ("StandInUsed", "ModuleNotFoundError", "ImportError")


def goal_for(conflicts: Sequence[Conflict], known: Collection[Conflict]) -> SearchGoal:
    return SearchGoal(tuple(map(_sought, conflicts)), tuple(_lines(each.write.at) for each in known))


def needs_cuda(conflicts: Sequence[Conflict]) -> bool:
    return all("it runs on CUDA" in each.conditions for each in conflicts)


def try_users_model(bench: Bench, request: Request, goal: SearchGoal) -> Found:
    found = bench.search(request, goal, _LONG_TURN_S, bench.timeout)
    is_misnamed = found.stage == LOADING or (found.stage == BUILDING and found.error_kind not in ("timeout", "crash"))
    if is_misnamed:
        advice = "; pass --python if it lives in another environment" if found.error_kind in _MISSING_PACKAGE else ""
        raise UsageError(f"--model: {found.plan.model} cannot be built, as {found.error}{advice}")
    return found


def best_of(
    bench: Bench, requests: Iterable[Request], goal: SearchGoal, in_vain: bool, is_proved: bool
) -> Found | None:
    """The first subject that meets all the conflicts, or else the most telling. Each gets a short turn first.

    `in_vain`: this device cannot meet them, so one turn is enough. `is_proved`: a piece can take over.
    """
    seconds = bench.options.timeout or (_BEFORE_A_PIECE_S if is_proved else _ALL_SUBJECTS_S)
    deadline = math.inf
    results: list[tuple[Request, Found]] = []

    def turns() -> Iterator[tuple[Request, float]]:
        distinct = (each for each in requests if all(each != tried for tried, _ in results))
        yield from ((each, _SHORT_TURN_S) for each in islice(distinct, _MOST_SUBJECTS))
        yield from [(each, _LONG_TURN_S) for each, found in results if found.was_cut]

    tries_to_improve = _TRIES_TO_IMPROVE
    for request, turn in turns():
        found = bench.search(request, goal, turn, bench.options.timeout or _ONE_GUESS_S)
        results.append((request, found))
        deadline = min(deadline, time.monotonic() + seconds)
        tries_to_improve -= any(each.merit for _, each in results)
        if in_vain or found.merit >= 1 or tries_to_improve < 0 or time.monotonic() > deadline:
            break
    return max((found for _, found in results), key=lambda each: each.merit, default=None)


def unproved(bench: Bench, found: Found | None) -> Baseline:
    workspace = bench.workspace
    if found is None:
        problem = "no module, function or training step that holds it can be run by itself"
        return Baseline(False, problem=problem, hint=flags.line_to_try(None, workspace))
    hint = flags.line_to_try(found.plan, workspace, has_failed=found.error_kind not in ("timeout", *_MISSING_PACKAGE))
    if found.error is None:
        return Baseline(False, problem=f"{found.plan} runs without meeting it", hint=hint)
    if found.error_kind == "timeout":
        hint += f" --timeout {round(4 * bench.timeout)}"
    elif found.error_kind in _MISSING_PACKAGE:
        hint += " --python PATH_OF_YOUR_PYTHON"
    return Baseline(False, problem=f"{found.plan} does not run: {found.error}", hint=hint)


def _sought(conflict: Conflict) -> SoughtConflict:
    has_saves = conflict.harm in (Harm.SAVED, Harm.SILENT) and conflict.write.at != conflict.write.flag_at
    saves = [_lines(save.at) for save in conflict.saves if has_saves]
    crosses_steps = not conflict.subjects or conflict.subjects[0].runs_backward
    return SoughtConflict(_lines(conflict.write.at), saves, conflict.harm.value, crosses_steps)


def _lines(span: Span) -> LineRange:
    return LineRange(str(span.path), span.line, max(span.line, span.end_line))
