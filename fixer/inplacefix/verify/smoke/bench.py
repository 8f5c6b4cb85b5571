"""The process in which the project's pieces run, and what it has had to do without."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from inplacefix.errors import UsageError
from inplacefix.findings import Span
from inplacefix.probe.smoke.plan import Plan, Request
from inplacefix.runner.process import Run
from inplacefix.runner.worker import Worker
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import COMPILERS_OFF
from inplacefix.verify.smoke.catalogue import Catalogue
from inplacefix.verify.trial import RunOptions

USUAL_STEPS = 3
USUAL_TIMEOUT_S = 120.0
_VARIABLES = COMPILERS_OFF | {"THP_MEM_ALLOC_ENABLE": "1"}  # huge pages: large weights are filled sooner


@dataclass(frozen=True)
class Found:
    """The best plan that a search came upon."""

    plan: Plan
    merit: float = 0  # 1 where it does all that was asked
    stage: int = -1  # how far it got: -1 not loaded, 0 not built, 1 forward, 2 backward, 3 through
    error: str | None = None
    error_kind: str | None = None  # the exception's class, "timeout" or "crash"
    writes: tuple[Span, ...] = ()  # the lines of the conflicts that it met
    classes: frozenset[tuple[Path, str]] = frozenset()  # the project's modules that it called
    was_cut: bool = False  # more time might have found a better one


class Bench:
    def __init__(self, workspace: Workspace, options: RunOptions) -> None:
        self.workspace, self.options = workspace, options
        self.catalogue = Catalogue(workspace)
        self.steps = max(options.steps or USUAL_STEPS, 2)
        self.timeout = options.timeout or USUAL_TIMEOUT_S
        self.stood_in_for: set[str] = set()
        self.skipped_weights = False
        self._closing = contextlib.ExitStack()
        self._announced = False
        self._to_preload: list[str] = []

    @cached_property
    def worker(self) -> Worker:
        worker = Worker("smoke.worker", python=self.options.python, root=self.workspace.root, variables=_VARIABLES)
        return self._closing.enter_context(worker)

    def close(self) -> None:
        self._closing.close()

    def search(self, request: Request, goal: Mapping[str, Any], seconds: float, seconds_each: float) -> Found:
        """`seconds` bounds the CPU time for guessing, and `seconds_each` that of one guess."""
        limits = {"seconds": seconds, "seconds_each": min(seconds_each, self.timeout)}
        run = self._ask({"request": asdict(request), **goal, **limits})
        answer = next((each for each in run.messages if each.get("kind") == "found"), None)
        if answer is None:
            last_words = run.last_words or f"its process ended with status {run.status}"
            kind = "timeout" if run.timed_out else "crash"
            return Found(request.plan, stage=0, error=run.problem or last_words, error_kind=kind)
        self._to_preload = answer["libraries"]
        if answer["merit"]:
            self.stood_in_for.update(
                name if name.startswith("torch.") else name.partition(".")[0] for name in answer["stood_in_for"]
            )
            self.skipped_weights |= answer["skipped_weights"]
        error = answer["error"]
        return Found(
            Plan(**answer["plan"]),
            merit=answer["merit"],
            stage=answer["stage"],
            error=error and self._told(error),
            error_kind=error and ("timeout" if error["kind"] == "TooSlow" else error["kind"]),
            writes=tuple(Span(Path(frame["path"]), frame["line"]) for frames in answer["writes"] for frame in frames),
            classes=frozenset((Path(path), name) for path, name in answer["classes"]),
            was_cut=answer["was_cut"],
        )

    def train(self, plan: Plan, settings: Mapping[str, Any]) -> Run:
        return self._ask({"plan": asdict(plan), "settings": settings})

    def _ask(self, job: Mapping[str, Any]) -> Run:
        if not self._announced:
            self._announced = True
            self.options.announce(f"Smoke-testing your code with {self.worker.python} ({self.worker.containment}).")
        if self._to_preload:
            self.worker.preload(self._to_preload)
            self._to_preload = []
        run = self.worker.ask({**self._surroundings, **job}, self.timeout)
        if any(each.get("kind") == "no cuda" for each in run.messages):
            raise UsageError(f"--device cuda: the torch in {self.worker.python} sees no GPU; try --device cpu")
        return run

    @cached_property
    def _surroundings(self) -> dict[str, Any]:
        texts = {}
        for path in (*self.workspace.overlay, *(each for each in self.workspace.files if each.suffix == ".ipynb")):
            with contextlib.suppress(UnreadableSource):
                texts[str(path)] = self.workspace.source(path).text
        root, seen = str(self.workspace.root), self.catalogue.values
        return {"root": root, "texts": texts, "seen": seen, "device": self.options.device, "steps": self.steps}

    def _told(self, error: Mapping[str, Any]) -> str:
        is_ours = error["kind"] in ("StandInUsed", "TooSlow", "NothingToTrain", "NotFinite")
        text: str = error["text"].partition(": ")[2] if is_ours else f"it raises {error['text']}"
        if error["place"] and error["kind"] != "TooSlow":
            path = Path(error["place"][0])
            with contextlib.suppress(UnreadableSource):
                text += f" ({path.name}, {self.workspace.source(path).describe_line(error['place'][1])})"
        return text
