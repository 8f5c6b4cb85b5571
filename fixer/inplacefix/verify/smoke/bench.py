"""The process in which the project's pieces run, and what it has had to do without."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.probe.wire.orders import (
    BUILDING,
    Found,
    ImproviseOrder,
    NoCuda,
    SearchGoal,
    SearchOrder,
    SmokeSetup,
    TrainOrder,
)
from inplacefix.probe.wire.plans import Plan, Request
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Run
from inplacefix.runner.worker import Worker
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import COMPILERS_OFF
from inplacefix.verify.smoke.catalogue import Catalogue
from inplacefix.verify.trial import RunOptions

USUAL_STEPS = 3
USUAL_TIMEOUT_S = 120.0
_VARIABLES = COMPILERS_OFF | {
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages: large weights are filled sooner
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # else a library that asks for a GPU on import spoils CUDA in later forks
}


class Bench:
    """On the CPU unless CUDA is demanded. With `--device auto`, `gpu` is its twin once a GPU has been seen."""

    def __init__(self, workspace: Workspace, options: RunOptions, catalogue: Catalogue | None = None) -> None:
        self.workspace, self.options = workspace, options
        self.catalogue = catalogue or Catalogue(workspace)
        self.device = "cuda" if options.device == "cuda" else "cpu"
        self.gpu: Bench | None = None
        self.steps = max(options.steps or USUAL_STEPS, 2)
        self.timeout = options.timeout or USUAL_TIMEOUT_S
        self.stood_in_for: set[str] = set()
        self.skipped_weights = False
        forks = self.device == "cpu" and os.environ.get("INPLACEFIX_FORK") != "0"  # each would start CUDA anew
        self.worker = Worker(
            "smoke.worker", python=options.python, root=workspace.root, variables=_VARIABLES, forks=forks
        )
        self._announced = False

    def close(self) -> None:
        self.worker.close()
        if self.gpu:
            self.gpu.close()

    def search(self, request: Request, goal: SearchGoal, seconds: float, seconds_each: float) -> Found:
        """`seconds` bounds the CPU time for guessing, and `seconds_each` that of one guess."""
        run = self.ask(SearchOrder(self.setup, request, goal, seconds, min(seconds_each, self.timeout)))
        found = next(iter(run.said(Found)), None)
        if found is None:
            last_words = run.last_words or f"its process ended with status {run.status}"
            kind = "timeout" if run.timed_out else "crash"
            return Found(request.plan, BUILDING, error=run.problem or last_words, error_kind=kind)
        self.worker.libraries += found.libraries
        if found.has_gpu and self.options.device == "auto" and not self.gpu:
            options = replace(self.options, device="cuda", python=self.worker.python, announce=lambda text: None)
            self.gpu = Bench(self.workspace, options, self.catalogue)
        if found.merit:
            self.stood_in_for.update(
                name if name.startswith("torch.") else name.partition(".")[0] for name in found.stood_in_for
            )
            self.skipped_weights |= found.skipped_weights
        if found.error_at:
            path, line = Path(found.error_at[0]), found.error_at[1]
            with contextlib.suppress(UnreadableSource):
                place = f"{path.name}, {self.workspace.source(path).describe_line(line)}"
                return replace(found, error=f"{found.error} ({place})")
        return found

    def train(self, plan: Plan, observation: Observation) -> Run:
        return self.ask(TrainOrder(self.setup, plan, observation, self.steps))

    def ask(self, order: SearchOrder | TrainOrder | ImproviseOrder) -> Run:
        if not self._announced:
            self._announced = True
            self.options.announce(
                f"Smoke-testing your code with {self.worker.python} ({self.worker.start().containment})."
            )
        run = self.worker.ask(order, self.timeout)
        if run.said(NoCuda):
            raise UsageError(f"--device cuda: the torch in {self.worker.python} sees no GPU; try --device cpu")
        return run

    @cached_property
    def setup(self) -> SmokeSetup:
        texts = {}
        for path in (*self.workspace.overlay, *(each for each in self.workspace.files if each.suffix == ".ipynb")):
            with contextlib.suppress(UnreadableSource):
                texts[str(path)] = self.workspace.source(path).text
        return SmokeSetup(str(self.workspace.root), texts, self.catalogue.values, self.device)
