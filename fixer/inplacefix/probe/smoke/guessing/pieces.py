"""Finds the stand-ins with which a piece meets its conflict, by changing a few at a time."""

from __future__ import annotations

import random
import time
from dataclasses import replace
from typing import NamedTuple

from ...wire.orders import SearchOrder
from ...wire.plans import Plan
from ..improvising.pieces import PieceRun
from . import goals
from .attempts import Attempt, Rehearsal

_MOST_ATTEMPTS = 400
_MOST_REFINEMENTS = 12
_SHARE_KEPT = 0.8
_MOST_NAMED = 4
_STEPS = 3


class _Tried(NamedTuple):
    changes: dict[str, str]  # from the likeliest answers
    attempt: Attempt
    run: PieceRun
    goals_met: tuple[bool, ...]
    cost: tuple[int, ...]  # how much of it is not real

    @property
    def works(self) -> bool:
        return self.goals_met == (True, True, True)

    @property
    def progress(self) -> tuple[tuple[int, ...], ...]:
        return self.goals_met, tuple(-each for each in self.cost) if self.works else (len(self.run.reached),)


class PieceSearch:
    def __init__(self, rehearsal: Rehearsal, order: SearchOrder) -> None:
        self._rehearsal, self._order = rehearsal, order
        self._confirmed: tuple[tuple[int, ...], ...] = ()
        self.was_cut = False

    def run(self) -> tuple[Attempt, float]:
        """Merit 1 if it meets the conflict and none that the goal does not know, and else 0."""
        dice, best = random.Random(0), self._try({})
        deadline, left = time.process_time() + self._order.seconds, _MOST_ATTEMPTS
        while left > 0 and time.process_time() < deadline:
            changes = {name: answer for name, answer in best.changes.items() if dice.random() < _SHARE_KEPT}
            questions = [each for each in best.run.supply.options.items() if len(each[1]) > 1]
            for name, options in dice.choices(questions, k=dice.randint(1, 3)):
                changes[name] = dice.choice(options)
            best = max(self._try(changes), best, key=lambda each: each.progress)
            left = min(left - 1, _MOST_REFINEMENTS * (4 if best.run.swaps else 1) if best.works else left)
        return replace(best.attempt, plan=_titled(self._plan(best.run.supply.answers), best.run)), float(best.works)

    def _try(self, changes: dict[str, str]) -> _Tried:
        """What works is tried again as it will run: for several steps, with every answer fixed."""
        tried = self._once(changes, 1)
        if tried.works and tried.progress > self._confirmed:
            tried = self._once(tried.run.supply.answers, _STEPS)._replace(changes=changes, cost=tried.cost)
            self._confirmed = max(self._confirmed, tried.progress)
        elif tried.works:
            return tried._replace(goals_met=())
        return tried

    def _once(self, answers: dict[str, str], steps: int) -> _Tried:
        attempt = self._rehearsal.traced(self._plan(answers), steps)
        run, goal = self._rehearsal.last_run, self._order.goal
        if not isinstance(run, PieceRun):
            raise LookupError(str(attempt.failure))
        is_met = all(goals.meets(each, attempt.conflicts) for each in goal.targets)
        is_alone = is_met and not goals.has_strangers(goal, attempt.conflicts)
        met = (is_met, is_alone, is_met and attempt.runs)
        return _Tried(answers, attempt, run, met, (run.swaps, -int(run.supply.answers["start"]), len(run.supply.names)))

    def _plan(self, answers: dict[str, str]) -> Plan:
        plan = self._order.request.plan
        assert plan.piece
        return replace(plan, piece=replace(plan.piece, answers=dict(answers)))


def _titled(plan: Plan, run: PieceRun) -> Plan:
    """Says what ran, and what did not."""
    what = " and ".join(f"`{each.name}`" if each.name else "the script" for each in run.roots)
    names = [f"`{name}`" for name in run.supply.names if name]
    more = (
        f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else " and other values" * bool(run.swaps)
    )
    listed = ", ".join(names[:_MOST_NAMED]) + more if names else "the values that it lacks"
    return replace(plan, title=f"One path through {what}, with stand-ins for {listed},")
