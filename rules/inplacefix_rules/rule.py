"""The shape of a rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc

from inplacefix_rules.choices.training import update_choices
from inplacefix_rules.repairs.advice import general_advice
from inplacefix_rules.site import Candidate, Proposal, WriteSite


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    summary: str
    explanation: str  # Markdown: what it finds, and why that fails
    example: str  # a whole program, as a diff from the failing form to the repaired one
    repairs: str  # Markdown: what is tried, and what is refused
    candidates: Callable[[WriteSite], Iterable[Candidate]]  # from most to least idiomatic
    advice: Callable[[WriteSite], Iterable[str]] = general_advice  # in words, where there is no choice to offer
    choices: Callable[[WriteSite], Iterable[Proposal]] = update_choices

    @property
    def diff(self) -> str:
        return cleandoc(self.example)

    @property
    def documentation(self) -> str:
        return f"{cleandoc(self.explanation)}\n\n```diff\n{self.diff}\n```\n\n{cleandoc(self.repairs)}"

    @property
    def page(self) -> str:
        return f"## {self.code}: {self.name}\n\n{self.summary}\n\n{self.documentation}"
