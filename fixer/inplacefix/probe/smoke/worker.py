"""The two jobs of a smoke test, each done in a fresh process: find a plan that runs, and train by it."""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from dataclasses import asdict
from typing import Any, Sequence

import torch

from ..channel import Message, Send
from ..observing import Observer
from ..overlay import Overlay
from . import goals
from .guessing.attempts import Attempt, Rehearsal
from .guessing.failures import Failure
from .guessing.search import Judge, Search
from .loading import weights
from .loading.devices import Operations
from .plan import Plan, Request
from .scope import Scope
from .training import Exercise, build, holder_of

# Slow to import, and known to start no thread that a fork would lose.
_WORTH_KEEPING = {"torch", "torchvision", "timm", "transformers", "monai", "einops", "scipy", "pandas", "sklearn"}


def preload(modules: Sequence[str]) -> None:
    """In the parent, so that later jobs find these imported."""
    _prepare_torch()
    for name in modules:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def handle(job: Message, send: Send) -> None:
    _prepare_torch()
    device = "cuda" if job["device"] != "cpu" and torch.cuda.is_available() else "cpu"
    if job["device"] == "cuda" != device:
        send({"kind": "no cuda"})
        return
    operations = Operations(device)
    operations.install()
    if "plan" in job:
        _train(job, send, device)
    else:
        send(_search(job, _scope(job, Overlay({}), device), operations))


def _prepare_torch() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # sums come out the same in every run, and no thread pool is forked
    weights.skip_downloads()


def _scope(job: Message, overlay: Overlay, device: str) -> Scope:
    scope = Scope(job["root"], overlay, job["texts"], device)
    scope.seen = job["seen"]
    scope.project.install()
    return scope


def _train(job: Message, send: Send, device: str) -> None:
    plan = Plan(**job["plan"])
    running: list[Exercise] = []

    def state() -> dict[str, Any]:
        return {"model": holder_of(running[0].model), "arguments": running[0].arguments} if running else {}

    with Observer(job["settings"], send, state) as seen:
        scope = _scope(job, seen.overlay, device)
        running.append(Exercise(scope, plan, build(scope, plan), seen.recorder.output))
        running[0].train(job["steps"])


def _search(job: Message, scope: Scope, operations: Operations) -> Message:
    fields: Message = dict(job["request"], plan=Plan(**job["request"]["plan"]))
    request = Request(**fields)
    rehearsal = Rehearsal(scope, operations, job["seconds_each"])
    rehearsal.keeps_small = not request.given_inputs
    search, imported_before = Search(rehearsal, request, job["seconds"]), set(sys.modules)
    try:
        attempt, merit = search.run(_judge(job, rehearsal))
    except BaseException as error:  # the file does not load, or lacks the name
        attempt, merit = Attempt(request.plan, -1, failure=Failure(error, None, scope.project)), 0
    failure = attempt.failure
    return {
        "kind": "found",
        "plan": asdict(attempt.plan),
        "merit": merit,
        "stage": attempt.stage,
        "was_cut": search.was_cut,
        "classes": sorted(attempt.classes),
        "error": failure and {"kind": failure.kind, "text": str(failure), "place": failure.place},
        "writes": [goals.places_of(each["write"])[:1] for each in attempt.conflicts],
        "stood_in_for": sorted(scope.project.surroundings.stood_in_for),
        "skipped_weights": bool(weights.skipped),
        "libraries": _libraries(imported_before, scope),
    }


def _judge(job: Message, rehearsal: Rehearsal) -> Judge:
    if job["goal"] == "reproduce":
        return goals.Reproduce(rehearsal, job["targets"], job["known"])
    return goals.Discover(rehearsal)


def _libraries(imported_before: set[str], scope: Scope) -> list[str]:
    new = [name for name in list(sys.modules) if name not in imported_before]
    tops = {name.partition(".")[0] for name in new} & _WORTH_KEEPING
    installed = {
        name for name in tops if not scope.project.owns(getattr(sys.modules.get(name), "__file__", None) or "")
    }
    return [name for name in new if name.partition(".")[0] in installed]
