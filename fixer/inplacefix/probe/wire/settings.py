"""What the probe is told before the user's code starts."""

from __future__ import annotations

from dataclasses import dataclass

from .codec import Message


@dataclass(frozen=True)
class GuardSettings(Message):
    """What the system's isolation leaves for the guards to do. Sent by the supervisor."""

    folder: str  # the run's own, for the shadow
    compiled: str  # for the compilers' caches
    staged: str | None  # the user's temporary folder, if the run's own holds links to what is in it
    exempt: list[str]  # where writes need not be diverted
    offline: bool
    guard_shell: bool
    containment: str  # in words, for the user


@dataclass(frozen=True)
class OverlayFile(Message):
    """The text that runs in place of a file's."""

    text: str
    marked: list[int]  # the first lines of the statements whose running is reported
    modified: int | None = None  # the file's `st_mtime_ns` before the run


@dataclass(frozen=True)
class NotebookCell(Message):
    """A code cell that a kernel may be sent. Its notebook's text is in the overlay."""

    path: str
    first_line: int  # in that text
    stored: str  # its source on disk
    source: str  # what runs in its place


@dataclass(frozen=True)
class Observation(Message):
    """What to run, and what to report of it."""

    roots: list[str]  # the folders of the user's code
    overlay: dict[str, OverlayFile]  # by real path
    trace: bool
    correct_silent: bool
    record: bool
    compilers: bool
    steps: int | None = None
    steps_past_fault: int | None = None  # unless `steps` is given; None for the usual number
    faults: dict[str, int] | None = None  # the `FaultReached` of the first trace; None in that trace itself
    cells: tuple[NotebookCell, ...] = ()
    awaited: tuple[tuple[str, int, int], ...] = ()  # marked statements worth more steps: path, line, line of the `if`
