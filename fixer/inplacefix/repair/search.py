"""The third stage: finds, in few runs, a set of repairs that one trial verifies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from inplacefix.analysis.results import Seen
from inplacefix.findings import Conflict, Evidence, Form, Harm, Verdict
from inplacefix.repair.candidates import candidates
from inplacefix.repair.cases import Case, Cases, Doubt, Settlement, cases_for, source_order, verified_repairs
from inplacefix.repair.choices import proposed
from inplacefix.repair.merging import Patch, edits_of
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Key, Resolver
from inplacefix.verify.trial import Outcome, Trial
from inplacefix_rules.repairs import targets
from inplacefix_rules.site import Candidate, Kind, combined

Wanted = Callable[[Conflict], bool]
"""Tells whether a conflict that a run brings up is the user's concern."""

_CLASH = Outcome(Verdict.REJECTED, "the edit does not fit together with another")
_OWN_FLAGS = "the smoke test builds the model with flags of its own, and not those of the edited file"
_OWN_LEAF = "the tensor is a leaf in the smoke test, but your program may compute it, and need the write's gradient"


def search(
    prover: Prover,
    cases: Cases,
    trial: Trial,
    expected: Sequence[Conflict],
    wanted: Wanted,
    most_runs: Callable[[int], int],
    choose: Sequence[str] = (),
) -> Cases:
    """The cases, with what the trial shows about the `expected` conflicts and any other that it meets and is `wanted`.

    `most_runs` gives the cap for a number of conflicts. No repair is sought if the names in `choose` settle them all.
    """
    resolver, baseline = prover.resolver, trial.baseline()
    reason = "the run did not fail at this write" if baseline.failed else "the original ran without an error"
    doubt = Doubt(baseline.problem or reason, baseline.hint)

    def is_open(conflict: Conflict) -> bool:
        case = cases.get(resolver.key(conflict.write))
        return wanted(conflict) and not (case and case.settlement)

    traced = {resolver.key(each.write): each for each in (_as_known(resolver, cases, c) for c in baseline.conflicts)}
    own = sorted(filter(is_open, traced.values()), key=source_order)
    result = {**cases, **{key: case for key, case in cases_for(resolver, own).items() if key not in cases}}
    for conflict in (*expected, *own):
        case = result.get(key := resolver.key(conflict.write))
        if case and not case.traced:  # a run that missed it says less than one that met it
            works = not (baseline.failed or baseline.conflicts) and _is_refuted(conflict, trial)
            result[key] = replace(case, doubt=doubt, is_refuted=case.is_refuted or works)
    if baseline.problem or not baseline.failed or not own:
        return result
    if choose and all(any(c.name in choose for c in proposed(prover.workspace, resolver, each)) for each in own):
        met = {resolver.key(each.write): each for each in own}
        return result | {key: replace(result[key], settlement=Settlement(each)) for key, each in met.items()}
    fixed = [case.verified for key, case in cases.items() if case.verified and key in traced]
    searcher = _Searcher(prover, result, trial, is_open, fixed, most_runs(len(own)))
    return result | searcher.run(own, leaves_conflicts=len(own) + len(fixed) < len(traced))


def _as_known(resolver: Resolver, cases: Cases, traced: Conflict) -> Conflict:
    """The tracer and the analysis may name different lines for a layer's flag."""
    place, _ = key = resolver.key(traced.write)
    same = [case for known, case in cases.items() if known[0] == place]
    case = cases.get(key) or (same[0] if len(same) == 1 and not traced.write.flag_at else None)
    if case is None:
        return traced
    library_at = None if case.conflict.keys else traced.write.library_at  # or the line that turns a table into a layer
    write = replace(traced.write, flag_at=case.conflict.write.flag_at, library_at=library_at)
    return replace(traced, write=write, conditions=case.conflict.conditions, keys=case.conflict.keys)


def _is_refuted(conflict: Conflict, trial: Trial) -> bool:
    """A run cannot speak against a fault that needs other settings, or arguments that it may not have had."""
    is_plain = conflict.evidence is Evidence.CERTAIN and not (conflict.conditions or conflict.only_compiled)
    is_in_forward = conflict.write.form not in (Form.STEP, Form.BROADCAST) and conflict.harm is Harm.SAVED
    spans = [conflict.write.at, *(save.at for save in conflict.saves)]
    return is_plain and is_in_forward and trial.runs_through(spans)


