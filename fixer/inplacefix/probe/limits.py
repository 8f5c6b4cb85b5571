"""Decides when a training run has shown enough. It only counts, so that every rank and every run stop alike."""

from __future__ import annotations

USUAL_STEPS = 8
_PASSES_WITHOUT_OPTIMIZER = 64  # hand-written updates: inner loops can take many passes for one step
_WAIT_FOR_IDLE_OPTIMIZER = 4
_MOST_PASSES_PER_STEP = 128


class StepLimit:
    """By default every optimizer gets `USUAL_STEPS`. A given number counts steps, or passes if nothing steps."""

    def __init__(self, steps: int | None) -> None:
        self._given = steps
        self._steps: dict[int, int] = {}
        self.passes = 0

    def restart(self) -> None:
        self._steps = {number: 0 for number, count in self._steps.items() if not count}
        self.passes = 0

    def optimizer_made(self, number: int) -> None:
        self._steps.setdefault(number, 0)

    def stepped(self, number: int) -> None:
        self._steps[number] = self._steps.get(number, 0) + 1

    def backward_ran(self) -> None:
        self.passes += 1

    @property
    def reached(self) -> bool:
        if not self._steps:
            return self.passes >= (self._given or _PASSES_WITHOUT_OPTIMIZER)
        wanted = self._given or USUAL_STEPS
        counts = [count for count in self._steps.values() if count or not self._given] or [0]
        return (
            min(counts) >= wanted
            or max(counts) >= wanted * _WAIT_FOR_IDLE_OPTIMIZER
            or self.passes >= wanted * _MOST_PASSES_PER_STEP
        )
