"""A contained, offline Python with torch loaded, which carries out orders with a module of the probe."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from inplacefix.errors import UsageError
from inplacefix.probe.wire.codec import Message, of_kind
from inplacefix.probe.wire.events import ErrorRaised
from inplacefix.probe.wire.orders import OrderDone, OrderTaken, Preload
from inplacefix.runner.environment import PROBE_PACKAGE
from inplacefix.runner.interpreter import find_python
from inplacefix.runner.process import POLL_S, Job, Process, Run

_START_S = 120


class Worker:
    """Each order goes to `handle(order, send)` of the module `entry`, in a process of its own.

    Entering does not wait for torch. After a time-out or a crash, the next order starts a new worker.
    """

    def __init__(
        self, entry: str, *, python: Path | None, root: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        self.python = python or find_python(root)
        program = f"from {PROBE_PACKAGE}.serving import serve; serve({entry!r})"
        command = [str(self.python), "-c", program]
        self._job = Job(command, root, root, variables=variables or {}, offline=True, takes_orders=True)
        self._open = contextlib.ExitStack()
        self._process: Process | None = None
        self._preloaded: list[str] = []

    def __enter__(self) -> Self:
        self._started()
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    @property
    def containment(self) -> str:
        return self._started().containment

    def preload(self, modules: Sequence[str]) -> None:
        """Have these imported once, ahead of all further orders."""
        self._started().send(Preload(list(modules)))
        self._preloaded += modules

    def ask(self, order: Message, timeout: float) -> Run:
        """The time counts from when the worker takes the order up, which may have to wait for torch."""
        process = self._started()
        process.send(order)
        deadline = time.monotonic() + max(timeout, _START_S)
        while time.monotonic() < deadline:
            running = process.running
            new = process.new_messages()
            if of_kind(new, OrderTaken):
                deadline = time.monotonic() + timeout
            if (done := of_kind(new, OrderDone)) or not running:
                return self._answer(process, done[0] if done else OrderDone(None, is_last=True))
            time.sleep(POLL_S)
        process.halt()
        run = process.outcome(time_limit=timeout)
        self._close()
        return run

    def _answer(self, process: Process, done: OrderDone) -> Run:
        run = process.outcome(status=done.status)
        if done.is_last:
            self._close()
        else:
            process.forget_messages()
        if not run.said(OrderTaken) and not run.problem:
            cause = next((each.text for each in run.said(ErrorRaised)), run.last_words)
            raise UsageError(
                f"{self.python} cannot run torch ({cause}). Name the project's interpreter with --python, "
                "or repair without a run with --no-verify"
            )
        return run

    def _started(self) -> Process:
        if self._process is None:
            self._process = self._open.enter_context(Process(self._job))
            if self._preloaded:
                self._process.send(Preload(self._preloaded))
        return self._process

    def _close(self) -> None:
        self._process = None
        self._open.close()
