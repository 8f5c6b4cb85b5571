"""What to observe in a run, and what a run has told."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from inplacefix.probe.errors import harm_in
from inplacefix.probe.wire.codec import Message, of_kind
from inplacefix.probe.wire.events import (
    AfterBackward,
    AfterStep,
    BeforeBackward,
    ErrorRaised,
    Measurement,
    StatementRan,
    StepLimitReached,
    SuiteTestBegan,
    SuiteTestEnded,
    TracedConflict,
    TracerAssumed,
    TrainingBegan,
    Untraceable,
)
from inplacefix.probe.wire.settings import NotebookCell, Observation, OverlayFile
from inplacefix.runner.process import Run
from inplacefix.sources.source_file import SourceFile
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.changes import deciding_branches, edited_statements

_ERROR_LINE = re.compile(r"\b[\w.]*(Error|Exception|Exit)\b:? .*|\berror: .*")
_LONGEST_ERROR = 300
_TESTS_FAILED = 1  # pytest's exit status


class Mode(Enum):
    TRACED = auto()  # under copy-on-write: the reference
    CORRECTED = auto()  # likewise, and neither backward nor an explainer's hooks see a write that is silent or refused
    PLAIN = auto()  # with torch's own check on
    AS_IS = auto()  # likewise, with compilers on and no numbers taken


def observation(
    workspace: Workspace, mode: Mode, marks: Collection[tuple[Path, int]] = (), notebooks: Collection[Path] = ()
) -> Observation:
    """Has the probe tell when the edited statements run, and those in `marks`. A kernel runs `notebooks`."""
    overlay = {
        # A mark in compiled code would break its graph, and with it the fault.
        str(path.resolve()): OverlayFile(
            file.text, [] if mode is Mode.AS_IS else _marked(file), _modified(workspace, path)
        )
        for path, file in workspace.changed.items()
    }
    unsaved = {
        str(path.resolve()): OverlayFile(workspace.source(path).text, [n for home, n in marks if home == path])
        for path in {*workspace.overlay, *notebooks, *(path for path, _ in marks)}
    }
    return Observation(
        roots=[str(workspace.root)],
        trace=mode in (Mode.TRACED, Mode.CORRECTED),
        correct_silent=mode is Mode.CORRECTED,
        record=mode is not Mode.AS_IS,
        compilers=mode is Mode.AS_IS,
        overlay=unsaved | overlay,
        cells=tuple(cell for path in notebooks for cell in _cells(workspace.source(path))),
    )


def _modified(workspace: Workspace, path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.is_file() and path not in workspace.overlay else None


def _cells(file: SourceFile) -> list[NotebookCell]:
    assert file.notebook and file.original.notebook
    edited = {cell.number: cell for cell in file.notebook.cells}
    sent = (cell for cell in file.original.notebook.cells if not cell.is_skipped)  # or its twin would be taken for it
    pairs = ((cell, edited.get(cell.number, replace(cell, source=""))) for cell in sent)
    return [NotebookCell(str(file.path), new.first_line, old.source, new.source) for old, new in pairs]


def _marked(file: SourceFile) -> list[int]:
    branches = deciding_branches(file)
    return sorted({*edited_statements(file), *branches, *branches.values()})


@dataclass(frozen=True)
class Recording:
    run: Run
    measurements: dict[str, list[Measurement]]  # by a name for the process that holds from run to run
    error: str | None
    in_place: bool  # the error is one of torch's in-place errors

    tests: dict[str, Recording] = field(default_factory=dict)  # each as a run of its own, and not in `measurements`

    @classmethod
    def of(cls, run: Run) -> Recording:
        """A test that fails for another reason is no error of the run."""
        outside, by_test = _split_by_test(run)
        tests = {name: cls._of_test(messages) for name, messages in sorted(by_test.items())}
        if not tests:
            return cls._of_program(run)
        is_explained = run.status == _TESTS_FAILED and any(test.error for test in tests.values())
        rest = cls._of_program(replace(run, messages=outside, status=0 if is_explained else run.status))
        error = next((test.error for test in tests.values() if test.in_place), None)
        return cls(run, rest.measurements, error or rest.error, bool(error) or rest.in_place, tests)

    @classmethod
    def _of_test(cls, messages: list[Message]) -> Recording:
        ended = next(iter(of_kind(messages, SuiteTestEnded)), SuiteTestEnded("", "it did not end", False, ""))
        measurements = {"test": _renumbered(of_kind(messages, Measurement))}
        error = ended.error and _shortened(ended.error)
        return cls(Run([messages], 0, ended.output, ""), measurements, error, harm_in(ended.error or "") is not None)

    @classmethod
    def _of_program(cls, run: Run) -> Recording:
        errors = [each.text for each in run.said(ErrorRaised)]
        text = next(filter(harm_in, errors), None)
        if text is None and run.status:
            text = _error_in(run.errors + run.output, in_place=True)
        if text is None and not _was_stopped(run):  # once one rank has been stopped, the others lose their connection
            text = errors[0] if errors else run.problem
            if text is None and run.status:
                text = _error_in(run.output + run.errors) or f"it exited with status {run.status}"
        in_place = text is not None and harm_in(text) is not None
        return cls(run, _by_process(run), text and _shortened(text), in_place)

    def without(self, tests: Collection[str]) -> Recording:
        return replace(self, tests={name: test for name, test in self.tests.items() if name not in tests})

    @property
    def conflicts(self) -> list[TracedConflict]:
        return self.run.said(TracedConflict)

    @property
    def assumptions(self) -> list[str]:
        return list(dict.fromkeys(each.text for each in self.run.said(TracerAssumed)))

    @property
    def ran(self) -> set[tuple[Path, int]]:
        return {(Path(each.path), each.line) for each in self.run.said(StatementRan)}

    @property
    def trained(self) -> bool:
        """A command got as far as a backward pass."""
        return bool(self.run.said(TrainingBegan))

    @property
    def was_cut(self) -> bool:
        """It did not come to its own end."""
        return self.error is not None or _was_stopped(self.run)

    @property
    def untraceable_torch(self) -> str | None:
        return next((each.torch_version for each in self.run.said(Untraceable)), None)

    @property
    def device(self) -> str:
        return next((each.device for each in self.run.said(BeforeBackward) if each.device != "cpu"), "cpu")

    @property
    def steps(self) -> int:
        """Of the process or test that got furthest. Where no optimizer steps, each backward counts as one."""
        parts = (self, *self.tests.values())
        counts = [Counter(map(type, each)) for part in parts for each in part.measurements.values()]
        return max((min(each[AfterStep] or each[AfterBackward], each[AfterBackward]) for each in counts), default=0)

    @property
    def has_finite_gradients(self) -> bool:
        """In one backward pass at least. A loss scaler overflows on purpose in others."""
        passes = ([*each.gradients.values(), *each.values.values()] for each in self.run.said(AfterBackward))
        return any(not any(each.not_finite for each in gradients) for gradients in passes)

    @property
    def has_idle_backward(self) -> bool:
        """Whether one reaches an optimizer's weights and never adds to their gradients, like a loss in its warm-up."""
        adds: defaultdict[object, bool] = defaultdict(bool)
        for backward in self.run.said(AfterBackward):
            for name in backward.gradients:
                if (optimizer := backward.owners.get(name)) is not None:
                    adds[backward.lines, optimizer] |= name in backward.added_to
        return not all(adds.values())

    @property
    def losses(self) -> tuple[float, ...]:
        """Those of the first process. Where several take turns, as in a GAN, the first of them."""
        passes = of_kind(next(iter(self.measurements.values()), []), AfterBackward)
        scalars = [each for each in passes if each.losses and all(size == 1 for size in each.losses[0].shape)]
        training = [each for each in scalars if each.owners] or scalars
        alike = [each.losses[0] for each in training if each.lines == training[0].lines]
        return tuple(float("nan") if loss.not_finite else loss.total for loss in alike)


