"""Gathers what the analysis and the runs say about each conflict, and turns it into findings."""

from __future__ import annotations

import ast
import os
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inplacefix.findings import Conflict, Evidence, Finding, Form, Harm, Verdict, Write
from inplacefix.parallel import Advance
from inplacefix.repair.harmless import rewrite_harmless
from inplacefix.repair.merging import Patch
from inplacefix.repair.proposing import Proposer, as_repair, edits_of
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Key
from inplacefix.repair.search import Result, Search, Task
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.trial import Outcome, Trial
from inplacefix_rules.site import Candidate, Kind

if TYPE_CHECKING:
    from inplacefix.analysis.finder import Analysis

_KEEPS_VALUES = "the analysis shows that the edit keeps every value"
_NOT_RUN = "nothing was run"
_NOT_REACHED = "the run did not fail at this write"
_WORKS = "{}, although it went through the save and the write, so the code may work as it is"
_A_CHOICE = "the repair is a choice about the training"


class Plan:
    """`wanted` says whether a conflict that a run brings up is the user's concern."""

    def __init__(
        self,
        workspace: Workspace,
        analysis: Analysis,
        conflicts: Sequence[Conflict],
        wanted: Callable[[Conflict], bool],
    ) -> None:
        self._workspace = workspace
        self._proposer = Proposer(workspace)
        self._prover = Prover(self._proposer, analysis)
        self._key = self._proposer.resolver.key
        self._wanted = wanted
        self._conflicts: dict[Key, Conflict] = {}
        self.add(conflicts)
        self._proved = self._prover.choose(list(self._conflicts.values()))
        self._settled: dict[Key, Finding] = {}
        self._written: dict[Key, Candidate] = {}  # the accepted repairs among the settled
        self._refuted: set[Key] = set()
        self._unproved: dict[Key, tuple[str, str | None]] = {}  # why no run settled it, and the flag that would help

    def add(self, conflicts: Iterable[Conflict]) -> None:
        ordered = sorted(conflicts, key=lambda conflict: in_source_order(conflict.write))
        self._proposer.resolver.note(ordered)
        for conflict in ordered:
            self._conflicts.setdefault(self._key(conflict.write), conflict)

    def is_settled(self, conflict: Conflict) -> bool:
        return self._key(conflict.write) in self._settled

    @property
    def conflicts(self) -> list[Conflict]:
        return list(self._conflicts.values())

    @property
    def internal_errors(self) -> tuple[str, ...]:
        return tuple(self._prover.errors)

    def verify(
        self,
        trial: Trial,
        expected: Iterable[Conflict],
        most_runs: Callable[[int], int],
        harmless_lines: Collection[tuple[Path, int]] = (),
    ) -> None:
        """Settle the conflicts that the trial meets. `most_runs` gives the cap for a number of them."""

        def is_open(conflict: Conflict) -> bool:
            is_harmless = (conflict.write.at.path, conflict.write.at.line) in harmless_lines
            is_reported = self._key(conflict.write) in self._conflicts
            return (is_reported or not is_harmless) and self._wanted(conflict) and not self.is_settled(conflict)

        baseline = trial.baseline()
        reason = baseline.problem or (_NOT_REACHED if baseline.failed else "the original ran without an error")
        for conflict in expected:
            self._unproved[key := self._key(conflict.write)] = reason, baseline.hint
            if not (baseline.failed or baseline.conflicts) and _is_refuted(conflict, trial):
                self._refuted.add(key)
        traced = {self._key(conflict.write): conflict for conflict in map(self._as_known, baseline.conflicts)}
        own = {key: conflict for key, conflict in traced.items() if is_open(conflict)}
        self.add(own.values())
        if baseline.problem or not baseline.failed:
            self._unproved |= dict.fromkeys(own, (reason, baseline.hint))
        elif own:
            fixed = [candidate for key, candidate in self._written.items() if key in traced]
            search = Search(self._prover, trial, is_open, self._proved, fixed, most_runs(len(own)))
            ordered = sorted(own.values(), key=lambda conflict: in_source_order(conflict.write))
            self._record(search.run(ordered, leaves_conflicts=len(own) + len(fixed) < len(traced)), trial)

    def _as_known(self, traced: Conflict) -> Conflict:
        """The tracer and the analysis may name different lines for a layer's flag."""
        place, _ = key = self._key(traced.write)
        same = [conflict for known, conflict in self._conflicts.items() if known[0] == place]
        static = self._conflicts.get(key) or (same[0] if len(same) == 1 and not traced.write.flag_at else None)
        if static is None:
            return traced
        write = replace(traced.write, flag_at=static.write.flag_at)
        return replace(traced, write=write, conditions=static.conditions)

    def _record(self, result: Result, trial: Trial) -> None:
        self.add(task.conflict for task in result.tasks)
        outcome = result.outcome
        fits = Patch.of(self._workspace, edits_of([*self._written.values(), *result.selection.values()]))
        for task in result.tasks:
            candidate = result.selection.get(task)
            if candidate and outcome and outcome.verdict is Verdict.VERIFIED and fits:
                self._written[task.key] = candidate
                missed = self._prover.misses_pickle(task.conflict, candidate) if trial.builds_the_model else None
                verdict = Verdict.UNVERIFIED if outcome.still_fails or missed else Verdict.VERIFIED
                finding = Finding(task.conflict.write, task.conflict, as_repair(candidate), verdict, True)
                reason = _sentences(outcome.reason, missed, self._unrun(candidate, outcome))
                self._settled[task.key] = replace(finding, reason=reason, training=outcome.training)
            elif task.refused and (task.current is None or task.key in self._proved):
                self._settled[task.key] = self._refusal(task)
            elif candidate and outcome:
                self._unproved[task.key] = outcome.reason or "the run proves nothing", outcome.hint
            elif task.current:
                self._unproved[task.key] = "the runs that are allowed were used up", None
            else:
                self._settled[task.key] = self._advice(task.conflict, ran=True)

    def _unrun(self, candidate: Candidate, outcome: Outcome) -> str | None:
        for edit in candidate.edits:
            source = self._workspace.source(edit.path)
            if (edit.path, line := source.line_at(edit.start)) in outcome.unrun:
                return f"the edit at {source.describe_line(line)} never ran, and rests on the analysis alone"
        return None

    def _refusal(self, task: Task) -> Finding:
        candidate, outcome = task.refused[0]
        if all(refused.kind is Kind.TRAINING for refused, _ in task.refused):
            reason = f"no edit that was tried leaves the training as it is, so {_A_CHOICE}"
            return replace(self._advice(task.conflict, ran=True), reason=reason)
        finding = Finding(task.conflict.write, task.conflict, as_repair(candidate), Verdict.REJECTED)
        return replace(finding, reason=outcome.reason, advice=self._proposer.advice(task.conflict))

    def findings(
        self, require_verified: bool, harmless: Sequence[Write] = (), progress: Advance | None = None
    ) -> list[Finding]:
        still_open = {key: conflict for key, conflict in self._conflicts.items() if key not in self._settled}
        chosen = self._chosen_beside_settled({k: each for k, each in still_open.items() if k not in self._refuted})
        found = [
            replace(finding, accepted=False)
            if require_verified and finding.verdict is not Verdict.VERIFIED
            else finding
            for finding in self._settled.values()
        ]
        verified = {finding.repair for finding in found if finding.verdict is Verdict.VERIFIED}
        for key, conflict in still_open.items():
            reason, hint = self._unproved.get(key, (_NOT_RUN, None))
            if key in self._refuted:
                shown = as_repair(self._proved[key]) if key in self._proved else None
                found.append(
                    Finding(conflict.write, conflict, shown, Verdict.UNVERIFIED, False, _WORKS.format(reason), hint)
                )
            elif candidate := chosen.get(key):
                accepted = not require_verified or as_repair(candidate) in verified
                missed = self._prover.misses_pickle(conflict, candidate)
                reason = _sentences(f"{reason}, but {_KEEPS_VALUES}", missed) or reason
                found.append(
                    Finding(conflict.write, conflict, as_repair(candidate), Verdict.UNVERIFIED, accepted, reason, hint)
                )
            else:
                found.append(self._unrepaired(key, conflict))
        context = [candidate for candidate in (*self._written.values(), *chosen.values()) if not candidate.needs_run]
        reason = f"the write fails nowhere, and {_KEEPS_VALUES}"
        for write, candidate in rewrite_harmless(self._prover, harmless, context, progress) if harmless else ():
            if self._fits(candidate):
                found.append(
                    Finding(write, None, as_repair(candidate), Verdict.UNVERIFIED, not require_verified, reason)
                )
        return sorted(found, key=lambda finding: in_source_order(finding.write))

    def _chosen_beside_settled(self, still_open: dict[Key, Conflict]) -> dict[Key, Candidate]:
        """The analysis's choices were made as a set, so they are made again where a run has overruled one."""
        overruled = self._settled.keys() | self._refuted
        if not still_open or all(self._proved.get(key) is self._written.get(key) for key in overruled):
            return {key: found for key, found in self._proved.items() if key not in self._refuted}
        context = list(dict.fromkeys(found for found in self._written.values() if not found.needs_run))
        chosen = self._prover.choose(
            list(still_open.values()), context if self._prover.examine(context).is_safe else []
        )
        refused = {finding.repair for finding in self._settled.values() if finding.verdict is Verdict.REJECTED}
        return {key: found for key, found in chosen.items() if as_repair(found) not in refused and self._fits(found)}

    def _fits(self, candidate: Candidate) -> bool:
        written = self._written.values()
        return not written or Patch.of(self._workspace, edits_of([*written, candidate])) is not None

    def _unrepaired(self, key: Key, conflict: Conflict) -> Finding:
        finding = self._advice(conflict, ran=False)
        reason, hint = self._unproved.get(key, (_NOT_RUN, None))
        first = next(self._proposer.candidates(conflict), None)
        if first and first.needs_run and conflict.harm is Harm.LEAF:
            reason = f"{reason}, and this edit is written only when a run has verified it"
            return Finding(
                conflict.write, conflict, as_repair(first), Verdict.UNVERIFIED, False, reason, hint or finding.hint
            )
        if key in self._unproved:
            return replace(finding, reason=_sentences(finding.reason, reason), hint=hint or finding.hint)
        return finding

    def _advice(self, conflict: Conflict, ran: bool) -> Finding:
        refused, objection = self._prover.objections.get(self._key(conflict.write), (None, None))
        needs_run = any(candidate.needs_run for candidate in self._proposer.candidates(conflict))
        if objection:
            reason = f"no edit is provably right. The one shown is the plainest, but {objection}"
        elif needs_run:
            reason = "only a run can show whether an edit leaves the training as it is"
        elif conflict.write.form in (Form.STEP, Form.BROADCAST):
            reason = _A_CHOICE
        else:
            reason = "no edit within the given paths separates the write from the save"
        hint = self._run_hint(conflict) if (needs_run or objection) and not ran else None
        advice = self._proposer.advice(conflict)
        shown = as_repair(refused) if refused else None
        return Finding(conflict.write, conflict, shown, Verdict.ADVICE, reason=reason, hint=hint, advice=advice)

    def _run_hint(self, conflict: Conflict) -> str:
        site = self._proposer.resolver.site(conflict.write, conflict)
        start = site and site.frames[0]
        is_script = start and isinstance(start.scope.node, ast.Module) and start.source.path.suffix == ".py"
        script = os.path.relpath(start.source.path) if start and is_script else "YOUR_SCRIPT.py"
        command = shlex.join(["python", script])
        return shlex.join(["inplacefix", "apply", os.path.relpath(self._workspace.root), "--run", command])


def _is_refuted(conflict: Conflict, trial: Trial) -> bool:
    """A run cannot speak against a fault that needs other settings, or arguments that it may not have had."""
    is_plain = conflict.evidence is Evidence.CERTAIN and not (conflict.conditions or conflict.only_compiled)
    is_in_forward = conflict.write.form not in (Form.STEP, Form.BROADCAST) and conflict.harm is Harm.SAVED
    spans = [conflict.write.at, *(save.at for save in conflict.saves)]
    return is_plain and is_in_forward and trial.runs_through(spans)


def in_source_order(write: Write) -> tuple[object, ...]:
    """By line, and within a line in the order of evaluation."""
    return write.at.path, write.at.line, write.at.end_line, write.at.end_column, write.flag_at or write.at


def _sentences(*parts: str | None) -> str | None:
    return "; ".join(part.rstrip(".") for part in parts if part) or None
