"""Finds, in few runs, a set of repairs that a trial verifies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from inplacefix.analysis.results import Seen
from inplacefix.findings import Conflict, Harm, Verdict
from inplacefix.repair.merging import Patch
from inplacefix.repair.proposing import combined, edits_of
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Key
from inplacefix.verify.trial import Outcome, Trial
from inplacefix_rules.repairs import targets
from inplacefix_rules.site import Candidate, Kind

_CLASH = Outcome(Verdict.REJECTED, "the edit does not fit together with another")
_OWN_LEAF = "the tensor is a leaf in the smoke test, but your program may compute it, and need the write's gradient"


@dataclass(eq=False)
class Task:
    """One conflict that the run met."""

    conflict: Conflict
    key: Key
    queue: Iterator[Candidate]
    current: Candidate | None = None
    may_follow: bool = True  # another task's edit may be assumed to serve this one too
    refused: list[tuple[Candidate, Outcome]] = field(default_factory=list)
    set_aside: Candidate | None = None  # more idiomatic than `current`, and not itself contradicted

    def advance(self, outcome: Outcome) -> None:
        if self.current:
            self.refused.append((self.current, outcome))
        self.current = next(self.queue, None)


Selection = dict[Task, Candidate]


def _changes_training(task: Task, candidate: Candidate) -> bool:
    """An edit that makes torch allow a write may have been combined with a copy, and has that kind then."""
    is_refused = task.conflict.harm not in (Harm.SAVED, Harm.SILENT)
    return candidate.kind is Kind.TRAINING or (is_refused and candidate.needs_run)


@dataclass(frozen=True)
class Result:
    tasks: list[Task]
    selection: Selection  # the repairs that `outcome` is about
    outcome: Outcome | None  # None if nothing was left to try, or no runs


class Search:
    """`fixed` are repairs that are settled already. `leaves_conflicts`: some in this run are not to be repaired."""

    def __init__(
        self,
        prover: Prover,
        trial: Trial,
        wanted: Callable[[Conflict], bool],
        proved: Mapping[Key, Candidate],
        fixed: Sequence[Candidate],
        most_runs: int,
    ) -> None:
        self._prover = prover
        self._proposer = prover.proposer
        self._resolver = prover.proposer.resolver
        self._trial = trial
        self._wanted = wanted
        self._proved = proved
        self._fixed = fixed
        self._most_runs = most_runs
        self._tasks: list[Task] = []
        self._seen = Seen()

    def run(self, conflicts: Sequence[Conflict], leaves_conflicts: bool) -> Result:
        for conflict in conflicts:
            self._add(conflict)
        while (selection := self._selection()) and self._trial.runs < self._most_runs:
            partial = leaves_conflicts or len(selection) < len(self._tasks)
            outcome = self._attempt(selection, partial)
            if outcome.still_fails and self._learn_what_is_left(selection, outcome):
                continue
            if outcome.still_fails and not partial:
                leaves_conflicts = True
            elif outcome.verdict is Verdict.REJECTED:
                self._blame(selection, outcome)
            elif outcome.verdict is Verdict.VERIFIED:
                return Result(self._tasks, *self._upgraded(selection, outcome, partial))
            else:
                return Result(self._tasks, selection, outcome)
        return Result(self._tasks, {}, None)

    def _add(self, conflict: Conflict) -> None:
        key, at = self._resolver.key(conflict.write), conflict.write.at
        saves = {(save.at.path, save.at.line) for save in conflict.saves}
        self._seen = Seen(self._seen.saves | saves, self._seen.writes | {(at.path, at.line)})
        task = Task(conflict, key, self._ranked(conflict, key), may_follow=key not in self._proved)
        task.current = next(task.queue, None)
        self._tasks.append(task)

    def _ranked(self, conflict: Conflict, key: Key) -> Iterator[Candidate]:
        """What the analysis proves by itself, then what it proves given what the run has shown of unread calls."""
        best = self._proved.get(key)
        yield from [best] if best else []
        guesses = []
        for candidate in self._proposer.candidates(conflict):
            if (best and edits_of([candidate]) == edits_of([best])) or not self._patch([candidate]):
                continue
            if candidate.kind is not Kind.TRAINING and not self._is_proved([candidate]):
                continue
            if self._trial.builds_the_model and self._prover.misses_pickle(conflict, candidate):
                continue
            if not candidate.needs_run and key in self._prover.examine([candidate], self._seen).left:
                continue
            if candidate.is_guess:
                guesses.append(candidate)
            else:
                yield candidate
        yield from guesses

    def _is_proved(self, candidates: Sequence[Candidate]) -> bool:
        return self._prover.examine(candidates).is_safe or self._prover.examine(candidates, self._seen).is_safe

    def _selection(self) -> Selection:
        selection: Selection = {}
        for task in self._tasks:
            leaders = (found for other, found in selection.items() if self._serves(other, found, task))
            if candidate := (task.may_follow and next(leaders, None)) or task.current:
                selection[task] = candidate
        return selection

    def _serves(self, leader: Task, candidate: Candidate, task: Task) -> bool:
        """Once a name has a tensor of its own, the writes after the first need no edit."""
        first, second = (self._resolver.site(each.conflict.write, each.conflict) for each in (leader, task))
        if not first or not second or candidate.kind is Kind.TRAINING or first.fault is not second.fault:
            return False
        if not {save.at for save in second.saves} <= {save.at for save in first.saves}:
            return False
        if candidate.kind is Kind.COPY_AT_SAVE:
            return True
        ours, theirs = ({targets.holder(place).text for place in targets.written(site)} for site in (first, second))
        in_reach = first.at.statement.parent.contains(second.at) and first.at.scope == second.at.scope
        return bool(ours & theirs) and in_reach and first.at.end < second.at.end and not first.flag

    def _patch(self, candidates: Sequence[Candidate]) -> Patch | None:
        return Patch.of(self._proposer.workspace, edits_of([*self._fixed, *candidates]))

    def _attempt(self, selection: Selection, partial: bool) -> Outcome:
        patch = self._patch(list(selection.values()))
        if patch is None:
            return _CLASH
        # A run sees one path. That the edits keep the values on all the others is for the analysis to say.
        copies = [found for found in (*self._fixed, *selection.values()) if found.kind is not Kind.TRAINING]
        if not self._is_proved(copies):
            return _CLASH
        hides_a_write = any(found.kind < Kind.COPY_AT_SAVE for found in copies)
        outcome = self._trial.attempt(patch.workspace, ignore_arguments=hides_a_write, partial=partial)
        resting_on_run = [task.conflict for task, found in selection.items() if _changes_training(task, found)]
        if outcome.verdict is not Verdict.VERIFIED or not resting_on_run:
            return outcome
        leaves = (conflict for conflict in resting_on_run if conflict.harm is Harm.LEAF)
        if self._trial.builds_the_model and not all(map(self._prover.is_always_a_leaf, leaves)):
            return Outcome(Verdict.UNVERIFIED, _OWN_LEAF, "--run with your training command")
        if doubt := self._trial.doubt_about_training(patch.workspace):
            return Outcome(Verdict.UNVERIFIED, doubt, "--run with more --steps, or with options that reach it")
        return outcome

    def _learn_what_is_left(self, selection: Selection, outcome: Outcome) -> bool:
        """Move on wherever the patched code still has a conflict. False if those are all meant to stay."""
        patch = self._patch(list(selection.values()))
        assert patch
        left = [patch.in_original(conflict) for conflict in self._trial.remaining(patch.workspace)]
        by_key = {self._resolver.key(conflict.write): conflict for conflict in left if conflict}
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
                copies = (c for c in self._proposer.candidates(uncovered) if c.kind is Kind.COPY_AT_SAVE)
                if not task.refused or not set(task.refused[-1][0].edits) < set(selection[task].edits):
                    task.queue = chain([combined([selection[task], copy]) for copy in copies][:1], task.queue)
            task.advance(outcome)
        known = {task.key for task in self._tasks}
        new = [conflict for key, conflict in by_key.items() if key not in known and self._wanted(conflict)]
        self._resolver.note(new)
        for conflict in new:
            self._add(conflict)
        return bool(failed or new)

    def _blame(self, selection: Selection, outcome: Outcome) -> None:
        """The numbers differ, and the run does not say which edit is at fault."""
        groups: dict[object, Selection] = {}
        for task, candidate in selection.items():
            groups.setdefault(edits_of([candidate]), {})[task] = candidate
        suspects = sorted(groups.values(), key=lambda group: self._trust(*next(iter(group.items()))))
        if len(suspects) > 2 and self._retreat(selection):
            return
        guilty = suspects[-1]
        for group in suspects[:-1]:
            if self._trial.runs >= self._most_runs:
                return
            alone = self._attempt(group, partial=True)
            if alone.verdict is Verdict.REJECTED and not alone.still_fails:
                guilty, outcome = group, alone
                break
        for task, candidate in guilty.items():
            if candidate is task.current:
                task.advance(outcome)

    def _trust(self, task: Task, candidate: Candidate) -> tuple[bool, bool, bool]:
        return self._proved.get(task.key) is candidate, candidate.kind is Kind.COPY_AT_SAVE, not candidate.is_guess

    def _retreat(self, selection: Selection) -> bool:
        """Copying at every save takes one run, where finding the wrong edits among many would take dozens."""
        retreated = False
        for task, candidate in selection.items():
            unproved = candidate is task.current and self._proved.get(task.key) is not candidate
            if unproved and candidate.kind < Kind.COPY_AT_SAVE and task.set_aside is None:
                rest = list(task.queue)
                safe = next((found for found in rest if found.kind is Kind.COPY_AT_SAVE), None)
                task.queue = iter([found for found in rest if found is not safe])
                if safe:
                    task.set_aside, task.current, retreated = candidate, safe, True
        return retreated

    def _upgraded(self, selection: Selection, outcome: Outcome, partial: bool) -> tuple[Selection, Outcome]:
        """Spend the runs that are left on the edits that were set aside."""
        demoted = [task for task in selection if task.set_aside]
        batches = [demoted[: len(demoted) // 2], demoted[len(demoted) // 2 :]] if len(demoted) > 1 else []
        while batches and not partial and self._trial.runs < self._most_runs:
            batch = batches.pop(0)
            better = {selection[task]: task.set_aside for task in batch if task.set_aside}
            proposal = {task: better.get(candidate, candidate) for task, candidate in selection.items()}
            if (result := self._attempt(proposal, partial)).verdict is Verdict.VERIFIED:
                selection, outcome = proposal, result
            elif len(batch) > 1:
                batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        return selection, outcome
