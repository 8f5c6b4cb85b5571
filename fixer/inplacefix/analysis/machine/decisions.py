"""One run's answers to what the source does not tell, and the other answers that a replay could give."""

from __future__ import annotations

from collections.abc import Mapping

from inplacefix.analysis.machine.values import MISSING, Value

Choices = Mapping[int, Value]
"""The answers that differ from the defaults, by the key of their question. They determine a run."""


class Decisions:
    def __init__(self, forced: Choices) -> None:
        self.forced = forced
        self.answers: dict[int, bool] = {}
        self.pins: dict[int, Value] = {}  # unknown values that were taken to be a constant
        self.alternatives: dict[int, list[Value]] = {}
        self.towards_writes: dict[object, tuple[int, Value, Value]] = {}  # by the branch that the answer would open
        self.taken: set[object] = set()
        self.conditions: dict[int, str] = {}  # the forced answers, in the user's words
        self.latest: tuple[int, Value] | None = None
        self.frozen = 0  # while positive, only defaults are given, so that runs can share the result
        self.configured = False  # an answer stood in for the user's configuration

    def forced_answer(self, key: int) -> Value:
        return MISSING if self.frozen else self.forced.get(key, MISSING)

    def offer(self, key: int, answer: Value) -> None:
        """Note that `answer` would have turned the condition just tested."""
        if self.frozen:
            return
        self.latest = (key, answer)
        offered = self.alternatives.setdefault(key, [])
        if answer not in offered:
            offered.append(answer)

    def note_branch(self, branch: object, owner: Value, taken: bool) -> None:
        """A branch of `owner` that holds a write was taken, or was not and the latest offer might open it."""
        if taken:
            self.taken.add(branch)
        elif self.latest is not None:
            self.towards_writes.setdefault(branch, (*self.latest, owner))
