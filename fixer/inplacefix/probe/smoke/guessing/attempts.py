"""Runs a plan once, and notes how far it got."""

from __future__ import annotations

import contextlib
import linecache
import signal
import sys
import time
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any, Iterator, NoReturn

import torch

from ... import errors
from ...frames import UserCode
from ...wire.codec import Message, of_kind
from ...wire.events import TracedConflict
from ...wire.orders import BACKWARD, BUILDING, DONE, FORWARD
from ...wire.plans import Plan
from ..loading.devices import Operations
from ..loading.loader import ProjectLoader
from ..loading.surroundings import Interruption
from ..scope import Scope
from ..training import Exercise, build
from .failures import Failure

_QUICK_BUILD_S, _SLOW_BUILD_S = 0.02, 0.5
_MOST_ELEMENTS = 40_000_000


class TooSlow(Interruption):
    pass


@dataclass
class Attempt:
    plan: Plan
    stage: int
    distance: int = 0  # lines run and layers entered in that stage
    classes: frozenset[tuple[str, str]] = frozenset()  # the modules that were called, by file and name
    failure: Failure | None = None
    raises_in_place: bool = False
    calls_needed: int = 1
    conflicts: list[TracedConflict] = field(default_factory=list)  # once it has been traced

    @property
    def runs(self) -> bool:
        """Nothing stops it, or only the error that this tool is about."""
        return self.failure is None


class Rehearsal:
    """Tries plans one after another. A model that is slow to build is kept while its settings stay."""

    def __init__(self, scope: Scope, operations: Operations, seconds_each: float, keeps_small: bool) -> None:
        self.scope, self._operations, self._seconds_each = scope, operations, seconds_each
        self._built: tuple[object, Any, dict[str, str]] | None = None
        self._build_seconds = 0.0
        self.last_run: object = None  # the piece of the latest attempt
        self._keeps_small = keeps_small  # unless the user has chosen the sizes

    def model(self, plan: Plan) -> Any:
        key = (plan.file, plan.model, plan.imports_everything, plan.piece)
        if self._built is None or self._built[0] != key or not _agrees(plan, self._built[2]):
            self._built = None  # frees the old weights first
            started = time.process_time()
            model = build(self.scope, plan)
            self._built = (key, model, dict(self.scope.fields))
            self._build_seconds = time.process_time() - started
        self.scope.enter(plan.with_fields(self._built[2]))
        return self._built[1]

    def prepare(self, plan: Plan) -> Attempt:
        """Only build the model."""
        with self._outcome(plan) as attempt:
            self.model(plan)
        return attempt

    def attempt(self, plan: Plan, steps: int = 1) -> Attempt:
        built = self.prepare(plan)
        if not built.runs:
            return built
        exercise = Exercise(self.scope, plan, self.model(plan))
        self.last_run = exercise.model if plan.piece else None
        self._operations.most_elements = _MOST_ELEMENTS if self._keeps_small else None
        with self._outcome(plan) as attempt:
            exercise.train(steps)
        self._operations.most_elements, attempt.calls_needed = None, exercise.calls_needed
        attempt.stage = DONE if attempt.runs else BACKWARD if exercise.reached_backward else FORWARD
        if self._build_seconds < _QUICK_BUILD_S or not _is_reusable(exercise.model):
            self._built = None
        return attempt

    def traced(self, plan: Plan, steps: int) -> Attempt:
        """The tracer carries on past in-place errors, and so may meet a failure that they hid."""
        from ...tracing.tracer import Tracer  # older torch cannot import it

        if self._build_seconds < _SLOW_BUILD_S:
            self._built = None  # the tracer sees where a layer is made in-place only if it watches the building
        messages: list[Message] = []
        with Tracer(UserCode([str(self.scope.project.root)]), messages.append):
            attempt = self.attempt(plan, steps)
        return replace(attempt, conflicts=[each for each in of_kind(messages, TracedConflict) if each.write])

    @contextlib.contextmanager
    def _outcome(self, plan: Plan) -> Iterator[Attempt]:
        attempt, self._operations.failed = Attempt(plan, BUILDING), None
        odometer = _Odometer(self.scope.project)
        try:
            with _time_limit(self._seconds_each), odometer.running():
                yield attempt
        except BaseException as error:
            if errors.harm_in(str(error)) and self._built is not None:
                attempt.raises_in_place = True
            else:
                attempt.failure = Failure(error, self._operations.failed, self.scope.project)
        attempt.plan = plan.with_fields(self.scope.fields)
        attempt.distance, attempt.classes = odometer.distance, odometer.classes


def _agrees(plan: Plan, answered: dict[str, str]) -> bool:
    return all(plan.fields.get(name, value) == value for name, value in answered.items())


def _is_reusable(model: Any) -> bool:
    """Not if a run left state that would fail the next one for no fault of its own."""
    if not isinstance(model, torch.nn.Module):
        return False
    model.zero_grad(set_to_none=True)
    held = (each for part in model.modules() for each in (*part._buffers.values(), *vars(part).values()))
    return not any(isinstance(each, torch.Tensor) and _is_spoilt(each) for each in held)


def _is_spoilt(tensor: Any) -> bool:
    if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):
        return False
    return bool(not tensor.is_leaf or (not tensor.is_sparse and tensor.is_floating_point() and tensor.isnan().any()))


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """In CPU time, so that a busy machine finds the same plans."""
    if not hasattr(signal, "setitimer"):
        yield
        return

    def interrupt(*ignored: object) -> NoReturn:
        raise TooSlow(f"it takes more than {seconds:g} s")

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class _Odometer:
    """Counts the distinct lines of the project that run, and the layers that are entered."""

    def __init__(self, project: ProjectLoader) -> None:
        self._lines: set[tuple[str, int]] = set()
        self._layers: dict[int, type] = {}
        self._project = project
        self._at_raise: int | None = None

    @property
    def distance(self) -> int:
        return self._at_raise or len(self._lines) + len(self._layers)

    @property
    def classes(self) -> frozenset[tuple[str, str]]:
        files = {module.__name__: path for path, module in self._project.loaded.items()}
        kinds = set(self._layers.values())
        return frozenset((files[each.__module__], each.__name__) for each in kinds if each.__module__ in files)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._project.loading:
            return None
        if frame.f_code.co_name == "forward":
            layer = frame.f_locals.get("self")
            self._layers[id(layer)] = type(layer)
        return self._on_line if frame.f_code.co_filename in self._project.loaded else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        place = (frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and place not in self._lines:
            # Composing an error message is no progress.
            if self._at_raise is None and linecache.getline(*place).lstrip().startswith("raise "):
                self._at_raise = self.distance
            self._lines.add(place)
        elif event == "return" and argument is not None:
            self._at_raise = None
        return self._on_line