@dataclass(eq=False)
class _Task:
    """One conflict that the run met, and the candidates that are left for it."""

    conflict: Conflict
    key: Key
    proved: Candidate | None  # by the analysis alone
    queue: Iterator[Candidate]
    current: Candidate | None = None
    may_follow: bool = True  # another task's edit may be assumed to serve this one too
    refused: list[tuple[Candidate, Outcome]] = field(default_factory=list)
    set_aside: Candidate | None = None  # more idiomatic than `current`, and not itself contradicted

    def advance(self, outcome: Outcome) -> None:
        if self.current:
            self.refused.append((self.current, outcome))
        self.current = next(self.queue, None)


_Selection = dict[_Task, Candidate]


@dataclass
class _Searcher:
    """One call of `search`."""

    prover: Prover
    cases: Cases
    trial: Trial
    wanted: Wanted
    fixed: Sequence[Candidate]  # verified by an earlier trial, for conflicts that this one meets too
    most_runs: int
    tasks: list[_Task] = field(default_factory=list)
    seen: Seen = field(default_factory=Seen)

    def run(self, conflicts: Sequence[Conflict], leaves_conflicts: bool) -> dict[Key, Case]:
        """`leaves_conflicts`: some in this run are not to be repaired."""
        self._add(conflicts)
        while (selection := self._selection()) and self.trial.runs < self.most_runs:
            partial = leaves_conflicts or len(selection) < len(self.tasks)
            outcome = self._attempt(selection, partial)
            if outcome.still_fails and self._learn_what_is_left(selection, outcome):
                continue
            if outcome.still_fails and not partial:
                leaves_conflicts = True
            elif outcome.verdict is Verdict.REJECTED:
                self._blame(selection, outcome)
            elif outcome.verdict is Verdict.VERIFIED:
                return self._concluded(*self._upgraded(selection, outcome, partial))
            else:
                return self._concluded(selection, outcome)
        return self._concluded({}, None)

    def _concluded(self, selection: _Selection, outcome: Outcome | None) -> dict[Key, Case]:
        """`outcome` is about the selection. There is none if nothing was left to try, or no runs."""
        fits = Patch.of(self.prover.workspace, edits_of([*verified_repairs(self.cases), *selection.values()]))

        def concluded(task: _Task) -> Case:
            case, candidate = self.cases.get(task.key) or Case(task.conflict), selection.get(task)
            case = replace(case, traced=task.conflict)
            settlement = Settlement(task.conflict, built_the_model=self.trial.builds_the_model)
            if candidate and outcome and outcome.verdict is Verdict.VERIFIED and fits:
                return replace(case, settlement=replace(settlement, verified=(candidate, outcome)))
            if task.refused and (task.current is None or task.proved):
                return replace(case, settlement=replace(settlement, rejected=tuple(task.refused)))
            if candidate and outcome:
                return replace(case, doubt=Doubt(outcome.reason or "the run proves nothing", outcome.hint))
            if task.current:
                return replace(case, doubt=Doubt("the runs that are allowed were used up"))
            return replace(case, settlement=settlement)

        return {task.key: concluded(task) for task in self.tasks}

    def _add(self, conflicts: Sequence[Conflict]) -> None:
        neighbours = [*(each.conflict for each in self.cases.values()), *(t.conflict for t in self.tasks), *conflicts]
        for conflict in conflicts:
            key, at = self.prover.resolver.key(conflict.write), conflict.write.at
            saves = {(save.at.path, save.at.line) for save in conflict.saves}
            self.seen = Seen(self.seen.saves | saves, self.seen.writes | {(at.path, at.line)})
            proved = self.cases[key].proved if key in self.cases else None
            queue = self._ranked(conflict, proved, neighbours)
            self.tasks.append(_Task(conflict, key, proved, queue, next(queue, None), may_follow=proved is None))

    def _ranked(self, conflict: Conflict, best: Candidate | None, neighbours: list[Conflict]) -> Iterator[Candidate]:
        """What the analysis proves by itself, then what it proves given what the run has shown of unread calls."""
        yield from [best] if best else []
        key, guesses = self.prover.resolver.key(conflict.write), []
        for candidate in candidates(self.prover.resolver, conflict, neighbours):
            if (best and edits_of([candidate]) == edits_of([best])) or not self._patch([candidate]):
                continue
            if candidate.needs_proof and not self._is_proved([candidate]):
                continue
            if self.trial.builds_the_model and self.prover.misses_pickle(conflict, candidate):
                continue
            if not candidate.needs_run and key in self.prover.examine([candidate], self.seen).left:
                continue
            if candidate.is_guess:
                guesses.append(candidate)
            else:
                yield candidate
        yield from guesses

    def _is_proved(self, repairs: Sequence[Candidate]) -> bool:
        is_safe = self.prover.examine(repairs).is_safe or self.prover.examine(repairs, self.seen).is_safe
        return is_safe or (self.prover.try_harder() and self._is_proved(repairs))

    def _selection(self) -> _Selection:
        selection: _Selection = {}
        for task in self.tasks:
            leaders = (found for other, found in selection.items() if self._serves(other, found, task))
            if candidate := (task.may_follow and next(leaders, None)) or task.current:
                selection[task] = candidate
        return selection

    def _serves(self, leader: _Task, candidate: Candidate, task: _Task) -> bool:
        """Once a name has a tensor of its own, the writes after the first need no edit."""
        first, second = (self.prover.resolver.site(each.conflict.write, each.conflict) for each in (leader, task))
        if not first or not second or candidate.kind is Kind.TRAINING or first.fault is not second.fault:
            return False
        if not {save.at for save in second.saves} <= {save.at for save in first.saves}:
            return False
        if candidate.kind is Kind.COPY_AT_SAVE:
            return True
        ours, theirs = ({targets.holder(place).text for place in targets.written(site)} for site in (first, second))
        in_reach = first.at.statement.parent.contains(second.at) and first.at.scope == second.at.scope
        return bool(ours & theirs) and in_reach and first.at.end < second.at.end and not first.flag

    def _patch(self, repairs: Sequence[Candidate]) -> Patch | None:
        return Patch.of(self.prover.workspace, edits_of([*self.fixed, *repairs]))

    def _attempt(self, selection: _Selection, partial: bool) -> Outcome:
        patch = self._patch(list(selection.values()))
        if patch is None:
            return _CLASH
        # A run sees one path. That the edits keep the values on all the others is for the analysis to say.
        copies = [found for found in (*self.fixed, *selection.values()) if found.needs_proof]
        if not self._is_proved(copies):
            return _CLASH
        hides_a_write = any(found.kind < Kind.COPY_AT_SAVE for found in copies)
        outcome = self.trial.attempt(patch.workspace, ignore_arguments=hides_a_write, partial=partial)
        edits_a_key = any(source.is_configuration for source in patch.workspace.changed.values())
        if outcome.still_fails and outcome.verdict is Verdict.REJECTED and edits_a_key and self.trial.builds_the_model:
            return Outcome(Verdict.UNVERIFIED, _OWN_FLAGS, "--run with your training command")
        resting_on_run = [task.conflict for task, found in selection.items() if found.changes_training]
        if outcome.verdict is not Verdict.VERIFIED or not resting_on_run:
            return outcome
        leaves = (conflict for conflict in resting_on_run if conflict.harm is Harm.LEAF)
        if self.trial.builds_the_model and not all(map(self.prover.is_always_a_leaf, leaves)):
            return Outcome(Verdict.UNVERIFIED, _OWN_LEAF, "--run with your training command")
        if doubt := self.trial.doubt_about_training(patch.workspace):
            further = self.trial.attempt_further(patch.workspace, ignore_arguments=hides_a_write, partial=partial)
            hint = "--run with more --steps, or with options that reach it"
            return further or Outcome(Verdict.UNVERIFIED, doubt, hint)
        return outcome

    def _learn_what_is_left(self, selection: _Selection, outcome: Outcome) -> bool:
        """Move on wherever the patched code still has a conflict. False if those are all meant to stay."""
        [only, *others] = self.tasks
        if not others and only.conflict.write.form is Form.STEP and len(self.trial.baseline().conflicts) == 1:
            only.advance(outcome)  # a trace could only name the same step again
            return True
        patch = self._patch(list(selection.values()))
        assert patch
        left = [patch.in_original(conflict) for conflict in self.trial.remaining(patch.workspace)]
        by_key = {self.prover.resolver.key(conflict.write): conflict for conflict in left if conflict}
        failed = [task for task in selection if task.key in by_key]
        if None in left:  # in a statement that was moved
            failed += [task for task, found in selection.items() if found.kind is Kind.TRAINING and task not in failed]
        for task in failed:
            if selection[task] is not task.current:
                # If its leader has failed too, the leader's next edit may serve both.
                task.may_follow = any(other.current is selection[task] for other in failed)
                continue
            uncovered = by_key.get(task.key)
            if uncovered and uncovered.harm is Harm.SAVED and task.conflict.harm not in (Harm.SAVED, Harm.SILENT):
                copies = (c for c in candidates(self.prover.resolver, uncovered) if c.kind is Kind.COPY_AT_SAVE)
                if not task.refused or not set(task.refused[-1][0].edits) < set(selection[task].edits):
                    task.queue = chain([combined([selection[task], copy]) for copy in copies][:1], task.queue)
            task.advance(outcome)
        known = {task.key for task in self.tasks}
        new = [conflict for key, conflict in by_key.items() if key not in known and self.wanted(conflict)]
        self._add(new)
        return bool(failed or new)

    def _blame(self, selection: _Selection, outcome: Outcome) -> None:
        """The numbers differ, and the run does not say which edit is at fault."""
        groups: dict[object, _Selection] = {}
        for task, candidate in selection.items():
            groups.setdefault(edits_of([candidate]), {})[task] = candidate
        suspects = sorted(groups.values(), key=lambda group: self._trust(*next(iter(group.items()))))
        if len(suspects) > 2 and self._retreat(selection):
            return
        guilty = suspects[-1]
        for group in suspects[:-1]:
            if self.trial.runs >= self.most_runs:
                return
            alone = self._attempt(group, partial=True)
            if alone.verdict is Verdict.REJECTED and not alone.still_fails:
                guilty, outcome = group, alone
                break
        for task, candidate in guilty.items():
            if candidate is task.current:
                task.advance(outcome)

    def _trust(self, task: _Task, candidate: Candidate) -> tuple[bool, bool, bool]:
        return task.proved is candidate, candidate.kind is Kind.COPY_AT_SAVE, not candidate.is_guess

    def _retreat(self, selection: _Selection) -> bool:
        """Copying at every save takes one run, where finding the wrong edits among many would take dozens."""
        retreated = False
        for task, candidate in selection.items():
            unproved = candidate is task.current and task.proved is not candidate
            if unproved and candidate.kind < Kind.COPY_AT_SAVE and task.set_aside is None:
                rest = list(task.queue)
                safe = next((found for found in rest if found.kind is Kind.COPY_AT_SAVE), None)
                task.queue = iter([found for found in rest if found is not safe])
                if safe:
                    task.set_aside, task.current, retreated = candidate, safe, True
        return retreated

    def _upgraded(self, selection: _Selection, outcome: Outcome, partial: bool) -> tuple[_Selection, Outcome]:
        """Spend the runs that are left on the edits that were set aside."""
        demoted = [task for task in selection if task.set_aside]
        batches = [demoted[: len(demoted) // 2], demoted[len(demoted) // 2 :]] if len(demoted) > 1 else []
        while batches and not partial and self.trial.runs < self.most_runs:
            batch = batches.pop(0)
            better = {selection[task]: task.set_aside for task in batch if task.set_aside}
            proposal = {task: better.get(candidate, candidate) for task, candidate in selection.items()}
            if (result := self._attempt(proposal, partial)).verdict is Verdict.VERIFIED:
                selection, outcome = proposal, result
            elif len(batch) > 1:
                batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        return selection, outcome
