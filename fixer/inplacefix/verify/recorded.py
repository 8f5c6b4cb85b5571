"""Verdicts from recorded runs, whatever it is that runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inplacefix.findings import Conflict, Form, Harm, Span, Training, Verdict
from inplacefix.probe.limits import EARLY_PASSES, MORE_STEPS
from inplacefix.probe.wire.events import CompilerUsed, FaultReached, StepLimitReached, WentFurther
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Run
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.changes import (
    branches_around,
    deciding_branches,
    edited_statements,
    moves_a_statement,
    statement_at,
    was_only_passed,
)
from inplacefix.verify.choices import changes_first_step, measured_effect, untrained
from inplacefix.verify.comparison import Comparison, compare
from inplacefix.verify.conflicts import as_written, conflicts_of, unlocated
from inplacefix.verify.parting import first_parting
from inplacefix.verify.recording import Mode, Recording, observation
from inplacefix.verify.suites import failing, newly_failing, suite_result, unrepeatable
from inplacefix.verify.trial import Baseline, Outcome, RunOptions

_FEWEST_STEPS = 2
_NEWER_TORCH = "--python with torch 1.13 or newer"


class RecordedTrial(ABC):
    """A `Trial`. No run is made twice, unless to see whether it repeats itself."""

    builds_the_model = False
    notebooks: tuple[Path, ...] = ()

    def __init__(self, workspace: Workspace, options: RunOptions) -> None:
        self.workspace = workspace
        self.options = options
        self._recordings: dict[object, Recording] = {}
        self._faults: dict[str, int] = {}
        self._steps_past_fault: int | None = None
        self._awaited: set[tuple[Path, int, int]] = set()
        self._went_further = False

    @property
    @abstractmethod
    def subject(self) -> str:
        """What runs, as the report names it."""

    @property
    def hint(self) -> str | None:
        """What would help where it cannot be run or does not fail."""
        return None

    @abstractmethod
    def _execute(self, settings: Observation) -> Run:
        """Run the code once."""

    @property
    def runs(self) -> int:
        return len(self._recordings)

    def expect(self, conflicts: Iterable[Conflict]) -> None:
        """Ahead of the first run, which then waits for the branches that an edit to these steps would depend on."""
        for conflict in (each for each in conflicts if each.write.form is Form.STEP and not self.options.steps):
            for span in filter(None, (conflict.write.at, conflict.backward_at)):
                branches = branches_around(self.workspace.source(span.path).tree, [span.line], range(0))
                self._awaited |= {(span.path, *each) for each in branches.items()}

    def runs_through(self, spans: Collection[Span]) -> bool:
        wanted = {(span.path, statement_at(self.workspace.source(span.path), span.line)) for span in spans}
        key = frozenset(wanted)
        if key not in self._recordings:
            self._recordings[key] = self._run(
                observation(self.workspace, Mode.PLAIN, wanted, self.notebooks), self._faults
            )
        run = self._recordings[key]
        return run.error is None and run.steps > 0 and run.ran >= {(path.resolve(), line) for path, line in wanted}

    def doubt_about_training(self, patched: Workspace) -> str | None:
        ran = self._record(patched, Mode.PLAIN).ran | self._ran_under_tracer(patched)
        for path, file in patched.changed.items():
            for line, branch in deciding_branches(file).items():
                if (path.resolve(), branch) in ran and (path.resolve(), line) not in ran:
                    place = file.original.describe_line(file.original_line(line))
                    return f"the run never reached {place} of {path.name}, where the edit could change the training"
        if self._record(self.workspace, Mode.TRACED).has_idle_backward:
            return (
                "a loss adds nothing to the gradients in these steps, so the run cannot tell what the edit does to it"
            )
        return None

    def _ran_under_tracer(self, patched: Workspace) -> set[tuple[Path, int]]:
        return self._record(patched, Mode.TRACED).ran if self._record(patched, Mode.PLAIN).in_place else set()

    def remaining(self, patched: Workspace) -> tuple[Conflict, ...]:
        traced = self._record(patched, Mode.TRACED)
        conflicts = conflicts_of(traced, patched, left_out=self._expecting_the_error)
        if all(conflict.harm is Harm.SILENT for conflict in conflicts):
            suspects = conflicts_of(traced, patched, compiled=True)
            if suspects and self._record(patched, Mode.AS_IS).in_place:
                return conflicts + suspects
        return conflicts

    @cached_property
    def _expecting_the_error(self) -> set[str]:
        """The tests that pass as they are, and fail once the tracer has taken the error away."""
        traced = self._record(self.workspace, Mode.TRACED)
        suspects = {name for name in failing(traced) if traced.tests[name].conflicts}
        if not suspects:
            return set()
        before = self._record(self.workspace, Mode.AS_IS)  # with `-x`, it does not reach every test
        return (suspects & before.tests.keys()) - failing(before)

    def attempt(self, patched: Workspace, *, ignore_arguments: bool = False, partial: bool = False) -> Outcome:
        baseline = self.baseline()
        if not baseline.failed:
            return Outcome(Verdict.UNVERIFIED, baseline.problem or "the original does not fail", baseline.hint)
        run = self._record(patched, Mode.PLAIN)
        error = run.error if run.in_place else None
        if error is None and run.run.said(CompilerUsed) and (compiled := self._record(patched, Mode.AS_IS)).in_place:
            error = compiled.error
        if error and partial and not run.untraceable_torch:
            run = self._record(patched, Mode.TRACED)
        outcome = self._judge(run, patched, ignore_arguments, partial)
        if error is None or outcome.verdict is Verdict.REJECTED:
            return outcome
        if not partial or not (run.untraceable_torch or self._removes_a_conflict(patched)):
            return Outcome(Verdict.REJECTED, f"it still fails with {error}", still_fails=True, unrun=outcome.unrun)
        remark = "another write keeps the program failing, so this was compared under the tracer"
        return replace(outcome, reason="; ".join(filter(None, (outcome.reason, remark))), still_fails=True)

    def attempt_further(self, patched: Workspace, *, ignore_arguments: bool, partial: bool) -> Outcome | None:
        if self.options.steps or self._went_further:
            return None
        if not self._record(self.workspace, Mode.TRACED).run.said(StepLimitReached):
            return None
        self._steps_past_fault = MORE_STEPS
        try:
            outcome = self.attempt(patched, ignore_arguments=ignore_arguments, partial=partial)
            return None if outcome.verdict is Verdict.VERIFIED and self.doubt_about_training(patched) else outcome
        finally:
            self._steps_past_fault = None

    def attempt_choice(self, patched: Workspace, left: int, delays_a_step: bool) -> Outcome:
        reference, run = self._record(self.workspace, Mode.TRACED), self._record(patched, Mode.PLAIN)
        if not run.in_place and run.run.said(CompilerUsed) and self._record(patched, Mode.AS_IS).in_place:
            run = self._record(patched, Mode.AS_IS)
        is_silent = any(conflict.harm is Harm.SILENT for conflict in self.baseline().conflicts)
        if run.in_place or (is_silent and self.remaining(patched)):
            if left and len(self.remaining(patched)) <= left:
                return Outcome(Verdict.UNVERIFIED, "it removes this fault, but another write keeps the program failing")
            return Outcome(Verdict.REJECTED, "with it, backward still needs a value that has been overwritten")
        lost, starves = untrained(reference, run)
        if starves:
            return Outcome(Verdict.REJECTED, f"with it, the optimizer of `{as_written(lost[0])}` gets no gradient")
        if delays_a_step and changes_first_step(reference, run):
            return Outcome(Verdict.REJECTED, "with it, the gradients change while they wait for their step")
        moved = any(map(moves_a_statement, patched.changed.values()))
        differs = bool(compare(reference, run, moved=moved, ignore_arguments=True).difference)
        effect = measured_effect(differs)
        if lost:
            effect += f"; `{as_written(lost[0])}`{f' and {len(lost) - 1} more' * (len(lost) > 1)} would not be trained"
        outcome = replace(self._conclude(reference, run, patched, effect), differs=differs)
        if outcome.verdict is Verdict.VERIFIED and not run.has_finite_gradients:
            return Outcome(Verdict.REJECTED, "with it, the gradients are not finite in any step")
        if outcome.verdict is Verdict.VERIFIED and run.error:
            return Outcome(Verdict.UNVERIFIED, f"with it, the run gets past the fault and then stops: {run.error}")
        return outcome

    def _record(self, workspace: Workspace, mode: Mode, again: bool = False) -> Recording:
        texts = frozenset((path, file.text) for path, file in workspace.changed.items())
        key = (mode, again, self._steps_past_fault, texts)
        is_first_trace = key == (Mode.TRACED, False, None, texts) and workspace is self.workspace
        if is_first_trace and key not in self._recordings:
            marks = {(path, line) for path, *lines in self._awaited for line in lines}
            awaited = tuple((str(path.resolve()), line, test) for path, line, test in self._awaited)
            seeking = self._run(replace(observation(workspace, mode, marks, self.notebooks), awaited=awaited), None)
            self._went_further = bool(seeking.run.said(WentFurther))
            self._faults = {each.scope: each.passes for each in seeking.run.said(FaultReached)}
            # It had stopped taking numbers before a late fault. Now that the place is known, they are taken there.
            is_late = not self.options.steps and max(self._faults.values(), default=0) >= EARLY_PASSES
            self._recordings["seeking" if is_late and seeking.measurements else key] = seeking
        if key not in self._recordings:
            self._recordings[key] = self._run(observation(workspace, mode, (), self.notebooks), self._faults)
        return self._recordings[key]

    def _run(self, settings: Observation, faults: dict[str, int] | None) -> Recording:
        steps = MORE_STEPS if self._went_further else self._steps_past_fault
        return Recording.of(self._execute(replace(settings, faults=faults, steps_past_fault=steps)))

    def baseline(self) -> Baseline:
        return self._baseline

    @cached_property
    def _baseline(self) -> Baseline:
        traced = self._record(self.workspace, Mode.TRACED)
        if version := traced.untraceable_torch:
            problem = f"torch {version} cannot be traced (that needs 1.13), so there are no reference gradients"
            return Baseline(traced.in_place, problem=problem, hint=_NEWER_TORCH)
        conflicts, notes = self.remaining(self.workspace), tuple(unlocated(traced.conflicts))
        if not conflicts and not notes and not traced.in_place:
            failure = f"it could not be run: {traced.error}" if traced.error else None
            if traced.run.timed_out and traced.trained:
                failure = f"no harmful write was seen until {traced.error}"
            return Baseline(False, problem=failure, hint=self._hint_for(traced))
        if conflicts and all(conflict.harm is Harm.SILENT for conflict in conflicts):
            return Baseline(True, conflicts, notes=notes)
        if traced.in_place or self._record(self.workspace, Mode.AS_IS).in_place:
            return Baseline(True, conflicts, notes=notes)
        plain = self._record(self.workspace, Mode.AS_IS)
        problem = f"untraced, it stops with {plain.error}" if plain.error else "untraced, the original does not fail"
        return Baseline(False, conflicts, problem, self._hint_for(plain), notes)

    def _hint_for(self, recording: Recording) -> str | None:
        return "--timeout" if recording.run.timed_out else self.hint

    def _judge(self, run: Recording, patched: Workspace, ignore_arguments: bool, partial: bool) -> Outcome:
        moved = any(map(moves_a_statement, patched.changed.values()))
        set_aside = set(self._expecting_the_error)

        def held_against(mode: Mode, again: Recording | None = None) -> Comparison:
            reference = self._record(self.workspace, mode).without(set_aside)
            return compare(reference, run, moved=moved, ignore_arguments=ignore_arguments, second_reference=again)

        # Repairing a silent write changes the gradients: to those of the values that were saved.
        silent = any(conflict.harm is Harm.SILENT for conflict in self.baseline().conflicts)
        # An explainer's hooks keep each layer's input and output, and are not meant to see them overwritten.
        hooked = any(conflict.hook_at for conflict in self.baseline().conflicts)
        modes = [Mode.CORRECTED, Mode.TRACED] if silent else [Mode.TRACED, *[Mode.CORRECTED] * hooked]
        mode = next((mode for mode in modes if not held_against(mode).difference), modes[0])
        reference, comparison = self._record(self.workspace, mode), held_against(mode)
        if comparison.difference:
            again = self._record(self.workspace, mode, again=True)
            set_aside |= unrepeatable(reference, again)
            if wobble := compare(reference.without(set_aside), again, second_reference=again).difference:
                reason = f"it is not deterministic: between two runs of the original, {wobble}"
                hint = "seed every random generator, and resume no checkpoint"
                if line := first_parting(reference, again, self.workspace):
                    reason += f"; they first part at {line}"
                    hint = f"seed what {line} draws on, and resume no checkpoint"
                return Outcome(Verdict.UNVERIFIED, reason, hint)
            comparison = held_against(mode, again)
        if comparison.difference:
            return Outcome(Verdict.REJECTED, f"with the edit, {comparison.difference}")
        if silent and mode is Mode.TRACED and not (partial and self._removes_a_conflict(patched)):
            return Outcome(Verdict.REJECTED, "backward still reads a changed value", still_fails=True)
        return self._conclude(reference, run, patched, _assumptions(reference, comparison, mode, silent))

    def _conclude(self, reference: Recording, run: Recording, patched: Workspace, assumed: str | None) -> Outcome:
        """The numbers agree as far as both runs go."""
        edited = {(path, line) for path, file in patched.changed.items() for line in edited_statements(file)}
        missed = {(path, line) for path, line in edited if (path.resolve(), line) not in run.ran}
        unrun = frozenset(
            (path, file.original_line(line))
            for path, line in missed
            if not was_only_passed(file := patched.changed[path], line)
        )
        training = Training(self.subject, run.device, run.losses)
        if reference.tests:
            before, after = self._record(self.workspace, Mode.AS_IS), self._record(patched, Mode.PLAIN)
            if broken := newly_failing(reference, before, after):
                return Outcome(Verdict.REJECTED, broken)
            training = Training(self.subject, run.device, (), suite_result(before, after))

        def unverified(reason: str | None, hint: str | None) -> Outcome:
            return Outcome(Verdict.UNVERIFIED, reason, hint, training if run.steps else None, unrun=unrun)

        is_new = run.error is not None and not run.in_place and not run.run.problem
        if is_new and run.error != reference.error and (not reference.error or run.steps < reference.steps):
            return Outcome(Verdict.REJECTED, f"with the edit it stops with {run.error}")
        if edited and missed == edited:
            return unverified("the run does not reach the edited line", self.hint)
        if reference.untraceable_torch:
            proved = f"; with the edit it takes {run.steps} steps without an error" if run.steps else ""
            return unverified(f"{self.baseline().problem}{proved}", _NEWER_TORCH)
        for recording, who in ((reference, "the traced original"), (run, "the edited code")):
            if recording.steps < (_FEWEST_STEPS if recording.was_cut else 1):
                cause = f": {recording.error}" if recording.error else ""
                hint = self._hint_for(recording) if recording.error else "--steps 2"
                return unverified(f"{who} stops before it has trained for two steps{cause}", hint)
        if not reference.has_finite_gradients:  # NaN agrees with NaN, whatever the edit did
            return unverified("the original's gradients are not finite in any step, so they cannot be compared", None)
        if run.steps < _FEWEST_STEPS and not run.tests:
            assumed = "; ".join(filter(None, (assumed, "the program has only one step, and all of it was compared")))
        return Outcome(Verdict.VERIFIED, assumed, training=training, unrun=unrun)

    def _removes_a_conflict(self, patched: Workspace) -> bool:
        before = {_line_of(conflict, self.workspace) for conflict in self.baseline().conflicts}
        return {_line_of(conflict, patched) for conflict in self.remaining(patched)} < before


def _line_of(conflict: Conflict, workspace: Workspace) -> tuple[Path, int, int | None]:
    """A write by its lines before any edit."""
    at, flag = conflict.write.at, conflict.write.flag_at
    flag_line = workspace.source(flag.path).original_line(flag.line) if flag else None
    return at.path, workspace.source(at.path).original_line(at.line), flag_line


def _assumptions(reference: Recording, comparison: Comparison, mode: Mode, silent: bool) -> str | None:
    assumed = reference.assumptions
    if comparison.unconsumed:
        assumed.append(f"nothing reads the gradient of `{min(comparison.unconsumed)}`, which no optimizer updates")
    if mode is Mode.CORRECTED and not silent:
        assumed.append("the hooks are meant to see each tensor as it was before the write")
    elif mode is Mode.CORRECTED:
        assumed.append("backward is meant to use the values that the forward pass used, which changes the gradients")
    return f"assuming that {' and that '.join(assumed)}" if assumed else None
