"""Chooses repairs without running anything: the analysis follows the patched code and compares its values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from inplacefix.analysis.results import Seen
from inplacefix.findings import Conflict, Harm, TextEdit
from inplacefix.repair.merging import Patch
from inplacefix.repair.proposing import Copies, Proposer, combined, edits_of
from inplacefix.repair.resolve import Key
from inplacefix_rules.site import Candidate, Kind

if TYPE_CHECKING:
    from inplacefix.analysis.finder import Analysis

_NOT_FOLLOWED = "the analysis does not reach the lines that a repair would change"
_NEW_CONFLICT = "it would make another write harmful"


@dataclass(frozen=True)
class Examination:
    """What the analysis says about a set of edits."""

    followed: bool = True
    objection: str | None = None
    changes_arguments: bool = False
    left: Mapping[Key, Conflict] = field(default_factory=dict)  # in the original's positions
    files: frozenset[Path] = frozenset()  # all that the code around the edits reads

    @property
    def is_safe(self) -> bool:
        return self.followed and self.objection is None


class Prover:
    def __init__(self, proposer: Proposer, analysis: Analysis) -> None:
        self.proposer = proposer
        self.objections: dict[Key, tuple[Candidate, str]] = {}  # the first candidate that was refused, and why
        self.errors: dict[str, None] = {}  # of the analysis itself
        self._analysis = analysis
        self._key = proposer.resolver.key
        self._examined: dict[tuple[frozenset[TextEdit], Seen | None], Examination] = {}

    def examine(self, candidates: Collection[Candidate], seen: Seen | None = None) -> Examination:
        key = edits_of(candidates), seen
        if key not in self._examined:
            self._examined[key] = self._examine(*key)
        return self._examined[key]

    def examiner_among(self, everything: Collection[Candidate]) -> Callable[[Collection[Candidate]], Examination]:
        """The edits must fit together. With all of them in place, it follows the code that reaches some."""
        patch = Patch(self.proposer.workspace, edits_of(everything))
        return lambda some: self._judged(patch, {edit.path for edit in edits_of(some)})

    def _examine(self, edits: frozenset[TextEdit], seen: Seen | None) -> Examination:
        if not edits:
            return Examination(left=self._by_key(self._analysis.conflicts))
        patch = Patch.of(self.proposer.workspace, edits)
        if patch is None:
            return Examination(objection="it does not fit together with another edit")
        return self._judged(patch, None, seen)

    def _judged(self, patch: Patch, focus: Collection[Path] | None, seen: Seen | None = None) -> Examination:
        judgement = self._analysis.judge(patch.workspace, focus, seen)
        if judgement.error:
            self.errors[judgement.error] = None
            return Examination(objection="an internal error kept it from being judged")
        if not judgement.followed:
            return Examination(followed=False)
        if not judgement.keeps_values:
            return Examination(objection=judgement.reason or "it would change a value")
        mapped = [patch.in_original(conflict) for conflict in judgement.conflicts]
        left = self._by_key([*filter(None, mapped), *judgement.elsewhere])
        known = self.examine([]).left.keys() | {self._key(conflict.write) for conflict in judgement.before}
        is_new = None in mapped or not left.keys() <= known
        return Examination(True, _NEW_CONFLICT if is_new else None, judgement.changes_arguments, left, judgement.files)

    def _by_key(self, conflicts: Sequence[Conflict]) -> dict[Key, Conflict]:
        found: dict[Key, Conflict] = {}
        for conflict in conflicts:
            known = found.setdefault(key := self._key(conflict.write), conflict)
            if known is not conflict:
                found[key] = replace(known, saves=tuple(dict.fromkeys((*known.saves, *conflict.saves))))
        return found

    def proved(self, conflict: Conflict, context: Sequence[Candidate] = ()) -> Iterator[Candidate]:
        """The candidates that keep every value, remove this conflict and make no other, best first."""
        for_new_models = []
        for candidate in self._proved(conflict, context):
            if not (reason := self.misses_pickle(conflict, candidate)):
                yield candidate
            elif conflict.backward_at:  # a script is seen to train a new model too
                for_new_models.append(candidate)
            else:
                self.objections[self._key(conflict.write)] = candidate, reason
        yield from for_new_models

    def misses_pickle(self, conflict: Conflict, candidate: Candidate) -> str | None:
        """A layer's flag is set when it is built, and a model that is loaded whole is not built again."""
        flag = conflict.write.flag_at
        if flag and candidate.kind is Kind.OUT_OF_PLACE and (place := self._analysis.unpickled_at()):
            return f"it does not reach the pickled model that {place} loads; set `inplace = False` on its layer there"
        return None

    def is_always_a_leaf(self, conflict: Conflict) -> bool:
        """Whether the analysis finds the write refused for that reason, and no script that gets away with it."""
        found = self.examine([]).left.get(self._key(conflict.write))
        return found is not None and found.harm is Harm.LEAF and found.write.at not in self._analysis.differentiated

    def _proved(self, conflict: Conflict, context: Sequence[Candidate]) -> Iterator[Candidate]:
        key = self._key(conflict.write)
        for rung in self.proposer.rungs(conflict.write, conflict):
            candidate = rung if isinstance(rung, Candidate) else self._protect(key, conflict, rung, context)
            if candidate is None or candidate.needs_run:
                continue
            found = self.examine([*context, candidate])
            if not found.is_safe:
                self.objections.setdefault(key, (candidate, found.objection or _NOT_FOLLOWED))
            elif key not in found.left:
                yield candidate
            elif conflict.harm is not Harm.SAVED and found.left[key].harm is Harm.SAVED:
                # Torch now allows the write, which turns out to spoil a save.
                uncovered = found.left[key]
                for copies in self.proposer.rungs(uncovered.write, uncovered):
                    if isinstance(copies, list) and (
                        more := self._protect(key, uncovered, copies, [*context, candidate])
                    ):
                        yield combined([candidate, more])

    def _protect(self, key: Key, conflict: Conflict, copies: Copies, context: Sequence[Candidate]) -> Candidate | None:
        """Take one save after another, and keep a copy only if that save is then gone."""
        chosen: list[Candidate] = []
        left: Conflict | None = conflict
        for options in copies:
            for option in options if left else ():
                found = self.examine([*context, *chosen, option])
                after = found.left.get(key)
                if found.objection:
                    self.objections.setdefault(key, (option, found.objection))
                if found.is_safe and not option.needs_run and self._count(after) < self._count(left):
                    chosen.append(option)
                    left = after
                    break
        return combined(chosen) if chosen and left is None else None

    def _count(self, conflict: Conflict | None) -> int:
        save_key = self.proposer.resolver.save_key
        return len({(save_key(save), save.callers) for save in conflict.saves}) if conflict else -1

    def choose(self, conflicts: Sequence[Conflict], context: Sequence[Candidate] = ()) -> dict[Key, Candidate]:
        """A repair for each conflict that has one, such that all of them hold together."""
        groups = _related(conflicts)
        chosen = {key: found for group in groups for key, found in self._choose_in_turn(group, context).items()}
        if len(groups) > 1 and chosen:
            together = self.examine([*context, *chosen.values()])
            if not together.is_safe or not chosen.keys().isdisjoint(together.left):
                return self._choose_in_turn(conflicts, context)
        return chosen

    def _choose_in_turn(self, conflicts: Sequence[Conflict], context: Sequence[Candidate]) -> dict[Key, Candidate]:
        reported = self.examine([]).left
        keys = [key for conflict in conflicts if (key := self._key(conflict.write)) in reported]
        taken: list[Candidate] = []
        for key in keys:
            conflict = self.examine([*context, *taken]).left.get(key)
            if conflict and (candidate := next(self.proved(conflict, [*context, *taken]), None)):
                taken.append(candidate)
        taken = self._without_needless(taken, context)
        # One edit may remove several conflicts. Each is credited to the edit with which it goes.
        chosen: dict[Key, Candidate] = {}
        for count, candidate in enumerate((*context[-1:], *taken), 0 if context else 1):
            left = self.examine([*context, *taken[:count]]).left
            for key in keys:
                if key not in left:
                    chosen.setdefault(key, self._remover(key, context) if count == 0 else candidate)
        return chosen

    def _remover(self, key: Key, context: Sequence[Candidate]) -> Candidate:
        alone = ((candidate, self.examine([candidate])) for candidate in context)
        return next((each for each, found in alone if found.is_safe and key not in found.left), combined(context))

    def _without_needless(self, taken: list[Candidate], context: Sequence[Candidate]) -> list[Candidate]:
        """A later copy may have made an earlier edit pointless."""
        left = self.examine([*context, *taken]).left.keys()
        for index, candidate in enumerate(list(taken)):
            others = [other for other in taken if other is not candidate]
            if any(later.kind > candidate.kind for later in others[index:]):
                found = self.examine([*context, *others])
                if found.is_safe and found.left.keys() <= left:
                    taken = others
        return taken


def _related(conflicts: Sequence[Conflict]) -> list[list[Conflict]]:
    """Conflicts that share no file are repaired apart, which keeps each question to the analysis small."""
    groups: list[tuple[set[Path], list[int]]] = []
    for index, conflict in enumerate(conflicts):
        spans = (conflict.write.at, conflict.write.flag_at, *(save.at for save in conflict.saves))
        paths, members = {span.path for span in spans if span}, [index]
        for group in [group for group in groups if group[0] & paths]:
            groups.remove(group)
            paths, members = paths | group[0], members + group[1]
        groups.append((paths, members))
    return [[conflicts[index] for index in sorted(members)] for _, members in groups]
