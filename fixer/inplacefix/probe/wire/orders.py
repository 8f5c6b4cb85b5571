"""What the tool asks of the smoke test's worker, and what that replies."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .codec import Message
from .plans import Plan, Request
from .settings import Observation

LOADING, BUILDING, FORWARD, BACKWARD, DONE = range(5)  # how far a plan got


@dataclass(frozen=True)
class Preload(Message):
    """Import these once, ahead of all further orders."""

    modules: list[str]


class OrderTaken(Message):
    """Torch is loaded, and the time for the order starts."""


@dataclass(frozen=True)
class OrderDone(Message):
    status: int | None
    is_last: bool  # the worker could not undo the order, and ends with it


class NoCuda(Message):
    """A GPU was asked for, and torch sees none."""


@dataclass(frozen=True)
class SmokeSetup(Message):
    root: str
    texts: dict[str, str]  # of notebooks and unsaved files, by path
    seen: dict[str, list[str]]  # what the project passes or configures, by name
    device: str


@dataclass(frozen=True)
class LineRange(Message):
    path: str
    first: int
    last: int


@dataclass(frozen=True)
class SoughtConflict(Message):
    write: LineRange
    saves: list[LineRange]
    harm: str
    crosses_steps: bool


@dataclass(frozen=True)
class SearchGoal(Message):
    """The conflicts that a plan is to meet. With none, any plan that runs will do."""

    targets: tuple[SoughtConflict, ...] = ()
    known: tuple[LineRange, ...] = ()  # the writes of all the project's conflicts


@dataclass(frozen=True)
class SearchOrder(Message):
    setup: SmokeSetup
    request: Request
    goal: SearchGoal
    seconds: float  # of CPU time for guessing
    seconds_each: float  # for one guess


@dataclass(frozen=True)
class TrainOrder(Message):
    """Answered with the events of the run."""

    setup: SmokeSetup
    plan: Plan
    observation: Observation
    steps: int


@dataclass(frozen=True)
class ImproviseOrder(Message):
    """Run a file, making up what it lacks. Answered with the events of the run."""

    setup: SmokeSetup
    observation: Observation
    file: str
    entry: str  # "train" or "Agent.update" is called afterwards; empty for a script
    lines: dict[str, list[int]]  # that are to be reached, by path
    loop_lines: dict[str, list[int]]  # those of them that lead to the write or the backward
    originals: dict[str, str]  # the texts in which the lines are counted
    wiring: dict[str, list[str]]  # optimizers with their networks, all of which are to be stand-ins


@dataclass(frozen=True)
class Found(Message):
    """The best plan that a search came upon."""

    plan: Plan
    stage: int
    merit: float = 0  # 1 where it does all that was asked
    error: str | None = None
    error_kind: str | None = None  # the exception's class, "timeout" or "crash"
    error_at: tuple[str, int] | None = None
    writes: tuple[tuple[str, int], ...] = ()  # the lines of the conflicts that it met
    called: tuple[tuple[str, str], ...] = ()  # the project's modules, by file and class
    was_cut: bool = False  # more time might have found a better one
    stood_in_for: tuple[str, ...] = ()  # modules that are not installed
    skipped_weights: bool = False
    libraries: tuple[str, ...] = ()  # modules that are worth preloading
    device: str = "cpu"
    has_gpu: bool = False

    @property
    def classes(self) -> set[tuple[Path, str]]:
        return {(Path(path), name) for path, name in self.called}
