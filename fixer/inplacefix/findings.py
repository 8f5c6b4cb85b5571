"""The plain data that the stages pass along."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TypeAlias


@dataclass(frozen=True, order=True)
class Span:
    """A range of source as `ast` counts it: lines from 1, columns in UTF-8 bytes from 0.

    `path` is absolute. Columns are -1 where only the line is known (traces on Python before 3.11).
    """

    path: Path
    line: int
    column: int = -1
    end_line: int = -1
    end_column: int = -1


class Form(StrEnum):
    """How a write is spelt. The value is its rule code."""

    AUGMENTED = "IPF001"  # x += y, x[i] += y
    FLAG = "IPF002"  # nn.ReLU(inplace=True), F.relu(x, True)
    METHOD = "IPF003"  # x.relu_(), torch.relu_(x)
    ITEM = "IPF004"  # x[i] = y
    OUT = "IPF005"  # torch.add(a, b, out=x)
    STEP = "IPF006"  # optimizer.step(), load_state_dict()
    CALL = "IPF007"  # any other call that writes: all_reduce(x), Embedding(max_norm=1), library code
    BROADCAST = "IPF008"  # DistributedDataParallel refreshing buffers at a forward


SILENT_CODE = "IPF009"


class Harm(StrEnum):
    """What torch does about a write."""

    SAVED = "saved"  # backward raises, because it needs the old value
    LEAF = "leaf"  # the write raises: a leaf that needs a gradient, or a view of one
    SPLIT_VIEW = "split-view"  # the write raises: a view from chunk, split, unbind or iteration
    FUNCTION_VIEW = "function-view"  # the write raises: a view from a custom Function or a backward hook
    NO_GRAD_VIEW = "no-grad-view"  # the write raises: a view made under no_grad, or an inference tensor
    SILENT = "silent"  # nothing raises, and backward reads the new value


class Evidence(StrEnum):
    """What a conflict rests on, strongest first."""

    TRACED = "traced"  # seen in a run
    CERTAIN = "certain"  # followed in the source, with a gradient that a parameter needs
    ASSUMED = "assumed"  # holds only if an argument needs a gradient
    SUSPECTED = "suspected"  # a saved tensor is passed to code that cannot be read


class Role(StrEnum):
    """What the written tensor is to the program."""

    ACTIVATION = "activation"
    PARAMETER = "parameter"
    BUFFER = "buffer"
    DATA = "data"  # needs no gradient: a batch, labels, a mask, indices


@dataclass(frozen=True)
class TensorFacts:
    """What is known about the tensor as it was saved."""

    role: Role = Role.ACTIVATION
    dtype: str | None = None  # torch's name: "float32", "int64", "bool"
    shape: tuple[int, ...] | None = None
    sizes: tuple[int, ...] = ()  # sizes of some dimensions where the shape is unknown, such as a layer's width
    name: str | None = None  # a weight or buffer as the user would write it: "critic[2].weight"


@dataclass(frozen=True)
class Save:
    """An operation that keeps the tensor for backward."""

    at: Span  # the innermost expression of the user's code that performs or calls it
    op: str  # torch's functional name: "relu", "conv2d", "mul"; or a custom Function's class name
    is_output: bool  # it keeps its own result, rather than an input
    callers: tuple[Span, ...] = ()  # the user's calls that lead to `at`, outermost first
    operand: Span | None = None  # the argument within `at` that carries the tensor, where known
    module_path: str | None = None  # "stages.0.conv"


@dataclass(frozen=True)
class Write:
    """An operation that changes a tensor in place."""

    at: Span  # the innermost statement (assignments) or call of the user's code that performs or calls it
    form: Form
    op: str  # torch's in-place name: "add_", "relu_", "setitem", "step"
    callers: tuple[Span, ...] = ()
    flag_at: Span | None = None  # the call or assignment that makes a layer in-place
    operand: Span | None = None  # the expression within `at` that carries the tensor, where known
    library_at: Span | None = None  # the line inside a dependency that really writes
    module_path: str | None = None
    grad_enabled: bool = True
    built_at: Span | None = None  # the user's call that builds the layer, where the write is inside a dependency


Recipe: TypeAlias = "bool | int | float | str | Sequence[Recipe] | Mapping[str, Recipe] | None"
"""A value as the analysis saw it, in JSON form, from which the smoke test builds the real one.

None, booleans, numbers and strings stand for themselves. Everything else is a dict with one of these keys:

    {"list": [R, ...]}   {"tuple": [R, ...]}   {"dict": [[R, R], ...]}
    {"tensor": {"dtype": str | None, "shape": [int, ...] | None, "grad": bool, "leaf": bool}}
    {"ref": "torch.nn.ReLU"}   {"ref": "Outer.Inner", "path": "/abs/file.py"}
    {"new": REF, "args": [R, ...], "kwargs": {name: R}}
    {"unknown": {"attrs": {name: R}, "items": [[R, R], ...], "truthy": bool | None}}
