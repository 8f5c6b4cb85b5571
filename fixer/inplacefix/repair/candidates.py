"""The first stage: asks the rules for candidates and advice, and keeps the candidates within the given paths."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from inplacefix.findings import Conflict, Write
from inplacefix.repair.resolve import Resolver
from inplacefix_rules.catalog import RULES
from inplacefix_rules.site import Candidate, combined

Copies = list[list[Candidate]]
"""For each save of a write, the ways to protect it. A repair takes one from each."""


def candidates(resolver: Resolver, conflict: Conflict, neighbours: Iterable[Conflict] = ()) -> Iterator[Candidate]:
    """Whole repairs, from most to least idiomatic. Copies are taken rank by rank across the saves, the surest first."""
    for rung in rungs(resolver, conflict.write, conflict, neighbours):
        if isinstance(rung, Candidate):
            yield rung
            continue
        ranked = [sorted(copies, key=lambda copy: copy.is_guess) for copies in rung]
        for rank in range(max(map(len, ranked))):
            yield combined([copies[min(rank, len(copies) - 1)] for copies in ranked])


def rungs(
    resolver: Resolver, write: Write, conflict: Conflict | None, neighbours: Iterable[Conflict] = ()
) -> Iterator[Candidate | Copies]:
    """As `candidates`, with the copies at the saves not yet put together. A harmless write has no conflict."""
    site = resolver.site(write, conflict, neighbours)
    if site is None:
        return
    seen = set()
    proposed = RULES[conflict.code if conflict else write.form.value].candidates(site)
    editable = (found for found in proposed if all(resolver.may_edit(edit.path) for edit in found.edits))
    for is_whole, group in groupby(editable, lambda candidate: candidate.save is None):
        if not is_whole:
            by_save = [list(copies) for _, copies in groupby(group, lambda candidate: candidate.save)]
            yield from [by_save] if len(by_save) == len(site.saves) else []
            continue
        for candidate in group:
            if candidate.edits not in seen:
                seen.add(candidate.edits)
                yield candidate


def advice(resolver: Resolver, conflict: Conflict) -> tuple[str, ...]:
    """The choices that are left to the user where no candidate is right."""
    site = resolver.site(conflict.write, conflict)
    return tuple(RULES[conflict.code].advice(site)) if site else ()
