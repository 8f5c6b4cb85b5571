"""Decides when a training run has shown enough. It only counts, so that every rank and every run stop alike."""

from __future__ import annotations

USUAL_STEPS = 8
MORE_STEPS = 64  # enough for a short episode or epoch to end
_PASSES_WITHOUT_OPTIMIZER = 8  # for each step written by hand: inner loops can take many
_WAIT_FOR_IDLE_OPTIMIZER = 4
_MOST_PASSES_PER_STEP = 128
EARLY_PASSES = 256  # numbers are taken of no more than these while a fault is sought, which keeps memory flat
_PASSES_BEFORE_LATE_FAULT = 16


class StepLimit:
    """By default every optimizer gets `USUAL_STEPS` from the fault on.

    A given number counts from the start: steps, or passes if nothing steps.
    """

    def __init__(self, steps: int | None, fault: int | None = 0, past_fault: int | None = None) -> None:
        self.past_fault = past_fault or USUAL_STEPS
        self._given = steps
        self.fault = fault  # the passes before it; None until it is met
        self._steps: dict[int, int] = {}
        self.passes = 0

    def restart(self, fault: int | None) -> None:
        self.fault, self.passes = fault, 0
        self._steps = {number: 0 for number, count in self._steps.items() if not count}

    def optimizer_made(self, number: int) -> None:
        self._steps.setdefault(number, 0)

    def stepped(self, number: int) -> None:
        self._steps[number] = self._steps.get(number, 0) + 1

    def backward_ran(self) -> None:
        if self.passes and self.passes == self.fault and not self._given:
            self._steps = dict.fromkeys(self._steps, 0)
        self.passes += 1

    @property
    def is_worth_recording(self) -> bool:
        if self.fault is None:
            return bool(self._given) or self.passes < EARLY_PASSES
        return bool(self._given) or self.fault < EARLY_PASSES or self.passes >= self.fault - _PASSES_BEFORE_LATE_FAULT

    @property
    def reached(self) -> bool:
        start = 0 if self._given else self.fault
        if start is None or self.passes <= start:
            return False
        passes = self.passes - start
        if not self._steps:
            return passes >= (self._given or self.past_fault * _PASSES_WITHOUT_OPTIMIZER)
        wanted = self._given or self.past_fault
        counts = [count for count in self._steps.values() if count or not self._given] or [0]
        return (
            min(counts) >= wanted
            or max(counts) >= wanted * _WAIT_FOR_IDLE_OPTIMIZER
            or passes >= wanted * _MOST_PASSES_PER_STEP
        )
