"""A place to stand around every backward pass, however it was started."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import torch

from .patching import Patches


class Backward(NamedTuple):
    """One call of the autograd engine: `backward` or `autograd.grad`."""

    outputs: Any
    accumulates: bool  # into `.grad`, rather than returning the gradients
    outermost: bool  # reentrant checkpoints start passes within a pass


def around_backward(patches: Patches, around: Callable[[Callable[[], Any], Backward], Any]) -> None:
    """Call `around(run, backward)` in place of each pass. It must return what `run()` returns."""
    variable = torch.autograd.Variable
    patches.replace(variable, "_execution_engine", _Engine(variable._execution_engine, around))


class _Engine:
    def __init__(self, engine: Any, around: Callable[[Callable[[], Any], Backward], Any]) -> None:
        self._engine = engine
        self._around = around
        self._depth = 0  # shared between threads: on CUDA, a nested pass starts on the device's thread

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        backward = Backward(outputs, kwargs.get("accumulate_grad", True), self._depth == 0)
        self._depth += 1
        try:
            return self._around(lambda: self._engine.run_backward(outputs, *args, **kwargs), backward)
        finally:
            self._depth -= 1
