"""Decides what to run: the user's command where there is one, and smoke tests otherwise."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from inplacefix.findings import Conflict, Report
from inplacefix.repair.plan import Plan
from inplacefix.sources.settings import RunRecipe
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.trial import RunOptions

if TYPE_CHECKING:
    from inplacefix.analysis.finder import Analysis
    from inplacefix.verify.smoke.session import SmokeSession

_USUAL_RUNS = 3
_MOST_COMMAND_RUNS = 24
_MOST_SMOKE_RUNS = 40  # each is a fork of a process that has torch loaded
_NO_MODULE_RAN = "No module could be run. Name one with --model and --input, or a command with --run."


class Verification:
    """A context manager. Entering it starts to load torch, so that the analysis can run meanwhile."""

    def __init__(
        self, workspace: Workspace, options: RunOptions, command: str | None, model: str | None, inputs: Sequence[str]
    ) -> None:
        self._workspace = workspace
        self._options = options
        self._model = model
        self._inputs = inputs
        saved = [] if model or inputs else [recipe for recipe in workspace.settings.recipes if self._applies(recipe)]
        self._commands = [RunRecipe(run=command)] if command else saved
        self._session: SmokeSession | None = None
        self._stack = ExitStack()

    def _applies(self, recipe: RunRecipe) -> bool:
        files = self._workspace.files
        return bool(recipe.run) and (recipe.path is None or any(file.is_relative_to(recipe.path) for file in files))

    def __enter__(self) -> Self:
        if all(recipe.path for recipe in self._commands):
            from inplacefix.verify.smoke.session import SmokeSession

            session = SmokeSession(self._workspace, self._options, self._model, self._inputs)
            self._session = self._stack.enter_context(session)
            session.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, plan: Plan, conflicts: Sequence[Conflict], analysis: Analysis, sweep: bool) -> Report:
        """Returns what is to be said about the runs as a whole."""
        reports = []
        for recipe in self._commands:
            expected = [each for each in conflicts if not recipe.path or each.write.at.path.is_relative_to(recipe.path)]
            reports.append(self._run_command(plan, recipe.run or "", expected))
        notes = [note for report in reports for note in report.notes]
        ran = [not report.nothing_ran for report in reports]
        if session := self._session:
            _smoke_test(session, plan, conflicts, analysis)
            if sweep:
                swept = session.sweep(plan.conflicts, cleared=analysis.cleared)
                _smoke_test(session, plan, swept.conflicts, analysis)
                notes += [swept.note] if swept.note else []
            notes += session.notes
            if session.ran or (sweep and session.has_modules):
                ran.append(session.ran)
            if ran and not any(ran):
                notes.append(_NO_MODULE_RAN)
        stopped = any(report.stopped_early for report in reports)
        return Report(notes=tuple(notes), stopped_early=stopped, nothing_ran=bool(ran) and not any(ran))

    def _run_command(self, plan: Plan, command: str, expected: Sequence[Conflict]) -> Report:
        from inplacefix.verify.command import CommandTrial

        def most_runs(conflicts: int) -> int:
            most = min(10 + 2 * conflicts, _MOST_COMMAND_RUNS)
            self._options.announce(f"Verifying takes {_USUAL_RUNS} runs as a rule, and stops at about {most}.")
            return most

        with CommandTrial(self._workspace, command, self._options) as trial:
            plan.verify(trial, expected, most_runs)
            baseline = trial.baseline()
            problem = [f"{baseline.problem[:1].upper()}{baseline.problem[1:].rstrip('.')}."] if baseline.problem else []
            times = {1: "once", 2: "twice"}.get(trial.runs, f"{trial.runs} times")
            stops = trial.early_stops
            notes = (*baseline.notes, *([] if expected else problem), f"Ran `{command}` {times}.", *stops)
            return Report(notes=notes, stopped_early=bool(stops), nothing_ran=not (baseline.failed or trial.trained))


def _smoke_test(session: SmokeSession, plan: Plan, conflicts: Sequence[Conflict], analysis: Analysis) -> None:
    # With made-up inputs, a module may fail at a write that the project's own script shows to be harmless.
    cleared = {(span.path, span.line) for span in analysis.cleared}

    def test(group: Sequence[Conflict]) -> None:
        with session.trial(group) as trial:
            plan.verify(trial, group, lambda _: trial.runs + _MOST_SMOKE_RUNS, harmless_lines=cleared)

    for group in session.groups(conflicts):
        pending = [conflict for conflict in group if not plan.is_settled(conflict)]
        # One run may miss some of them, such as those in another branch.
        while pending:
            test(pending)
            left = [conflict for conflict in pending if not plan.is_settled(conflict)]
            pending = left if len(left) < len(pending) else []
