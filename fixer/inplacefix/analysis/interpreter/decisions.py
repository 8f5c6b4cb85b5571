"""One pass's answers to what the source does not tell, and the other answers that a replay could give."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from enum import Enum, auto
from typing import TypeAlias

from inplacefix.analysis.interpreter.constants import MISSING, Constant, Missing


class Given(Enum):
    GIVEN = auto()  # the answer for an optional argument that is passed


Answer: TypeAlias = Constant | Given
Choices: TypeAlias = Mapping[int, Answer]
"""The answers that differ from the defaults, by the key of their question. They determine a pass."""


class Decisions:
    def __init__(self, forced: Choices) -> None:
        self.forced = forced
        self.answers: dict[int, bool] = {}
        self.assumed: dict[int, Constant] = {}  # unknown values that were taken to be a constant
        self.alternatives: dict[int, list[Answer]] = {}
        self.towards_writes: dict[object, tuple[int, Answer, object]] = {}  # by the branch that the answer would open
        self.taken: set[object] = set()
        self.conditions: dict[int, str] = {}  # the forced answers, in the user's words
        self.overlooked: dict[int, Answer] = {}  # for the replays, so that they overlook the same errors
        self.latest: tuple[int, Answer] | None = None
        self.frozen = 0  # while positive, only defaults are given, so that passes can share the result
        self.configured = False  # an answer stood in for the user's configuration

    def forced_answer(self, key: int) -> Answer | Missing:
        return MISSING if self.frozen else self.forced.get(key, MISSING)

    def overlooks(self, function: int, test: ast.expr | None, is_usual: bool) -> bool:
        """A failed check, or any error. One that the defaults meet is misjudged, so it refuses no other settings."""
        key = hash(("error", function, test and ast.dump(test)))
        if is_usual:
            self.overlooked[key] = True
        return is_usual or key in self.forced

    def offer(self, key: int, answer: Answer) -> None:
        """Note that `answer` would have turned the condition just tested."""
        if self.frozen:
            return
        self.latest = (key, answer)
        offered = self.alternatives.setdefault(key, [])
        if answer not in offered:
            offered.append(answer)

    def note_branch(self, branch: object, owner: object, taken: bool) -> None:
        """A branch of `owner` that holds a write was taken, or was not and the latest offer might open it."""
        if taken:
            self.taken.add(branch)
        elif self.latest is not None:
            self.towards_writes.setdefault(branch, (*self.latest, owner))
