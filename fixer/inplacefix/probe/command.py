"""Observes one process of the user's own command, from its import of torch to its end."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import time
from typing import Any, Callable, Collection, Tuple

import torch

from . import errors
from .engine import Backward, around_backward
from .frames import UserCode
from .limits import MORE_STEPS, StepLimit
from .observing import Instruments
from .patching import Patches
from .recording.kernels import KernelState, stop_running_cell
from .recording.optimizers import Optimizers
from .recording.seeding import make_repeatable, seed_the_unseeded
from .wire.channel import Send, post
from .wire.codec import Message
from .wire.events import (
    CompilerUsed,
    FaultReached,
    PassesMade,
    StepLimitReached,
    TracedConflict,
    TrainingBegan,
    WentFurther,
)
from .wire.settings import Observation

_Lines = Collection[Tuple[str, int]]
_SLOW_STEPS_S = 30  # if the usual steps take longer, many more are not made until they are known to be needed


def observe_process(settings: Observation, send: Send, folder: str, ran: _Lines) -> None:
    """`ran` grows as the marked statements run."""
    rank = os.environ.get("RANK", "")
    seed = int(rank) if rank.isdecimal() else 0  # -1 often stands for "not distributed"
    make_repeatable(seed)
    seed_the_unseeded(seed, UserCode(settings.roots))
    _Process(settings, send, folder, ran).install()


class _Process:
    def __init__(self, settings: Observation, send: Send, folder: str, ran: _Lines) -> None:
        self._instruments = Instruments(settings, self._pass_on)
        self._faults = settings.faults
        self._awaited, self._ran, self._fault_time = settings.awaited, ran, 0.0
        self._send = send
        self._limit = StepLimit(settings.steps, past_fault=settings.steps_past_fault)
        self._folder = folder
        self._patches = Patches()
        self._training: int | None = None  # the id of this process, once it has run a backward
        self._test: str | None = None
        self._scope = (0, "")  # the process and the program or test that the limit counts for
        self._next_progress = 0.0

    def install(self) -> None:
        self._instruments.__enter__()
        around_backward(self._patches, self._backward)
        Optimizers(self._step, self._limit.optimizer_made).install(self._patches)
        self._notice_compiler(torch, "compile")
        self._notice_compiler(torch.jit, "script")
        self._patches.replace(sys, "excepthook", functools.partial(self._crashed, sys.excepthook))
        atexit.register(self._finish)

    def _backward(self, run: Callable[[], Any], backward: Backward) -> Any:
        if not backward.outermost:
            return run()
        self._begin_training()
        if self._limit.reached and not self._goes_further():
            self._stop()
        self._instruments.recorder.paused = not self._limit.is_worth_recording
        self._show_progress()
        try:
            result = run()
        except RuntimeError as error:
            if errors.harm_in(str(error)):  # pytest and the program's own `except` would keep it from us
                self._send(errors.describe(error))
            raise
        self._limit.backward_ran()
        return result

    def _goes_further(self) -> bool:
        """Once, for a branch that the proof will need. Ranks and tests would not agree on it."""
        awaited, self._awaited = self._awaited, ()
        is_missed = any((path, test) in self._ran and (path, line) not in self._ran for path, line, test in awaited)
        if not is_missed or self._test or _process_name() != "MainProcess":
            return False
        if time.monotonic() > self._fault_time + _SLOW_STEPS_S:
            return False
        self._limit.past_fault = MORE_STEPS
        self._send(WentFurther())
        return True

    def _step(self, run: Callable[[], Any], optimizer: Any, number: int) -> Any:
        result = run()
        self._limit.stepped(number)
        return result

    def _begin_training(self) -> None:
        if self._training != os.getpid():
            self._training = os.getpid()
            self._send(TrainingBegan(_process_name()))
            self._leave_mark(f"training-{self._training}")
        self._enter_scope()

    def _enter_scope(self) -> str:
        self._test = os.environ.get("PYTEST_CURRENT_TEST") if "pytest" in sys.modules else None
        cell = KernelState.running  # a kernel's arguments differ from run to run
        name = self._test or (cell.path if cell else " ".join(map(str, sys.argv)))
        if self._scope != (os.getpid(), name):
            self._scope = (os.getpid(), name)
            # Where the trace met no fault at all, there is nothing to run on to.
            self._limit.restart(None if self._faults is None else self._faults.get(name) if self._faults else 0)
        return name

    def _pass_on(self, message: Message) -> None:
        self._send(message)
        if isinstance(message, TracedConflict) and self._faults is None:
            scope = self._enter_scope()
            if self._limit.fault is None:
                self._limit.fault, self._fault_time = self._limit.passes, time.monotonic()
                self._send(FaultReached(scope, self._limit.passes))

    def _show_progress(self) -> None:
        if time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + 1
            with contextlib.suppress(OSError):  # all ranks write the same file
                post(self._folder, PassesMade(self._limit.passes, self._limit.fault is None))

    def _stop(self) -> None:
        """`os._exit` passes by the `except` and `finally` blocks that would save a checkpoint or carry on."""
        self._send(StepLimitReached(self._limit.passes, in_test=bool(self._test)))
        if self._test:
            sys.modules["pytest"].skip("inplacefix has seen enough steps of this test")
        self._training = None
        stop_running_cell()
        self._leave_mark("stopped")
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(0)

    def _leave_mark(self, name: str) -> None:
        open(os.path.join(self._folder, name), "w").close()

    def _crashed(self, hook: Callable[..., None], kind: type, error: BaseException, traceback: Any) -> None:
        self._training = None
        self._send(errors.describe(error))
        hook(kind, error, traceback)

    def _finish(self) -> None:
        if self._training == os.getpid():
            self._instruments.finish()

    def _notice_compiler(self, owner: Any, name: str) -> None:
        """Compilers are off while numbers are taken, so code that uses one needs another run with it on."""
        compiler = getattr(owner, name, None)
        if compiler is None:
            return

        @functools.wraps(compiler)
        def noticed(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1).f_code
            if self._instruments.user_code[caller.co_filename] or (name == "compile" and caller.co_name != "<module>"):
                self._send(CompilerUsed())
                if name == "compile" and self._instruments.tracer:
                    self._instruments.tracer.reports_unread = True
            if name == "script" and len(args) < 3:  # it looks up names in its caller's frame
                kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 1
            return compiler(*args, **kwargs)

        self._patches.replace(owner, name, noticed)


def _process_name() -> str:
    """The same in every run, unlike the process id."""
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return f"rank {distributed.get_rank()}"
    return str(os.environ.get("PYTEST_XDIST_WORKER") or torch.multiprocessing.current_process().name)
