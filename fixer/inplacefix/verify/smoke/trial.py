"""Trains one piece of the project before and after its repair."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from inplacefix.findings import Conflict, Verdict
from inplacefix.runner.process import Run
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.smoke import flags
from inplacefix.verify.smoke.bench import Bench, Found
from inplacefix.verify.smoke.reproducing import unproved
from inplacefix.verify.trial import Baseline, Outcome


class SmokeTrial(RecordedTrial):
    def __init__(self, bench: Bench, search: Callable[[], Found | None]) -> None:
        super().__init__(bench.workspace, bench.options)
        self._bench, self._search = bench, search

    def baseline(self) -> Baseline:
        if self._found is None or not self._found.merit:
            return unproved(self._bench, self._found)
        self.subject = str(self._found.plan)
        self.hint = flags.line_to_try(None, self._bench.workspace)
        return super().baseline()

    def attempt(self, patched: Workspace, *, ignore_arguments: bool = False, partial: bool = False) -> Outcome:
        baseline = self.baseline()
        if self._found is None or not self._found.merit:
            return Outcome(Verdict.UNVERIFIED, baseline.problem, baseline.hint)
        return super().attempt(patched, ignore_arguments=ignore_arguments, partial=partial)

    def remaining(self, patched: Workspace) -> tuple[Conflict, ...]:
        return super().remaining(patched) if self._found and self._found.merit else ()

    @cached_property
    def _found(self) -> Found | None:
        return self._search()

    def _execute(self, settings: dict[str, Any]) -> Run:
        assert self._found is not None
        return self._bench.train(self._found.plan, settings)
