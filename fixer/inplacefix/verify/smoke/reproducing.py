"""Looks for a piece of the project in which given conflicts really occur, and says why if there is none."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from inplacefix.errors import UsageError
from inplacefix.findings import Conflict, Harm, Span
from inplacefix.probe.smoke.plan import Request
from inplacefix.verify.smoke import flags
from inplacefix.verify.smoke.bench import Bench, Found
from inplacefix.verify.trial import Baseline

_GUESSING_S = 6.0
_ONE_GUESS_S = 12.0
_ALL_SUBJECTS_S = 30.0
_MOST_SUBJECTS = 10
_TRIES_TO_IMPROVE = 2
_MISSING_PACKAGE = ("StandInUsed", "ModuleNotFoundError", "ImportError")


def goal_for(conflicts: Sequence[Conflict], known: Collection[Conflict]) -> dict[str, Any]:
    targets = [
        {
            "write": _lines(each.write.at),
            "saves": [_lines(save.at) for save in each.saves if each.harm in (Harm.SAVED, Harm.SILENT)],
            "harm": each.harm.value,
            "crosses_steps": not each.subjects or any(subject.runs_backward for subject in each.subjects[:1]),
        }
        for each in conflicts
    ]
    return {"goal": "reproduce", "targets": targets, "known": [_lines(each.write.at) for each in known]}


def try_users_model(bench: Bench, request: Request, goal: dict[str, Any]) -> Found:
    found = bench.search(request, goal, _GUESSING_S, bench.timeout)
    is_misnamed = found.stage < 0 or (found.stage == 0 and found.error_kind not in ("timeout", "crash"))
    if is_misnamed:
        advice = "; pass --python if it lives in another environment" if found.error_kind in _MISSING_PACKAGE else ""
        raise UsageError(f"--model: {found.plan.model} cannot be built, as {found.error}{advice}")
    return found


def best_of(bench: Bench, requests: Iterable[Request], goal: dict[str, Any]) -> Found | None:
    """The first subject that meets all the conflicts, or else the most telling one."""
    deadline = time.monotonic() + (bench.options.timeout or _ALL_SUBJECTS_S)
    tried: list[Request] = []
    results: list[Found] = []
    tries_left = _MOST_SUBJECTS
    for request in (each for each in requests if each not in tried):
        tried.append(request)
        results.append(bench.search(request, goal, _GUESSING_S, bench.options.timeout or _ONE_GUESS_S))
        tries_left = min(tries_left - 1, _TRIES_TO_IMPROVE if results[-1].merit else _MOST_SUBJECTS)
        if results[-1].merit >= 1 or not tries_left or time.monotonic() > deadline:
            break
    return max(results, key=lambda each: each.merit, default=None)


def unproved(bench: Bench, found: Found | None) -> Baseline:
    workspace = bench.workspace
    if found is None:
        problem = "no module, function or training step that holds it can be run by itself"
        return Baseline(False, problem=problem, hint=flags.line_to_try(None, workspace))
    hint = flags.line_to_try(found.plan, workspace)
    if found.error is None:
        return Baseline(False, problem=f"{found.plan} runs without meeting it", hint=hint)
    if found.error_kind == "timeout":
        hint += f" --timeout {round(4 * bench.timeout)}"
    elif found.error_kind in _MISSING_PACKAGE:
        hint += " --python PATH_OF_YOUR_PYTHON"
    return Baseline(False, problem=f"{found.plan} does not run: {found.error}", hint=hint)


def _lines(span: Span) -> tuple[str, int, int]:
    return str(span.path), span.line, max(span.line, span.end_line)
