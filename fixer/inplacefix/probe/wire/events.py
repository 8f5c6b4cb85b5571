"""What the probe reports while the user's code runs."""

from __future__ import annotations

from dataclasses import dataclass

from .codec import Message


class ProbeEntered(Message):
    """A Python process of the command has loaded the probe."""


class CompilerUsed(Message):
    """The user's code asks for torch.compile or TorchScript."""


@dataclass(frozen=True)
class Untraceable(Message):
    torch_version: str


@dataclass(frozen=True)
class TrainingBegan(Message):
    process: str  # a name that holds from run to run


@dataclass(frozen=True)
class SuiteTestBegan(Message):
    """What the process says from here to the next `SuiteTestEnded` is about this test."""

    test: str  # pytest's node id


@dataclass(frozen=True)
class SuiteTestEnded(Message):
    test: str
    error: str | None
    was_skipped: bool  # or it failed as expected
    output: str


@dataclass(frozen=True)
class StatementRan(Message):
    path: str
    line: int


@dataclass(frozen=True)
class StepLimitReached(Message):
    passes: int
    in_test: bool  # only that test is stopped, and the command goes on


class WentFurther(Message):
    """The usual steps missed a branch that is awaited, so the run goes on. Later runs go as far."""


@dataclass(frozen=True)
class FaultReached(Message):
    """The first harmful write of a program or a test. Later runs go as far, whether or not they meet it."""

    scope: str
    passes: int  # backward passes before it


@dataclass(frozen=True)
class PassesMade(Message):
    """Posted now and then, to show progress."""

    passes: int
    is_seeking: bool  # no harmful write has been met yet


@dataclass(frozen=True)
class ErrorRaised(Message):
    text: str  # its class and its most telling line


@dataclass(frozen=True)
class TracerAssumed(Message):
    """A guess was needed to carry on past a write that torch refuses."""

    text: str


@dataclass(frozen=True)
class Improvised(Message):
    """Something that a run on stand-ins has made up, or has carried on past."""

    package: str = ""
    network: bool = False
    lacks_optimizer: bool = False  # one could not be built, and steps nothing
    mistake: str = ""  # an error that no made-up value explains


@dataclass
class CodePosition(Message):
    """Where an instruction stands. Columns need Python 3.11; before it, `earlier` lets the tool work them out."""

    path: str
    filename: str  # as the code object has it
    line: int
    scope: str
    kind: str | None  # "call", "store", "subscript", "iterate", "augmented" or "operator"
    extent: tuple[int, int, int] | None = None  # its column, last line and end column
    earlier: tuple[int, ...] = ()  # the lines of the instructions of its kind before it


@dataclass(frozen=True)
class TracedOperand(Message):
    """How the user's line hands a tensor over."""

    via: str  # "module", "method" or "function"
    callee: str
    argument: int | str  # a position or a keyword
    index: int | None  # if it lies in a list


@dataclass(frozen=True)
class TracedOperation(Message):
    frames: list[CodePosition]  # the user's, innermost first
    op: str
    module_path: str | None
    operand: TracedOperand | None


@dataclass(frozen=True)
class TracedSave(TracedOperation):
    is_output: bool


@dataclass(frozen=True)
class TracedWrite(TracedOperation):
    step: str | None  # the optimizer's step or `load_state_dict`, if it is part of one
    library: CodePosition | None  # the line inside a dependency that really writes
    flag: CodePosition | None  # the user's line that made the layer in-place
    by_flag: bool
    grad_enabled: bool
    built: CodePosition | None = None  # the user's line that built or loaded the layer, if a dependency writes

    @property
    def places(self) -> list[CodePosition]:
        """Innermost first. A layer in a bare `Sequential` runs in none of the user's frames: only its flag names it."""
        return [*self.frames, self.flag] if self.flag else self.frames


@dataclass(frozen=True)
class TracedConflict(Message):
    """One pair of a write and a save."""

    write: TracedWrite | None  # None when native code did it
    save: TracedSave | None
    backward: list[CodePosition]
    harm: str
    unread: bool  # no backward has asked for the tensor
    role: str
    dtype: str
    shape: tuple[int, ...]
    name: str | None = None  # of a weight or buffer, as a path from one of the program's variables
    hook: CodePosition | None = None  # the user's line that attached the backward hook which made the view

    @property
    def positions(self) -> list[CodePosition]:
        write = [*self.write.places, *filter(None, [self.write.library, self.write.built])] if self.write else []
        return [*write, *filter(None, [self.hook]), *(self.save.frames if self.save else ()), *self.backward]


@dataclass(frozen=True)
class Fingerprint(Message):
    """A tensor reduced to a few numbers. The last four leave out the values that are not finite."""

    shape: list[int]
    dtype: str
    not_finite: int
    norm: float
    total: float
    first_projection: float
    second_projection: float


class Measurement(Message):
    """What the recorder sends: numbers that another run can be held against."""


@dataclass(frozen=True)
class AfterForward(Measurement):
    values: dict[str, Fingerprint]


@dataclass(frozen=True)
class BeforeBackward(Measurement):
    losses: list[Fingerprint]
    device: str
    autocast: bool
    place: tuple[str, int] | None = None  # the user's file and line


@dataclass(frozen=True)
class AfterBackward(Measurement):
    lines: tuple[int, ...]  # of the user's frames
    losses: list[Fingerprint]
    gradients: dict[str, Fingerprint]
    added_to: list[str]  # the leaves whose gradient this pass changed
    owners: dict[str, int | None]  # the optimizer of each parameter
    values: dict[str, Fingerprint]  # what `autograd.grad` returns
    state: dict[str, Fingerprint]
    variables: dict[str, Fingerprint]
    lasting: list[str]  # the variables that held the same tensor when this line last ran


@dataclass(frozen=True)
class AfterStep(Measurement):
    optimizer: int
    consumed: list[tuple[str, Fingerprint | None]]  # the gradient of each of its parameters
    state: dict[str, Fingerprint]


@dataclass(frozen=True)
class AtEnd(Measurement):
    state: dict[str, Fingerprint]
