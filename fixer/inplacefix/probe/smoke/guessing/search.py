"""Finds a plan that runs: best first, correcting whichever attempt got furthest."""

from __future__ import annotations

import inspect
import re
import time
from dataclasses import dataclass, replace
from typing import Any, Iterable

import torch

from ...wire.orders import BUILDING, DONE, SearchOrder
from ...wire.plans import VARARGS, InputFacts, Plan
from ..shapes import rewrite, shapes_in
from ..sizing import main_input
from ..training import callee_of, holder_of
from . import corrections, first_guess, goals
from .attempts import Attempt, Rehearsal
from .first_guess import Parameter

_COST_OF_FALLING_BACK = 5.0  # per level of progress that is given up
_COST_OF_NO_PROGRESS = 2.0
_DEAREST = 30.0
_CORRECTIONS_KEPT = 60
_MOST_ATTEMPTS = 600
_MOST_IN_VAIN = 150  # attempts in a row that get no further
_STILL_HOPEFUL = 40
_MOST_VARIATIONS = 40
_MOST_REFINEMENTS = 6


@dataclass
class _Option:
    plan: Plan
    cost: float
    after: tuple[float, ...]  # the progress of the attempt that suggested it


class Search:
    def __init__(self, rehearsal: Rehearsal, order: SearchOrder) -> None:
        self._rehearsal, self._order, self._request = rehearsal, order, order.request
        self._settings: list[Parameter] = []
        self._inputs: list[Parameter] = []
        self._options: list[_Option] = []
        self._levels: list[tuple[float, ...]] = []
        self._tried: set[str] = set()
        self._attempts_left = _MOST_ATTEMPTS
        self.was_cut = False  # more time might have found more

    def run(self) -> tuple[Attempt, float]:
        """The first attempt that meets the goal, or else the best, with its merit."""
        option: _Option | None = _Option(self._first_plan(), 0, ())
        best: tuple[tuple[float, ...], Attempt] | None = None
        deadline, variations, in_vain = None, 0, 0
        while option is not None:
            attempt = self._attempt(option.plan)
            deadline = deadline or time.process_time() + self._order.seconds  # the first also imports libraries
            attempt, merit = goals.rate(attempt, self._order.goal, self._rehearsal) if attempt.runs else (attempt, 0)
            progress = (merit, attempt.stage, attempt.distance)
            # A guess that hands a missing package no tensor gets further, only to fail on the stand-in's result.
            is_dodge = attempt.failure is not None and re.search(r"\bStandIn\b", attempt.failure.message) is not None
            in_vain += 1
            if best is None or (progress > best[0] and not is_dodge):
                best, in_vain = (progress, attempt), 0
            variations += attempt.runs
            self._attempts_left = min(self._attempts_left - 1, _MOST_REFINEMENTS if merit else _MOST_ATTEMPTS)
            is_late = time.process_time() > deadline
            self.was_cut = is_late and in_vain < _STILL_HOPEFUL
            is_stuck = not self._attempts_left or variations > _MOST_VARIATIONS or in_vain > _MOST_IN_VAIN
            if merit >= 1 or is_stuck or is_late:
                break
            self._suggest(attempt, option, progress)
            option = self._next()
        assert best is not None
        return best[1], best[0][0]

    def _first_plan(self) -> Plan:
        plan, scope = self._request.plan, self._rehearsal.scope
        scope.enter(plan)
        if plan.settings is None:
            return plan
        owner = scope.evaluate(plan.callee)
        if not (plan.settings or plan.member or first_guess.builds_a_model(owner)):
            return replace(plan, settings=None)
        self._settings = first_guess.parameters_of(owner)[sum(name.startswith(VARARGS) for name in plan.settings) :]
        guesses = {}
        for each in self._settings:
            each.values = first_guess.setting_values(scope, owner, each)
            each.is_known = each.name in plan.settings
            if each.name in self._request.wanted_settings:
                guesses[each.name] = next(value for value in each.values if value not in ("None", "False", "0", "{}"))
            elif each.default is None and not each.is_known:
                guesses[each.name] = each.values[0]
        return plan.with_settings(guesses)

    def _attempt(self, plan: Plan) -> Attempt:
        self._tried.add(repr(plan))
        if plan.inputs == self._request.plan.inputs:
            built = self._rehearsal.prepare(plan)
            if not built.runs:
                return built
            plan = plan.with_inputs(self._guess_inputs(plan, self._rehearsal.model(plan)))
        attempt = self._rehearsal.attempt(plan)
        self._tried.add(repr(attempt.plan))
        return attempt

    def _guess_inputs(self, plan: Plan, model: Any) -> dict[str, str]:
        callee = callee_of(model, plan)
        function = callee.forward if isinstance(callee, torch.nn.Module) else callee
        by_position = sum(name.startswith(VARARGS) for name in plan.inputs)
        declared = first_guess.parameters_of(function)
        if not by_position and all(each.default for each in declared) and _takes_varargs(function):
            declared.insert(0, Parameter(VARARGS))
        given = [shape for text in plan.inputs.values() for shape in shapes_in(text)]
        layers = callee if isinstance(callee, torch.nn.Module) else holder_of(model)
        main = given[0] if given else main_input(layers)
        guesses, self._inputs = {}, []
        for place, each in list(enumerate(declared))[by_position:]:
            each.values = first_guess.input_values(self._rehearsal.scope, function, each, main, is_first=place == 0)
            each.is_known = each.name in plan.inputs
            facts = self._request.wanted_inputs.get(each.name)
            is_needed = each.default is None or facts is not None or (place == 0 and each.default == "None")
            if is_needed and not each.is_known:
                guesses[each.name] = _fitting(each.values, facts or InputFacts())
            if not (self._request.given_inputs and each.is_known):
                self._inputs.append(each)
        return guesses

    def _suggest(self, attempt: Attempt, option: _Option, progress: tuple[float, ...]) -> None:
        is_new = progress not in self._levels
        if is_new:
            self._levels = sorted([*self._levels, progress])
        is_variation = option.after[1:2] == (DONE,)  # opening a path is no step back, though it fails
        if progress < option.after and not attempt.runs and not is_variation:
            return
        start = 0 if is_new and progress > option.after else option.cost + _COST_OF_NO_PROGRESS
        level = max(progress, option.after)
        cheapest: dict[str, _Option] = {}
        for cost, plan in sorted(self._corrections(attempt, progress[0]), key=lambda each: each[0]):
            if len(cheapest) < _CORRECTIONS_KEPT and start + cost < _DEAREST and repr(plan) not in self._tried:
                cheapest.setdefault(repr(plan), _Option(plan, start + cost, level))
        self._options += cheapest.values()

    def _corrections(self, attempt: Attempt, merit: float) -> Iterable[tuple[float, Plan]]:
        if attempt.runs:
            if merit:
                yield from corrections.narrowings(attempt.plan, self._inputs)
            settings = [] if self._request.given_model else self._settings
            for cost, plan in corrections.variations(attempt.plan, self._inputs, settings):
                yield cost / 10 if _changed(attempt.plan, plan).intersection(self._request.guards) else cost, plan
            return
        values = self._rehearsal.scope.field_values
        fields = [Parameter(name, values=values(name)) for name in attempt.plan.fields]
        for cost, plan in corrections.corrected_settings(attempt, self._settings, fields):
            yield cost, plan
            if attempt.stage != BUILDING:  # another model may want other inputs
                yield cost + 0.1, replace(plan, inputs=self._request.plan.inputs)
        if attempt.stage != BUILDING:
            yield from corrections.corrected_inputs(attempt, self._inputs)

    def _next(self) -> _Option | None:
        self._options = [each for each in self._options if repr(each.plan) not in self._tried]
        behind = {level: len(self._levels) - place for place, level in enumerate(self._levels)}
        return min(self._options, key=lambda each: each.cost + _COST_OF_FALLING_BACK * behind[each.after], default=None)


def _changed(old: Plan, new: Plan) -> set[str]:
    before, after = ({**(each.settings or {}), **each.inputs, **each.fields} for each in (old, new))
    return {name for name, value in after.items() if before.get(name) != value}


def _takes_varargs(function: Any) -> bool:
    try:
        return any(each.kind is each.VAR_POSITIONAL for each in inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return False


def _fitting(values: list[str], facts: InputFacts) -> str:
    """The likeliest value that agrees with what the analysis knows of the argument."""
    if facts.truthy:
        values = [each for each in values if each not in ("None", "False", "0")]
    if facts.grad is not None:
        values = [each for each in values if each[0].isdigit() and shapes_in(each)]
    if facts.dtype:
        values = [each for each in values if any(shape.dtype == facts.dtype for shape in shapes_in(each))] or values
    return rewrite(values[0], lambda shape: shape.fitted(facts))