def _split_by_test(run: Run) -> tuple[list[list[Message]], dict[str, list[Message]]]:
    """Each process's messages outside any test, and each test's."""
    outside: list[list[Message]] = []
    by_test: dict[str, list[Message]] = {}
    for messages in run.messages:
        outside.append(current := [])
        for message in messages:
            if isinstance(message, SuiteTestBegan):
                current = by_test[message.test] = []
            current.append(message)
            if isinstance(message, SuiteTestEnded):
                current = outside[-1]
    return outside, by_test


def _renumbered(events: list[Measurement]) -> list[Measurement]:
    """A process numbers its optimizers through all its tests, which xdist deals out anew in each run."""
    numbers: dict[int, int] = {}

    def renumbered(event: Measurement) -> Measurement:
        if isinstance(event, AfterStep):
            return replace(event, optimizer=numbers.setdefault(event.optimizer, len(numbers)))
        if isinstance(event, AfterBackward):
            owners = {name: n if n is None else numbers.setdefault(n, len(numbers)) for name, n in event.owners.items()}
            return replace(event, owners=owners)
        return event

    return list(map(renumbered, events))


def _was_stopped(run: Run) -> bool:
    return any(not each.in_test for each in run.said(StepLimitReached))


def _by_process(run: Run) -> dict[str, list[Measurement]]:
    seen: Counter[str] = Counter()
    named = {}
    for messages in run.messages:
        if measurements := of_kind(messages, Measurement):
            name = next((each.process for each in of_kind(messages, TrainingBegan)), "")
            seen[name] += 1
            named[f"{name} #{seen[name]}"] = measurements
    return dict(sorted(named.items()))


def _error_in(output: str, in_place: bool = False) -> str | None:
    found = (_ERROR_LINE.search(line) for line in reversed(output.splitlines()))
    lines = [each[0] for each in found if each and "ChildFailedError" not in each[0]]
    return next((line for line in lines if not in_place or harm_in(line)), None)


def _shortened(text: str) -> str:
    text = text.partition(" Hint: ")[0]
    return text if len(text) <= _LONGEST_ERROR else text[:_LONGEST_ERROR] + "..."
