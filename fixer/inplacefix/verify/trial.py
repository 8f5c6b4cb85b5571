"""What the pipeline asks of anything that can run the user's code: a smoke test or their own command."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from inplacefix.findings import Conflict, Span, Training, Verdict
from inplacefix.sources.workspace import Workspace


@dataclass(frozen=True)
class RunOptions:
    python: Path | None = None
    device: str = "auto"
    steps: int | None = None
    timeout: float | None = None
    announce: Callable[[str], None] = lambda text: None


@dataclass(frozen=True)
class Baseline:
    """What the unedited code does."""

    failed: bool  # it raises one of torch's in-place errors, or backward silently reads a changed value
    conflicts: tuple[Conflict, ...] = ()
    problem: str | None = None  # why nothing can be proved
    hint: str | None = None
    notes: tuple[str, ...] = ()  # sentences about the run as a whole


@dataclass(frozen=True)
class Outcome:
    """What a run says about a set of edits."""

    verdict: Verdict
    reason: str | None = None  # why it is not verified, or what "verified" assumed
    hint: str | None = None
    training: Training | None = None
    still_fails: bool = False  # the numbers agree as far as it got, but an in-place error remains
    differs: bool = False  # a choice's numbers are not those of the reference
    unrun: frozenset[tuple[Path, int]] = frozenset()  # edits that never ran, by original line: the verdict omits them


class Trial(Protocol):
    """One way to run the code, before and after its repair."""

    builds_the_model: bool  # from its constructor, whichever way the project gets it

    @property
    def runs(self) -> int:
        """How many times the user's code has been run."""

    def baseline(self) -> Baseline:
        """Run the original, plain and under the tracer, which gives the reference. Cached."""

    def attempt(self, patched: Workspace, *, ignore_arguments: bool = False, partial: bool = False) -> Outcome:
        """Run the patched code and hold it against the reference.

        `ignore_arguments`: nothing reads the arguments that the original wrote to, so they may differ.
        `partial`: other conflicts are known to be left, so judge the part that runs.
        """

    def attempt_further(self, patched: Workspace, *, ignore_arguments: bool, partial: bool) -> Outcome | None:
        """After a `doubt_about_training`: as `attempt`, over more steps. None if that cannot lift the doubt."""

    def attempt_choice(self, patched: Workspace, left: int, delays_a_step: bool) -> Outcome:
        """Run an edit that may change the numbers. `left` is how many conflicts it is not meant to remove."""

    def runs_through(self, spans: Collection[Span]) -> bool:
        """Whether the original executes all of these, and trains without an error."""

    def doubt_about_training(self, patched: Workspace) -> str | None:
        """After an attempt: why it does not show that the edits leave the rest of the training as it is."""

    def remaining(self, patched: Workspace) -> tuple[Conflict, ...]:
        """Trace the patched code. Positions are those of the patched text."""
