"""Asks the analysis about edits: it follows the patched code, and compares its values with the original's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from inplacefix.analysis.finder import Analysis
from inplacefix.analysis.results import Seen
from inplacefix.findings import Conflict, Harm, TextEdit
from inplacefix.repair.merging import Patch, edits_of
from inplacefix.repair.resolve import Key, Resolver
from inplacefix.sources.workspace import Workspace
from inplacefix_rules.site import Candidate, Kind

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
    """It remembers its answers. Only `try_harder` can turn a refusal."""

    def __init__(self, workspace: Workspace, analysis: Analysis) -> None:
        self.workspace = workspace
        self.resolver = Resolver(workspace)
        self.errors: dict[str, None] = {}  # of the analysis itself, which the report has to show
        self.analysis = analysis
        self._examined: dict[tuple[frozenset[TextEdit], Seen | None], Examination] = {}

    @cached_property
    def reported(self) -> Mapping[Key, Conflict]:
        """The conflicts that the analysis finds in the unedited code."""
        return self._by_key(self.analysis.conflicts)

    def examine(self, candidates: Collection[Candidate], seen: Seen | None = None) -> Examination:
        key = edits_of(candidates), seen
        if key not in self._examined:
            self._examined[key] = self._examine(*key)
        return self._examined[key]

    def insist(self, succeeds: Callable[[], bool]) -> bool:
        """If it fails on the cheap routes, it is tried again on all."""
        return succeeds() or (self.try_harder() and succeeds())

    def try_harder(self) -> bool:
        """Whether the analysis can do more about a refusal, at a much higher cost. It will from now on."""
        can_do_more = self.analysis.try_harder()
        self._examined = {key: each for key, each in self._examined.items() if each.is_safe or not can_do_more}
        return can_do_more

    def examiner_among(self, everything: Collection[Candidate]) -> Callable[[Collection[Candidate]], Examination]:
        """The edits must fit together. With all of them in place, it follows the code that reaches some."""
        patch = Patch(self.workspace, edits_of(everything))
        return lambda some: self._judged(patch, {edit.path for edit in edits_of(some)})

    def _examine(self, edits: frozenset[TextEdit], seen: Seen | None) -> Examination:
        if not edits:
            return Examination(left=self.reported)
        patch = Patch.of(self.workspace, edits)
        if patch is None:
            return Examination(objection="it does not fit together with another edit")
        return self._judged(patch, None, seen)

    def _judged(self, patch: Patch, focus: Collection[Path] | None, seen: Seen | None = None) -> Examination:
        judgement = self.analysis.judge(patch.workspace, focus, seen)
        if judgement.error:
            self.errors[judgement.error] = None
            return Examination(objection="an internal error kept it from being judged")
        if not judgement.followed:
            return Examination(followed=False)
        if not judgement.keeps_values:
            return Examination(objection=judgement.reason or "it would change a value")
        mapped = [patch.in_original(conflict) for conflict in judgement.conflicts]
        left = self._by_key([*filter(None, mapped), *judgement.elsewhere])
        known = self.reported.keys() | {self.resolver.key(conflict.write) for conflict in judgement.before}
        is_new = None in mapped or not left.keys() <= known
        return Examination(True, _NEW_CONFLICT if is_new else None, judgement.changes_arguments, left, judgement.files)

    def _by_key(self, conflicts: Sequence[Conflict]) -> dict[Key, Conflict]:
        found: dict[Key, Conflict] = {}
        for conflict in conflicts:
            known = found.setdefault(key := self.resolver.key(conflict.write), conflict)
            if known is not conflict:
                saves, keys = dict.fromkeys(known.saves + conflict.saves), dict.fromkeys(known.keys + conflict.keys)
                found[key] = replace(known, saves=tuple(saves), keys=tuple(keys))
        return found

    def misses_pickle(self, conflict: Conflict, candidate: Candidate) -> str | None:
        """A layer's flag is set when it is built, and a model that is loaded whole is not built again."""
        flag = conflict.write.flag_at
        if flag and candidate.kind is Kind.OUT_OF_PLACE and (place := self.analysis.unpickled_at()):
            return f"it does not reach the pickled model that {place} loads; set `inplace = False` on its layer there"
        return None

    def is_always_a_leaf(self, conflict: Conflict) -> bool:
        """Whether the analysis finds the write refused for that reason, and no script that gets away with it."""
        found = self.reported.get(self.resolver.key(conflict.write))
        return found is not None and found.harm is Harm.LEAF and found.write.at not in self.analysis.differentiated
