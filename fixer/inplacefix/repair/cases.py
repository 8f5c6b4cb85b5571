"""What is known about each conflict on its way to a finding."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from inplacefix.findings import Conflict, Write
from inplacefix.repair.resolve import Key, Resolver
from inplacefix.verify.trial import Outcome
from inplacefix_rules.site import Candidate


class Objection(NamedTuple):
    """A candidate that the analysis refuses, and why."""

    candidate: Candidate
    reason: str


class Doubt(NamedTuple):
    """Why a run did not settle a conflict, and the flag that would help."""

    reason: str
    hint: str | None = None


@dataclass(frozen=True)
class Settlement:
    """A run's last word on a conflict: one repair that it verified, or else all that it rejected."""

    conflict: Conflict  # as the run met it
    verified: tuple[Candidate, Outcome] | None = None
    rejected: tuple[tuple[Candidate, Outcome], ...] = ()
    built_the_model: bool = False  # the run called the constructor, whichever way the project gets its model


@dataclass(frozen=True)
class Case:
    """One conflict. `choose` fills in what the analysis says, and `search` what the runs say."""

    conflict: Conflict
    proved: Candidate | None = None
    objection: Objection | None = None
    settlement: Settlement | None = None
    doubt: Doubt | None = None
    traced: Conflict | None = None  # as a run met it, without settling it
    is_refuted: bool = False  # a run went through the save and the write without an error

    @property
    def is_open(self) -> bool:
        return self.settlement is None and not self.is_refuted

    @property
    def verified(self) -> Candidate | None:
        return self.settlement.verified[0] if self.settlement and self.settlement.verified else None


Cases = Mapping[Key, Case]


def cases_for(resolver: Resolver, conflicts: Iterable[Conflict]) -> dict[Key, Case]:
    """A new case for each write, with the first of its conflicts."""
    cases: dict[Key, Case] = {}
    for conflict in conflicts:
        cases.setdefault(resolver.key(conflict.write), Case(conflict))
    return cases


def verified_repairs(cases: Cases) -> list[Candidate]:
    return list(dict.fromkeys(case.verified for case in cases.values() if case.verified))


def source_order(found: Write | Conflict) -> tuple[object, ...]:
    """By line, and within a line in the order of evaluation."""
    write = found.write if isinstance(found, Conflict) else found
    return write.at.path, write.at.line, write.at.end_line, write.at.end_column, write.flag_at or write.at
