"""The runs of `apply`: one `search` for each of the user's commands, and then one for each smoke test."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from inplacefix.findings import Conflict, Form, Report
from inplacefix.pipeline.options import Options, Progress
from inplacefix.repair.cases import Cases, Doubt
from inplacefix.repair.choices import proposed
from inplacefix.repair.choose import choose, is_overruled
from inplacefix.repair.confirming import confirm
from inplacefix.repair.proving import Prover
from inplacefix.repair.search import Wanted, search
from inplacefix.sources.settings import RunRecipe
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.smoke.session import SmokeSession
from inplacefix.verify.trial import RunOptions, Trial

_USUAL_RUNS = 3
_MOST_COMMAND_RUNS = 24
_MOST_SMOKE_RUNS = 40  # each is a fork of a process that has torch loaded
_ON_STAND_INS = Doubt("the loop could be run only on stand-ins")
_NO_MODULE_RAN = "No module could be run. Name one with --model and --input, or a command with --run."


def run_options(options: Options, announce: Callable[[str], None] | None) -> RunOptions:
    chosen = RunOptions(options.python, options.device or "auto", options.steps, options.timeout)
    return replace(chosen, announce=announce) if announce else chosen


class Runs:
    """Making it starts to load torch, so that the analysis can go on meanwhile. `stack` ends that process."""

    def __init__(self, workspace: Workspace, options: Options, progress: Progress | None, stack: ExitStack) -> None:
        self._options = run_options(options, progress.announce if progress else None)
        self._commands = _commands(workspace, options)
        self._choose = options.choose
        self.trials: list[Trial] = []  # in the order of their runs
        self._command_trials: list[tuple[str, CommandTrial]] = []
        self._session = None
        if all(recipe.path for recipe in self._commands):  # no command is for the whole project
            self._session = stack.enter_context(SmokeSession(workspace, self._options, options.model, options.inputs))
            self._session.start()

    def verify(
        self, prover: Prover, cases: Cases, conflicts: Sequence[Conflict], wanted: Wanted, sweep: bool
    ) -> tuple[Cases, Report]:
        """The cases after all the runs, and what is to be said of those. `sweep` also runs models without findings."""
        reports = []
        for recipe in self._commands:
            expected = [each for each in conflicts if not recipe.path or each.write.at.path.is_relative_to(recipe.path)]
            cases, report = self._run_command(prover, cases, recipe.run or "", expected, wanted)
            reports.append(report)
        notes = [note for report in reports for note in report.notes]
        ran = [not report.nothing_ran for report in reports]
        if session := self._session:
            cases = self._smoke_test(prover, cases, session, conflicts, wanted)
            cases = self._improvise(prover, cases, session)
            if sweep:
                swept = session.sweep([case.conflict for case in cases.values()], cleared=prover.analysis.cleared)
                cases = self._smoke_test(prover, cases, session, swept.conflicts, wanted)
                notes += [swept.note] if swept.note else []
            cases = confirm(prover, choose(prover, cases) if is_overruled(cases) else cases, session.piece)
            notes += session.notes
            if session.ran or (sweep and session.has_modules):
                ran.append(session.ran)
            if ran and not any(ran):
                notes.append(_NO_MODULE_RAN)
        stopped = any(report.stopped_early for report in reports)
        return cases, Report(notes=tuple(notes), stopped_early=stopped, nothing_ran=bool(ran) and not any(ran))

    def tally(self) -> Iterator[str]:
        """How often each command has been run, and what cut it short."""
        for command, trial in self._command_trials:
            yield f"Ran `{command}` " + {1: "once.", 2: "twice."}.get(trial.runs, f"{trial.runs} times.")
            yield from trial.early_stops

    def _run_command(
        self, prover: Prover, cases: Cases, command: str, expected: Sequence[Conflict], wanted: Wanted
    ) -> tuple[Cases, Report]:
        def most_runs(conflicts: int) -> int:
            most = min(10 + 2 * conflicts, _MOST_COMMAND_RUNS)
            self._options.announce(f"Verifying takes {_USUAL_RUNS} runs as a rule, and stops at about {most}.")
            return most

        trial = CommandTrial(prover.workspace, command, self._options)
        trial.expect(expected)
        self.trials.append(trial)
        self._command_trials.append((command, trial))
        cases = search(prover, cases, trial, expected, wanted, most_runs, self._choose)
        baseline = trial.baseline()
        problem = [f"{baseline.problem[:1].upper()}{baseline.problem[1:].rstrip('.')}."] if baseline.problem else []
        notes = (*baseline.notes, *([] if expected else problem))
        return cases, Report(
            notes=notes, stopped_early=bool(trial.early_stops), nothing_ran=not (baseline.failed or trial.trained)
        )

    def _smoke_test(
        self, prover: Prover, cases: Cases, session: SmokeSession, conflicts: Sequence[Conflict], wanted: Wanted
    ) -> Cases:
        cleared = {(span.path, span.line) for span in prover.analysis.cleared}

        def is_real(conflict: Conflict) -> bool:
            # With made-up inputs, a module may fail at a write that the project's own script shows to be harmless.
            is_cleared = (conflict.write.at.path, conflict.write.at.line) in cleared
            return wanted(conflict) and (not is_cleared or prover.resolver.key(conflict.write) in cases)

        def unsettled(group: Sequence[Conflict]) -> list[Conflict]:
            settled = {key for key, case in cases.items() if case.settlement}
            return [conflict for conflict in group if prover.resolver.key(conflict.write) not in settled]

        for group in session.groups(conflicts):
            pending = unsettled(group)
            while pending:  # one run may miss some of them, such as those in another branch
                known = [cases.get(prover.resolver.key(each.write)) for each in pending]
                trial = session.trial(pending, is_proved=all(case and case.proved for case in known))
                self.trials.append(trial)
                most = trial.runs + _MOST_SMOKE_RUNS
                cases = search(prover, cases, trial, pending, is_real, lambda _: most, self._choose)  # noqa: B023
                left = unsettled(pending)
                pending = left if len(left) < len(pending) else []
        return cases

    def _improvise(self, prover: Prover, cases: Cases, session: SmokeSession) -> Cases:
        """Give the choices that no run has met a trial on stand-ins. It settles nothing else."""
        unmet = {
            key: case.conflict
            for key, case in cases.items()
            if case.is_open and not case.traced and case.conflict.write.form is not Form.BROADCAST
        }
        pending = [key for key in unmet if proposed(prover.workspace, prover.resolver, unmet[key])]
        while pending:
            key = pending.pop(0)
            if trial := session.improvised([unmet[each] for each in (key, *pending)]):
                self.trials.append(trial)
                places = {prover.resolver.key(each.write)[0] for each in trial.baseline().conflicts}
                met = [each for each in (key, *pending) if each[0] in places]
                cases = {**cases, **{each: replace(cases[each], doubt=_ON_STAND_INS) for each in met}}
                pending = [each for each in pending if each not in met]
        return cases


def _commands(workspace: Workspace, options: Options) -> list[RunRecipe]:
    if options.run:
        return [RunRecipe(run=options.run)]
    saved = () if options.model or options.inputs else (recipe for recipe in workspace.settings.recipes if recipe.run)
    return [each for each in saved if not each.path or any(file.is_relative_to(each.path) for file in workspace.files)]
