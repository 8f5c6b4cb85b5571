"""What a rule is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from pathlib import Path

from inplacefix_rules.syntax.edits import Edit
from inplacefix_rules.syntax.place import Place


class Fault(Enum):
    """What is wrong with a write."""

    NONE = auto()  # a harmless write
    SAVED = auto()  # backward needs the old value
    LEAF = auto()  # torch refuses the write: a leaf that needs a gradient
    SPLIT_VIEW = auto()  # torch refuses the write: one of several views
    VIEW = auto()  # torch refuses the write: a view from a custom Function, a hook or `no_grad`


class Holder(Enum):
    """What keeps the written tensor."""

    VALUE = auto()  # only the computation
    PARAMETER = auto()
    BUFFER = auto()


@dataclass(frozen=True)
class SaveSite:
    """An operation that saved the tensor, or that made the view."""

    frames: tuple[Place, ...]  # the calls that lead to it, outermost first, and then the operation
    op: str
    is_output: bool
    operand: Place | None = None
    lookalikes: tuple[Place, ...] = ()  # where only the line is known, the other operations on it

    @property
    def at(self) -> Place:
        return self.frames[-1]


@dataclass(frozen=True)
class ConfiguredKey:
    """A value in a YAML or JSON file."""

    path: Path
    line: int
    start: int
    text: str  # as it is spelt: `true`, `Yes`, `*alias`, `${reference}`


@dataclass(frozen=True)
class WriteSite:
    """One write, resolved to syntax."""

    frames: tuple[Place, ...]  # the calls that lead to it, outermost first, and then the statement or call
    op: str
    fault: Fault = Fault.SAVED
    holder: Holder = Holder.VALUE
    operand: Place | None = None  # the expression that carries the tensor
    flag: Place | None = None  # the call or assignment that makes the layer in-place
    saves: tuple[SaveSite, ...] = ()
    backward: tuple[Place, ...] = ()  # the calls that lead to the backward, outermost first, and then that call
    leaf_writes: frozenset[Place] = frozenset()  # all the statements that are known to write to a leaf
    built: Place | None = None  # the call that builds the layer, where the write is inside a dependency
    layer: str | None = None  # its path within the model: "features.1"
    keys: tuple[ConfiguredKey, ...] = ()  # those that make its layers in-place

    @property
    def at(self) -> Place:
        return self.frames[-1]


class Kind(IntEnum):
    """The rungs of the ladder of repairs, from the most idiomatic down."""

    OUT_OF_PLACE = 1
    COPY_BEFORE = 2  # like the first, it hides the write from other holders of the tensor
    COPY_AT_SAVE = 3  # every holder still sees the write
    TRAINING = 4


@dataclass(frozen=True)
class Candidate:
    """A proposal. Whether it keeps the values and removes the conflict is for an analysis or a run to say."""

    kind: Kind
    title: str
    edits: tuple[Edit, ...]
    save: int | None = None  # it protects this one of the site's saves alone
    is_guess: bool = False  # what it copies may not be the tensor
    needs_run: bool = False  # no analysis can vouch for it
    proves_itself: bool = False  # it calls `out_of_place`, which makes the analysis's proof each time that it runs
    parts: tuple[Candidate, ...] = field(default=(), compare=False)  # what it was combined from

    @property
    def needs_proof(self) -> bool:
        """Whether the analysis must show that it keeps the values, whatever a run says."""
        return self.kind is not Kind.TRAINING and not self.proves_itself

    @property
    def changes_training(self) -> bool:
        """Whether any part of it is an edit to the training loop."""
        return self.kind is Kind.TRAINING or any(part.changes_training for part in self.parts)


@dataclass(frozen=True)
class Proposal:
    """One side of a decision that only the program's author can make."""

    name: str  # one of `choices.NAMES`
    title: str
    effect: str  # one sentence on what it does to the training
    edits: tuple[Edit, ...]


def combined(parts: Sequence[Candidate]) -> Candidate:
    """Several as one. It has the lowest of their kinds, because that one asks the most of a proof."""
    titles = list(dict.fromkeys(part.title for part in parts))
    lead = titles[0].partition("`")[0]
    if all(title.startswith(lead) and title.endswith("`") for title in titles):
        title = lead + " and ".join(title.removeprefix(lead) for title in titles)
    else:
        title = ". ".join(titles)
    return Candidate(
        kind=min(part.kind for part in parts),
        title=title,
        edits=tuple(dict.fromkeys(edit for part in parts for edit in part.edits)),
        is_guess=any(part.is_guess for part in parts),
        needs_run=any(part.needs_run for part in parts),
        parts=tuple(parts),
    )
