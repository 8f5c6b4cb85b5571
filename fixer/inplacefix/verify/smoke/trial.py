"""Trains one piece of the project before and after its repair."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property

from inplacefix.findings import Conflict, Span
from inplacefix.probe.wire.orders import Found
from inplacefix.probe.wire.plans import Plan
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Run
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.smoke import flags
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.reproducing import unproved
from inplacefix.verify.trial import Baseline


class SmokeTrial(RecordedTrial):
    builds_the_model = True

    def __init__(self, bench: Bench, search: Callable[[], Found | None]) -> None:
        super().__init__(bench.workspace, bench.options)
        self._bench, self._search = bench, search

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
        return super().remaining(patched) if self._plan else ()

    @cached_property
    def _found(self) -> Found | None:
        return self._search()

    @property
    def _plan(self) -> Plan | None:
        """One that meets a conflict, if the search came upon any."""
        return self._found.plan if self._found and self._found.merit else None

    def _execute(self, settings: Observation) -> Run:
        assert self._found is not None
        return self._bench.train(self._found.plan, settings)
