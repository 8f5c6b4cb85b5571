"""What an error text says. Pastes are damaged in many ways, so nearly every field is optional."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from inplacefix.findings import Harm


class ErrorKind(StrEnum):
    """Which of torch's errors it is."""

    SAVED = "a tensor saved for backward was overwritten"
    LEAF = "a leaf tensor that needs a gradient was written in place"
    MOVED_LEAF = "a leaf tensor was written in place before backward"
    VIEW = "a view that must not be changed was written in place"
    STALE_VIEW = "a view was used after its base was written in place"
    NO_GRAD_VIEW = "a view made under no_grad, or an inference tensor, was written in place"

    @property
    def raised_by_write(self) -> bool:
        """Whether the traceback ends at the write itself."""
        return self in (ErrorKind.LEAF, ErrorKind.VIEW, ErrorKind.NO_GRAD_VIEW)


@dataclass(frozen=True)
class Sentence:
    """The fields of the error's own sentence."""

    kind: ErrorKind
    dtype: str | None = None  # torch's name: "float32"
    shape: tuple[int | None, ...] | None = None  # None for a size that the user replaced with a letter
    node: str | None = None  # normalised: "Relu"
    has_node: bool | None = None  # False where the clause is seen to be absent, rather than cut off
    version: int | None = None
    expected_version: int | None = None
    view_harm: Harm | None = None  # what kind of view it is, where the text goes on to say
    anomaly_mode: bool | None = None
    recent_torch: bool | None = None  # the wording of 2.13 and later

    @property
    def writes(self) -> int | None:
        """How often the tensor was written after it was saved."""
        if self.version is None or self.expected_version is None:
            return None
        return self.version - self.expected_version


@dataclass(frozen=True)
class PastedFrame:
    path: str | None  # with forward slashes; None for a notebook cell
    line: int | None = None
    function: str | None = None
    code: str | None = None  # may be cut short, or run on into the text after it


@dataclass(frozen=True)
class Clues:
    sentence: Sentence
    frames: tuple[PastedFrame, ...] = ()  # of the failing call, outermost first
    saver: str | None = None  # the node that anomaly mode blames, normalised
    forward_frames: tuple[PastedFrame, ...] = ()  # anomaly mode's traceback of the save, outermost first
    compiled: bool = False  # raised inside torch.compile
    other_errors: int = 0  # different in-place errors earlier in the text

    @property
    def recent_torch(self) -> bool | None:
        """Whether torch is 2.13 or later, where the wording or the frames tell."""
        if self.sentence.recent_torch is not None:
            return self.sentence.recent_torch
        paths = [frame.path or "" for frame in self.frames]
        old = ("/python2.7/", "/python3.5/", "/python3.6/", "/python3.7/", "/python3.8/", "/python3.9/")
        return False if any(marker in path for path in paths for marker in old) else None
