"""What a trace has covered, in words."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from inplacefix.probe.wire.events import StepLimitReached
from inplacefix.verify.conflicts import unlocated
from inplacefix.verify.recording import Recording


def why_inconclusive(recording: Recording) -> str | None:
    """Why a trace without findings does not show the command to be healthy."""
    if version := recording.untraceable_torch:
        seen = f" The command stops with {recording.error}" if recording.error else ""
        return f"torch {version} cannot be traced; that needs 1.13. `check` and `explain` work without a run.{seen}"
    if unlocated(recording.conflicts):
        return "a saved tensor is overwritten, but not by a line of this project"
    if recording.run.timed_out:
        return None if recording.trained else f"{recording.error}, before any backward; raise --timeout"
    failures = (f"{name}: {test.error}" for name, test in recording.tests.items() if test.error)
    error = recording.error or next(failures, None)
    return error and f"the command failed, and no harmful write was seen until then: {error}"


def early_stops(recordings: Sequence[Recording]) -> Iterator[str]:
    """The limits that cut the runs short, each with the way to lift it."""
    for in_test, what in ((False, "The command"), (True, "At least one test")):
        stops = (each for recording in recordings for each in recording.run.said(StepLimitReached))
        if passes := max((each.passes for each in stops if each.in_test == in_test), default=0):
            made = f"{passes} backward pass{'' if passes == 1 else 'es'}"
            yield f"{what} was stopped after {made}. To let it go on, raise --steps."
    for recording in (each for each in recordings if each.run.limit):
        stop = (recording.run.problem or "").removeprefix("it ")
        yield f"The command {stop}. To let it go on, raise {recording.run.limit}."


def notes_on(recording: Recording, command: str, stops: Sequence[str], found: bool) -> Iterator[str]:
    yield from unlocated(recording.conflicts)
    for assumption in recording.assumptions:
        yield f"To carry on, the tracer assumed that {assumption}."
    yield from stops
    if recording.in_place:
        yield f"The trace is incomplete: {recording.error}"
    elif not stops and not recording.trained:
        yield "The command ran no backward pass, so there was little to see."
    if found:
        yield f"To repair and verify: `inplacefix apply . --run {shlex.quote(command)}`"
