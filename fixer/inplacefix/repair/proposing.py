"""Asks the rules for candidates and advice, and keeps the candidates that stay within the given paths."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from inplacefix.findings import Conflict, Repair, TextEdit, Write
from inplacefix.repair.merging import merged
from inplacefix.repair.resolve import Resolver
from inplacefix.sources.workspace import Workspace
from inplacefix_rules.catalog import RULES
from inplacefix_rules.site import Candidate

Copies = list[list[Candidate]]
"""For each save of a write, the ways to protect it. A repair takes one from each."""


class Proposer:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.resolver = Resolver(workspace)
        self._editable = frozenset(workspace.files)

    def rungs(self, write: Write, conflict: Conflict | None) -> Iterator[Candidate | Copies]:
        """From most to least idiomatic."""
        site = self.resolver.site(write, conflict)
        if site is None:
            return
        seen = set()
        proposed = RULES[conflict.code if conflict else write.form.value].candidates(site)
        editable = (found for found in proposed if all(edit.path in self._editable for edit in found.edits))
        for is_whole, group in groupby(editable, lambda candidate: candidate.save is None):
            if not is_whole:
                by_save = [list(copies) for _, copies in groupby(group, lambda candidate: candidate.save)]
                yield from [by_save] if len(by_save) == len(site.saves) else []
                continue
            for candidate in group:
                if candidate.edits not in seen:
                    seen.add(candidate.edits)
                    yield candidate

    def candidates(self, conflict: Conflict) -> Iterator[Candidate]:
        """Whole repairs. Copies are taken rank by rank across the saves, the surest first."""
        for rung in self.rungs(conflict.write, conflict):
            if isinstance(rung, Candidate):
                yield rung
                continue
            ranked = [sorted(copies, key=lambda copy: copy.is_guess) for copies in rung]
            for rank in range(max(map(len, ranked))):
                yield combined([copies[min(rank, len(copies) - 1)] for copies in ranked])

    def advice(self, conflict: Conflict) -> tuple[str, ...]:
        site = self.resolver.site(conflict.write, conflict)
        return tuple(RULES[conflict.code].advice(site)) if site else ()


def combined(parts: Sequence[Candidate]) -> Candidate:
    titles = list(dict.fromkeys(part.title for part in parts))
    lead = titles[0].partition("`")[0]
    if all(title.startswith(lead) and title.endswith("`") for title in titles):
        title = lead + " and ".join(title.removeprefix(lead) for title in titles)
    else:
        title = ". ".join(titles)
    return Candidate(
        kind=min(part.kind for part in parts),
        title=title,
        edits=tuple(dict.fromkeys(edit for part in parts for edit in part.edits)),
        is_guess=any(part.is_guess for part in parts),
        needs_run=any(part.needs_run for part in parts),
    )


def edits_of(candidates: Iterable[Candidate]) -> frozenset[TextEdit]:
    return frozenset(TextEdit(e.path, e.start, e.end, e.text) for candidate in candidates for e in candidate.edits)


def as_repair(candidate: Candidate) -> Repair:
    return Repair(candidate.title, tuple(merged(edits_of([candidate]))))
