"""Trains one piece of the project before and after its repair."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

from inplacefix.errors import UsageError
from inplacefix.findings import Conflict, Span, Verdict
from inplacefix.probe.wire.orders import Found
from inplacefix.probe.wire.plans import Plan
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Run
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.smoke import flags
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.reproducing import unproved
from inplacefix.verify.trial import Baseline, Outcome

_GPU_IS_FULL = re.compile(r"out of memory|ALLOC_FAILED|busy or unavailable")


class SmokeTrial(RecordedTrial):
    """What is verified on the CPU is run again on a GPU, if there is one."""

    builds_the_model = True

    def __init__(self, bench: Bench, search: Callable[[], Found | None]) -> None:
        super().__init__(bench.workspace, bench.options)
        self._bench, self._search = bench, search
        self._fails_on_gpu = False

    @property
    def subject(self) -> str:
        return str(self._plan)

    @property
    def hint(self) -> str:
        return flags.line_to_try(None, self.workspace)

    def baseline(self) -> Baseline:
        return super().baseline() if self._plan else unproved(self._bench, self._found)

    def runs_through(self, spans: Collection[Span]) -> bool:
        return self._found is not None and self._found.error is None and super().runs_through(spans)

    def remaining(self, patched: Workspace) -> tuple[Conflict, ...]:
        left = super().remaining(patched) if self._plan else ()
        return left or (self._twin.remaining(patched) if self._twin and self._fails_on_gpu else ())

    def attempt(self, patched: Workspace, *, ignore_arguments: bool = False, partial: bool = False) -> Outcome:
        outcome = super().attempt(patched, ignore_arguments=ignore_arguments, partial=partial)
        # CUDA's kernels save more, so another write may be left there.
        return self._confirmed(
            outcome, lambda twin: twin.attempt(patched, ignore_arguments=ignore_arguments, partial=True)
        )

    def attempt_choice(self, patched: Workspace, left: int, delays_a_step: bool) -> Outcome:
        return self._confirmed(
            super().attempt_choice(patched, left, delays_a_step),
            lambda twin: twin.attempt_choice(patched, left, delays_a_step),
        )

    def _confirmed(self, outcome: Outcome, again: Callable[[SmokeTrial], Outcome]) -> Outcome:
        if outcome.verdict is not Verdict.VERIFIED or self._twin is None:
            return outcome
        try:
            baseline = self._twin.baseline()
            problem = baseline.problem or "the original does not fail there"
            if baseline.failed:
                on_gpu = again(self._twin)
                problem = on_gpu.reason or ""
                if on_gpu.verdict is not Verdict.UNVERIFIED and not _GPU_IS_FULL.search(problem):
                    self._fails_on_gpu |= on_gpu.still_fails
                    return on_gpu
        except UsageError:
            problem = "torch could not start on the GPU"
        remark = f"CUDA did not confirm it, as {problem}"
        return replace(outcome, reason="; ".join(filter(None, (outcome.reason, remark))))

    @cached_property
    def _twin(self) -> SmokeTrial | None:
        found, gpu = self._found, self._bench.gpu
        return SmokeTrial(gpu, lambda: found) if gpu and found and found.device == "cpu" else None

    @cached_property
    def _found(self) -> Found | None:
        return self._search()

    @property
    def _plan(self) -> Plan | None:
        """One that meets a conflict, if the search came upon any."""
        return self._found.plan if self._found and self._found.merit else None

    def _execute(self, settings: Observation) -> Run:
        assert self._found is not None
        bench = (self._found.device == "cuda" and self._bench.gpu) or self._bench
        return bench.train(self._found.plan, settings)
