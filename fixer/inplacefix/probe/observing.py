"""Puts the tracer and the recorder around a piece of the user's code, and reports all that they see."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Callable, Mapping

import torch

from . import errors
from .frames import UserCode
from .recording.recorder import Recorder
from .wire.channel import Send
from .wire.events import Untraceable
from .wire.settings import Observation

if TYPE_CHECKING:
    from .tracing.tracer import Tracer


def can_trace() -> bool:
    """Function modes took their present form in torch 1.13."""
    return hasattr(getattr(torch, "overrides", None), "_get_current_function_mode_stack")


class Instruments:
    """A context manager. An exception from its block is reported and goes no further.

    `state` names the objects whose tensors are followed; by default, those that the running code holds.
    """

    def __init__(
        self, settings: Observation, send: Send, state: Callable[[], Mapping[str, object]] | None = None
    ) -> None:
        self.user_code = UserCode(settings.roots)
        self.recorder = Recorder(state, self.user_code, send)
        self.tracer: Tracer | None = None
        self._settings = settings
        self._send = send
        self._entered = contextlib.ExitStack()

    def __enter__(self) -> Instruments:
        if not can_trace():
            self._send(Untraceable(str(torch.__version__)))
        elif self._settings.trace:
            from .tracing.tracer import Tracer  # older torch cannot import it

            self.tracer = Tracer(self.user_code, self._send, correct_silent=self._settings.correct_silent)
            self._entered.enter_context(self.tracer)
        if self._settings.record:
            self._entered.enter_context(self.recorder)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        with self._entered:
            if error is None:
                self.finish()
            else:
                self._send(errors.describe(error))
        return not isinstance(error, KeyboardInterrupt)

    def finish(self) -> None:
        if self._settings.record:
            self.recorder.finish()