"""


@dataclass(frozen=True)
class Subject:
    """A function or method whose run contains a conflict, with the arguments under which it was seen."""

    path: Path
    name: str  # the class of the receiver, or the function
    method: str | None  # None for a function
    constructor: dict[str, Recipe] = field(default_factory=dict, hash=False)  # by parameter name; "*" holds varargs
    arguments: dict[str, Recipe] = field(default_factory=dict, hash=False)
    calls: int = 1  # calls needed before one backward
    runs_backward: bool = False  # it calls backward itself


@dataclass(frozen=True)
class Conflict:
    """One harmful write, with every save that it spoils."""

    write: Write
    harm: Harm
    evidence: Evidence
    saves: tuple[Save, ...] = ()  # for the view errors, the operation that made the view
    backward_at: Span | None = None
    tensor: TensorFacts = TensorFacts()
    conditions: tuple[str, ...] = ()  # non-default settings that it needs: "residual=True"
    subjects: tuple[Subject, ...] = ()  # smallest first
    only_compiled: bool = False  # it fails under torch.compile alone
    backward_callers: tuple[Span, ...] = ()  # the user's calls that lead to `backward_at`, outermost first
    hook_at: Span | None = None  # the call that attaches the backward hook whose view is written to
    tests: tuple[str, ...] = ()  # those in which a trace met it
    keys: tuple[Span, ...] = ()  # the values in configuration files that make its layers in-place

    @property
    def code(self) -> str:
        return SILENT_CODE if self.harm is Harm.SILENT else self.write.form.value


@dataclass(frozen=True, order=True)
class TextEdit:
    """Replace the characters `start:end` of a file's decoded text."""

    path: Path
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Repair:
    """One way to remove a conflict."""

    title: str  # "Use `out = out + residual`"
    edits: tuple[TextEdit, ...]


class Verdict(StrEnum):
    VERIFIED = "verified"
    UNVERIFIED = "unverified"
    REJECTED = "rejected"
    ADVICE = "advice"


@dataclass(frozen=True)
class SuiteResult:
    """The tests that failed before a repair, by what became of them."""

    repaired: tuple[str, ...]  # they failed with an in-place error, and pass now
    still_failing: tuple[str, ...]  # they failed with one, and still fail, with this error or another
    unrelated: tuple[str, ...]  # they fail for another reason, before and after


@dataclass(frozen=True)
class Training:
    """What the patched code did in a verifying run."""

    subject: str  # "CSPBlock(4, 4) on 2x4x8x8", or the command
    device: str
    losses: tuple[float, ...]
    tests: SuiteResult | None = None  # where the command runs tests; there are no losses then


@dataclass(frozen=True)
class Choice:
    """A repair that decides something about the training. It is written only when the user names it."""

    name: str
    effect: str  # one sentence on what it does to the training
    repair: Repair
    verdict: Verdict | None = None  # "verified": the error is gone and it trains, with numbers of its own
    reason: str | None = None  # what the run measured, or why it is not verified
    training: Training | None = None
    run_with: frozenset[TextEdit] = frozenset()  # all the edits of that run

    def __str__(self) -> str:
        return f"{self.repair.title}. {self.effect}"


@dataclass(frozen=True)
class Finding:
    """A write to tell the user about, and what was done about it."""

    write: Write
    conflict: Conflict | None  # None for a harmless write that --all rewrites
    repair: Repair | None = None
    verdict: Verdict | None = None
    accepted: bool = False  # `apply` writes the repair
    reason: str | None = None  # why the verdict is not "verified", or what "verified" assumed
    hint: str | None = None  # the flags or command that would help
    advice: tuple[str, ...] = ()  # the choices in words, where no edit is clearly right
    choices: tuple[Choice, ...] = ()  # the usual one first
    chosen: Choice | None = None  # the one that the user picked, which is then the repair
    training: Training | None = None
    clues: tuple[str, ...] = ()  # how it fits a pasted error

    @property
    def code(self) -> str:
        return self.conflict.code if self.conflict else self.write.form.value


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str


@dataclass(frozen=True)
class Coverage:
    """How much of a project the static finder could follow."""

    files: int = 0
    entries: int = 0  # scripts, modules and functions that were followed
    tensor_calls: int = 0  # call sites that received a tensor
    unfollowed_calls: int = 0  # those among them whose callee could not be read
    assumed: int = 0  # findings left out because they rest on an assumption
    internal_errors: tuple[str, ...] = ()
    unfollowed: tuple[Span, ...] = ()  # those calls
    cut_short: tuple[Skipped, ...] = ()  # the files in which a budget ran out, each with the entries concerned


@dataclass(frozen=True)
class Diagnosis:
    """What a pasted error says, and what to do where it leads to no line."""

    error: str  # the clues, in words
    located: bool  # the first finding is a confident answer
    reason: str | None = None  # why not
    causes: tuple[str, ...] = ()  # known to give this signature
    command: str | None = None  # names the line for certain


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    coverage: Coverage | None = None
    notes: tuple[str, ...] = ()  # sentences about the run as a whole
    written: tuple[Path, ...] = ()
    diagnosis: Diagnosis | None = None
    stopped_early: bool = False  # the user's command did not come to its own end
    nothing_ran: bool = False  # there was code to run, and none of it could be
