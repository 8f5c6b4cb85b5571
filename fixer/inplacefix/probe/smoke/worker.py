"""The two jobs of a smoke test: find a plan that runs, and train by it."""

from __future__ import annotations

import sys
import warnings
from dataclasses import replace
from typing import Callable

import torch

from ..observing import Instruments
from ..overlay import Overlay
from ..recording.seeding import make_repeatable
from ..wire.channel import Send
from ..wire.orders import LOADING, Found, ImproviseOrder, NoCuda, SearchOrder, TrainOrder
from .guessing.attempts import Attempt, Rehearsal
from .guessing.failures import Failure
from .guessing.pieces import PieceSearch
from .guessing.search import Search
from .improvising.scripts import improvise
from .loading import weights
from .loading.devices import Operations
from .restoring import CleanSlate
from .scope import Scope
from .training import Exercise, build, holder_of

# Slow to import, and known to start no thread that a fork would lose.
_WORTH_KEEPING = {"torch", "torchvision", "timm", "transformers", "monai", "einops", "scipy", "pandas", "sklearn"}
_taken: list[tuple[Operations, bool]] = []


def prepare() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # sums come out the same in every run, and no thread pool is forked
    weights.skip_downloads()


def handle(order: SearchOrder | TrainOrder | ImproviseOrder, send: Send) -> Callable[[], bool] | None:
    operations, has_gpu = _take_device(order.setup.device)
    if order.setup.device == "cuda" and not has_gpu:
        send(NoCuda())
        return None
    operations.asked_for_cuda = False
    weights.skipped.clear()
    if isinstance(order, ImproviseOrder):
        improvise(order, send)
        return None
    slate = CleanSlate()
    if isinstance(order, TrainOrder):
        _train(order, send, slate)
        operations.failed = None
        return slate.restore
    scope = Scope(order.setup, Overlay({}, send))
    slate.watch(scope.project)
    found = _search(order, scope, operations)
    operations.failed = None
    send(replace(found, device=order.setup.device, has_gpu=has_gpu))
    return None if found.error_kind == "timeout" else slate.restore  # it may have been cut off inside an import


def _take_device(device: str) -> tuple[Operations, bool]:
    """Once for the process, with whether it sees a GPU."""
    if not _taken:
        _taken.append((Operations(device), torch.cuda.is_available()))
        make_repeatable()
        _taken[0][0].install()
    return _taken[0]


def _train(order: TrainOrder, send: Send, slate: CleanSlate) -> None:
    running: list[Exercise] = []

    def state() -> dict[str, object]:
        return {"model": holder_of(running[0].model), "arguments": running[0].arguments} if running else {}

    with Instruments(order.observation, send, state) as instruments:
        scope = Scope(order.setup, Overlay(order.observation.overlay, send))
        slate.watch(scope.project)
        running.append(Exercise(scope, order.plan, build(scope, order.plan), instruments.recorder.output))
        running[0].train(order.steps)


def _search(order: SearchOrder, scope: Scope, operations: Operations) -> Found:
    rehearsal = Rehearsal(scope, operations, order.seconds_each, keeps_small=not order.request.given_inputs)
    search = (PieceSearch if order.request.plan.piece else Search)(rehearsal, order)
    imported_before = set(sys.modules)
    try:
        attempt, merit = search.run()
    except BaseException as error:  # the file does not load, or lacks the name
        attempt, merit = Attempt(order.request.plan, LOADING, failure=Failure(error, None, scope.project)), 0
    found = Found(
        attempt.plan,
        attempt.stage,
        merit,
        writes=tuple((at.path, at.line) for each in attempt.conflicts if each.write for at in each.write.places[:1]),
        called=tuple(attempt.classes),
        was_cut=search.was_cut,
        stood_in_for=tuple(scope.project.surroundings.stood_in_for),
        skipped_weights=bool(weights.skipped),
        libraries=_libraries(imported_before, scope),
    )
    failure = attempt.failure
    if failure is None:
        return found
    if failure.kind == "TooSlow":
        return replace(found, error=str(failure), error_kind="timeout")
    return replace(found, error=str(failure), error_kind=failure.kind, error_at=failure.place)


def _libraries(imported_before: set[str], scope: Scope) -> tuple[str, ...]:
    new = [name for name in list(sys.modules) if name not in imported_before]
    tops = {name.partition(".")[0] for name in new} & _WORTH_KEEPING
    installed = {
        name for name in tops if not scope.project.owns(getattr(sys.modules.get(name), "__file__", None) or "")
    }
    return tuple(name for name in new if name.partition(".")[0] in installed)
