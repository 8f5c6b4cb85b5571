"""Picks a repair for each conflict by the analysis alone, such that all of them hold together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from inplacefix.findings import Conflict, Harm
from inplacefix.repair.candidates import Copies, rungs
from inplacefix.repair.cases import Cases, Objection, verified_repairs
from inplacefix.repair.halving import holding
from inplacefix.repair.merging import edits_of, fit_together
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Key
from inplacefix_rules.site import Candidate, combined

_NOT_FOLLOWED = "the analysis does not reach the lines that a repair would change"


def choose(prover: Prover, cases: Cases) -> Cases:
    """Give each open case its proved repair, beside those that runs have verified and never one that they rejected."""
    still_open = {key: case for key, case in cases.items() if case.is_open}
    if not still_open:
        return cases
    verified = verified_repairs(cases)
    context = [candidate for candidate in verified if not candidate.needs_run]
    chooser = _Chooser(prover)
    context = context if not context or prover.examine(context).is_safe else []
    chosen: dict[Key, Candidate] = {}

    def choose_the_rest() -> bool:
        refused = chooser.objections.keys() - chosen.keys()
        rest = [case.conflict for key, case in still_open.items() if key in refused or not refused]
        chooser.objections.clear()
        chosen.update(chooser.choose(rest, [*context, *chosen.values()]))
        return chooser.objections.keys() <= chosen.keys()

    prover.insist(choose_the_rest)
    settlements = filter(None, (case.settlement for case in cases.values()))
    rejected = {edits_of([candidate]) for settlement in settlements for candidate, _ in settlement.rejected}
    for key, case in still_open.items():
        found = chosen.get(key)
        if found and (edits_of([found]) in rejected or not fit_together(prover.workspace, verified, found)):
            found = None
        still_open[key] = replace(case, proved=found, objection=case.objection or chooser.objections.get(key))
    return {**cases, **still_open}


def is_overruled(cases: Cases) -> bool:
    """Whether a run has gone against `choose`. Its choices hold as a set, so the rest must then be made again."""
    return any(not case.is_open and case.proved is not case.verified for case in cases.values())


def proved_repairs(prover: Prover, conflict: Conflict) -> Iterator[Candidate]:
    """The candidates that keep every value, remove this conflict and make no other, best first."""
    return _Chooser(prover).proved(conflict, ())


@dataclass
class _Chooser:
    """One call of `choose`. A `context` holds the repairs that are in place already."""

    prover: Prover
    objections: dict[Key, Objection] = field(default_factory=dict)  # to the first candidate that was refused

    def choose(self, conflicts: Sequence[Conflict], context: Sequence[Candidate]) -> dict[Key, Candidate]:
        groups = _related(conflicts)
        chosen = {key: found for group in groups for key, found in self._for_group(group, context).items()}
        if len(groups) > 1 and chosen:
            together = self.prover.examine([*context, *chosen.values()])
            if not together.is_safe or not chosen.keys().isdisjoint(together.left):
                return self._in_turn(conflicts, context)
        return chosen

    def _for_group(self, conflicts: Sequence[Conflict], context: Sequence[Candidate]) -> dict[Key, Candidate]:
        """Each question costs a reading of the file, so conflicts that share no line are first asked about at once."""
        prover = self.prover
        uses = Counter(line for conflict in conflicts for line in _lines(conflict))
        firsts: dict[Key, Candidate] = {}
        for conflict in conflicts if len(conflicts) > 2 else ():
            key = prover.resolver.key(conflict.write)
            if key in prover.reported and all(uses[line] == 1 for line in _lines(conflict)):
                first = next(rungs(prover.resolver, conflict.write, conflict), None)
                if isinstance(first, Candidate) and not (first.needs_run or prover.misses_pickle(conflict, first)):
                    firsts[key] = first

        def hold(keys: Sequence[Key], taken: Sequence[Key]) -> bool:
            found = prover.examine([*context, *(firsts[key] for key in (*taken, *keys))]) if keys[1:] else None
            return found is not None and found.is_safe and found.left.keys().isdisjoint(keys)

        chosen = {key: firsts[key] for key in holding(list(firsts), hold)}
        rest = [conflict for conflict in conflicts if prover.resolver.key(conflict.write) not in chosen]
        return chosen | self._in_turn(rest, [*context, *chosen.values()])

    def _in_turn(self, conflicts: Sequence[Conflict], context: Sequence[Candidate]) -> dict[Key, Candidate]:
        prover = self.prover
        keys = [key for conflict in conflicts if (key := prover.resolver.key(conflict.write)) in prover.reported]
        taken: list[Candidate] = []
        for key in keys:
            conflict = prover.examine([*context, *taken]).left.get(key)
            if conflict and (candidate := next(self.proved(conflict, [*context, *taken]), None)):
                taken.append(candidate)
        return _credited(prover, keys, _without_needless(prover, taken, context), context)

    def proved(self, conflict: Conflict, context: Sequence[Candidate]) -> Iterator[Candidate]:
        key, for_new_models = self.prover.resolver.key(conflict.write), []
        for candidate in self._removing(key, conflict, context):
            if not (reason := self.prover.misses_pickle(conflict, candidate)):
                yield candidate
            elif conflict.backward_at:  # a script is seen to train a new model too
                for_new_models.append(candidate)
            else:
                self.objections[key] = Objection(candidate, reason)
        yield from for_new_models

    def _removing(self, key: Key, conflict: Conflict, context: Sequence[Candidate]) -> Iterator[Candidate]:
        for rung in rungs(self.prover.resolver, conflict.write, conflict):
            candidate = rung if isinstance(rung, Candidate) else self._protect(key, conflict, rung, context)
            if candidate is None or candidate.needs_run:
                continue
            found = self.prover.examine([*context, candidate])
            if not found.is_safe:
                self.objections.setdefault(key, Objection(candidate, found.objection or _NOT_FOLLOWED))
            elif (left := found.left.get(key)) is None:
                yield candidate
            elif conflict.harm is not Harm.SAVED and left.harm is Harm.SAVED:
                # Torch now allows the write, which turns out to spoil a save.
                for copies in rungs(self.prover.resolver, left.write, left):
                    if isinstance(copies, list) and (more := self._protect(key, left, copies, [*context, candidate])):
                        yield combined([candidate, more])

    def _protect(self, key: Key, conflict: Conflict, copies: Copies, context: Sequence[Candidate]) -> Candidate | None:
        """Take one save after another, and keep a copy only if that save is then gone."""
        chosen: list[Candidate] = []
        left: Conflict | None = conflict
        for options in copies:
            for option in options if left else ():
                found = self.prover.examine([*context, *chosen, option])
                after = found.left.get(key)
                if found.objection:
                    self.objections.setdefault(key, Objection(option, found.objection))
                if found.is_safe and not option.needs_run and self._saves(after) < self._saves(left):
                    chosen.append(option)
                    left = after
                    break
        return combined(chosen) if chosen and left is None else None

    def _saves(self, conflict: Conflict | None) -> int:
        save_key = self.prover.resolver.save_key
        return len({(save_key(save), save.callers) for save in conflict.saves}) if conflict else -1


def _without_needless(prover: Prover, taken: list[Candidate], context: Sequence[Candidate]) -> list[Candidate]:
    """A later copy may have made an earlier edit pointless."""
    left = prover.examine([*context, *taken]).left.keys()
    for candidate in list(taken):
        others = [other for other in taken if other is not candidate]
        if any(later.kind > candidate.kind for later in taken[taken.index(candidate) + 1 :]):
            found = prover.examine([*context, *others])
            if found.is_safe and found.left.keys() <= left:
                taken = others
    return taken


def _credited(
    prover: Prover, keys: Sequence[Key], taken: Sequence[Candidate], context: Sequence[Candidate]
) -> dict[Key, Candidate]:
    """One edit may remove several conflicts. Each is credited to the edit with which it goes."""
    chosen: dict[Key, Candidate] = {}
    for key in keys:
        if key not in prover.examine(context).left:
            alone = ((each, prover.examine([each])) for each in context)
            removers = (each for each, found in alone if found.is_safe and key not in found.left)
            chosen[key] = next(removers, None) or combined(context)
    for count, candidate in enumerate(taken, 1):
        left = prover.examine([*context, *taken[:count]]).left
        chosen |= {key: candidate for key in keys if key not in left and key not in chosen}
    return chosen


def _lines(conflict: Conflict) -> set[tuple[Path, int]]:
    spans = (conflict.write.at, conflict.write.flag_at, *conflict.keys, *(save.at for save in conflict.saves))
    return {(span.path, span.line) for span in spans if span}


def _related(conflicts: Sequence[Conflict]) -> list[list[Conflict]]:
    """Conflicts that share no file are repaired apart, which keeps each question to the analysis small."""
    groups: list[tuple[set[Path], list[int]]] = []
    for index, conflict in enumerate(conflicts):
        paths, members = {path for path, _ in _lines(conflict)}, [index]
        for group in [group for group in groups if group[0] & paths]:
            groups.remove(group)
            paths, members = paths | group[0], members + group[1]
        groups.append((paths, members))
    return [[conflicts[index] for index in sorted(members)] for _, members in groups]
