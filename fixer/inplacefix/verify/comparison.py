"""Holds one run against another: results, losses, the gradients that something consumes, and state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from inplacefix.probe.wire.codec import of_kind
from inplacefix.probe.wire.events import (
    AfterBackward,
    AfterForward,
    AfterStep,
    AtEnd,
    BeforeBackward,
    Fingerprint,
    Measurement,
)
from inplacefix.verify.fingerprints import mismatch, norm_of
from inplacefix.verify.printed import printed_differences
from inplacefix.verify.recording import Recording

_ByName = Mapping[str, Fingerprint]

_EXACT = 1e-5
_GPU = 1e-3  # atomic adds and TF32
_AUTOCAST = 2e-2
_DRIFTED = 1e-4  # once gradients that differ by rounding have been applied
_DRIFTED_IN_OPTIMIZER = 1e-2  # Adam makes a full step out of rounding noise
_STEPS_AFTER_DRIFT = 6
_NOISE = 1e-6  # of the largest gradient
_NAMES = {
    AfterForward: "forward pass",
    BeforeBackward: "backward pass",
    AfterBackward: "backward pass",
    AfterStep: "optimizer step",
}


@dataclass
class Comparison:
    difference: str | None = None  # the first, in words
    unconsumed: set[str] = field(default_factory=set)  # parameters whose gradient changed, but that nothing updates


def compare(
    reference: Recording,
    other: Recording,
    *,
    moved: bool = False,
    ignore_arguments: bool = False,
    second_reference: Recording | None = None,
) -> Comparison:
    """`moved`: a statement has moved, so things may happen in another order within an iteration.

    Printed numbers in which `second_reference` differs from the first, such as times, are left out.
    """
    result = Comparison()
    for name in (name for name in reference.tests if name in other.tests):
        again = second_reference and second_reference.tests.get(name)
        ours, theirs = reference.tests[name], other.tests[name]
        found = compare(ours, theirs, moved=moved, ignore_arguments=ignore_arguments, second_reference=again)
        result.unconsumed |= found.unconsumed
        if found.difference:
            return Comparison(f"{found.difference} in {name}")
    losses = reference.run.said(BeforeBackward)
    tolerance = _AUTOCAST if any(each.autocast for each in losses) else _EXACT if reference.device == "cpu" else _GPU
    drifted = False
    for name, events in reference.measurements.items():
        if name not in other.measurements and other.was_cut:
            continue
        pair = _Processes(
            events, other.measurements.get(name, []), tolerance, moved, ignore_arguments, result.unconsumed
        )
        result.difference = next(pair.differences(reference.was_cut, other.was_cut), None)
        if result.difference:
            return result
        drifted = drifted or pair.drift is not None
    if reference.tests:  # pytest's own output has line numbers, which an edit moves
        return result
    printed = printed_differences(reference, other, second_reference, _DRIFTED_IN_OPTIMIZER if drifted else tolerance)
    result.difference = next(printed, None)
    return result


class _Processes:
    """The same process in two runs."""

    def __init__(
        self,
        expected: list[Measurement],
        found: list[Measurement],
        tolerance: float,
        moved: bool,
        ignore_arguments: bool,
        unconsumed: set[str],
    ) -> None:
        self.drift: int | None = None  # optimizer steps since the runs first differed by rounding
        self._expected, self._found = expected, found
        self._tolerance = tolerance
        self._moved = moved
        self._ignore_arguments = ignore_arguments
        self._unconsumed = unconsumed
        self._stepping = {step.optimizer for step in of_kind(expected, AfterStep)}
        self._noisy: set[str] = set()
        self._before: tuple[_ByName, _ByName] = ({}, {})

    def differences(self, expected_cut: bool, found_cut: bool) -> Iterator[str]:
        waiting: defaultdict[object, list[Measurement]] = defaultdict(list)
        for event in self._found:
            waiting[_stream(event)].append(event)
        counts: defaultdict[object, int] = defaultdict(int)
        for event in self._expected:
            stream = _stream(event)
            counts[stream] += 1
            if waiting[stream]:
                when = _when(event, counts[stream])
                yield from (f"{text}{when}" for text in self._compare(event, self._take(event, waiting[stream])))
            elif not found_cut and isinstance(event, AfterBackward | AfterStep):
                yield f"it ends without {_NAMES[type(event)]} {counts[stream]}"
            if (self.drift or 0) > _STEPS_AFTER_DRIFT:
                return
        extra = [
            event for events in waiting.values() for event in events if isinstance(event, AfterBackward | AfterStep)
        ]
        if extra and not expected_cut:
            yield f"it runs one {_NAMES[type(extra[0])]} more"

    def _take(self, event: Measurement, candidates: list[Measurement]) -> Measurement:
        """Backward passes that have changed places are paired by their losses."""
        fitting = (index for index, each in enumerate(candidates) if not any(self._losses(event, each)))
        return candidates.pop(next(fitting, 0) if self._moved else 0)

    def _compare(self, old: Measurement, new: Measurement) -> Iterator[str]:
        match old, new:
            case AfterForward() as old, AfterForward() as new:
                yield from self._values("the result", old.values, new.values)
            case BeforeBackward() as old, BeforeBackward() as new:
                yield from self._losses(old, new)
            case AfterBackward() as old, AfterBackward() as new:
                yield from self._values("the gradient that is", old.values, new.values)
                yield from self._unowned_gradients(old, new)
                if not self._stepping and old.gradients != new.gradients:
                    self._tolerance = max(self._tolerance, _DRIFTED)
                if not self._moved:
                    lasting = {name: old.variables[name] for name in old.lasting if name in new.variables}
                    yield from self._state(old.state | lasting, new.state | new.variables)
                elif not self._stepping:
                    yield from self._state_nearby(old.state, new)
            case AfterStep() as old, AfterStep() as new:
                yield from self._consumed_gradients(old, new)
                yield from (self._state_nearby(old.state, new) if self._moved else self._state(old.state, new.state))
            case AtEnd() as old, AtEnd() as new:
                yield from self._state(old.state, new.state)

    def _losses(self, old: Measurement, new: Measurement) -> Iterator[str]:
        if isinstance(old, BeforeBackward | AfterBackward) and isinstance(new, BeforeBackward | AfterBackward):
            for expected, found in zip(old.losses, new.losses, strict=False):
                if how := mismatch(expected, found, self._tolerance):
                    yield f"the loss {how}"

    def _values(self, what: str, old: _ByName, new: _ByName) -> Iterator[str]:
        for name in {**old, **new}:
            if name not in old or name not in new:
                yield f"{what} `{name}` is {'missing' if name in old else 'new'}"
            elif how := mismatch(old[name], new[name], self._tolerance):
                yield f"{what} `{name}` {how}"

    def _unowned_gradients(self, old: AfterBackward, new: AfterBackward) -> Iterator[str]:
        """What an optimizer owns is judged when it steps."""
        owners, floor = new.owners | old.owners, _floor(old.gradients.values())
        unnamed = [values for name, values in new.gradients.items() if name.startswith("leaf ")]
        for name in old.gradients | new.gradients:
            if name in owners and owners[name] in self._stepping:
                continue
            expected = old.gradients.get(name)
            # Tensors without a name are numbered in the graph's order, which an edit can change.
            choices = [new.gradients.get(name), *(unnamed if name.startswith("leaf ") and expected else ())]
            mismatches = [self._gradient(expected, found, floor) for found in choices]
            if not all(mismatches):
                continue
            if self._stepping and name in owners and owners[name] is None:
                self._unconsumed.add(name)
            else:
                yield f"the gradient of `{name}` {mismatches[0]}"

    def _consumed_gradients(self, old: AfterStep, new: AfterStep) -> Iterator[str]:
        if len(old.consumed) != len(new.consumed):
            yield f"the optimizer has {len(new.consumed)} parameters instead of {len(old.consumed)}"
        floor = _floor(values for _, values in old.consumed)
        pairs = list(zip(old.consumed, new.consumed, strict=False))
        for (name, expected), (_, found) in pairs:
            if how := self._gradient(expected, found, floor):
                yield f"the gradient of `{name}` {how}"
            if expected != found and norm_of(expected) < floor:
                self._noisy.add(name)
        if self.drift is not None or any(a != b for (_, a), (_, b) in pairs):
            self.drift = (self.drift or 0) + 1
            self._tolerance = max(self._tolerance, _DRIFTED_IN_OPTIMIZER)

    def _gradient(self, expected: Fingerprint | None, found: Fingerprint | None, floor: float) -> str | None:
        if expected is not None and found is not None:
            return mismatch(expected, found, self._tolerance, floor)
        if not norm_of(expected) and not norm_of(found):
            return None
        return "is lost" if found is None else "is new"

    def _state(self, old: _ByName, new: _ByName) -> Iterator[str]:
        (old_before, new_before), self._before = self._before, (old, new)
        for name in filter(self._counts, old):
            if name not in new:
                if _root(name) in map(_root, new) and norm_of(old[name]) not in map(norm_of, new.values()):
                    yield f"`{name}` is missing"
            elif how := mismatch(old[name], new[name], self._tolerance):
                yield f"`{name}` {how}"
            elif new_before.get(name) == new[name] and mismatch(old_before.get(name, old[name]), old[name], _EXACT):
                yield f"`{name}` is no longer updated"

    def _state_nearby(self, old: _ByName, new: Measurement) -> Iterator[str]:
        """Each value must show up in the other run within one iteration."""
        turns = [index for index, event in enumerate(self._found) if _turn(event) == _turn(new)]
        here = next(place for place, index in enumerate(turns) if self._found[index] is new)
        if here + 1 == len(turns):
            return
        window = self._found[turns[here - 1] + 1 if here else 0 : turns[here + 1] + 1]
        states = [event.state for event in window if isinstance(event, AfterBackward | AfterStep | AtEnd)]
        for name in filter(self._counts, old):
            values = [state[name] for state in states if name in state]
            mismatches = [mismatch(old[name], found, self._tolerance) for found in values]
            if mismatches and all(mismatches):
                yield f"`{name}` {mismatches[-1]}"

    def _counts(self, name: str) -> bool:
        """A bias ahead of a batch norm has only noise for a gradient. It wanders, and the running mean with it."""
        if name in self._noisy or (self._noisy and name.endswith("running_mean")):
            return False
        return not (self._ignore_arguments and _root(name) == "arguments")


def _stream(event: Measurement) -> object:
    return type(event), event.optimizer if isinstance(event, AfterStep) else None


def _turn(event: Measurement) -> object:
    return event.lines if isinstance(event, AfterBackward) else _stream(event)


def _when(event: Measurement, count: int) -> str:
    return f" at {_NAMES[type(event)]} {count}" if type(event) in _NAMES else " at the end"


def _floor(gradients: Iterable[Fingerprint | None]) -> float:
    return _NOISE * max(map(norm_of, gradients), default=0.0)


def _root(name: str) -> str:
    return name.replace("().", "()").replace("[", ".").partition(".")[0]
