"""A contained, offline Python with torch loaded, which carries out orders with a module of the probe."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.probe.wire.codec import Message, of_kind
from inplacefix.probe.wire.events import ErrorRaised
from inplacefix.probe.wire.orders import OrderDone, OrderTaken, Preload
from inplacefix.runner.environment import PROBE_PACKAGE
from inplacefix.runner.interpreter import find_python
from inplacefix.runner.process import POLL_S, Job, Process, Run

_START_S = 120


class Worker:
    """Each order goes to `handle(order, send)` of the module `entry`, in a forked or a restored process.

    After a time-out, a crash or an order that could not be undone, the next order starts a new worker.
    """

    def __init__(
        self, entry: str, *, python: Path | None, root: Path, variables: Mapping[str, str], forks: bool = True
    ) -> None:
        self.python = python or find_python(root)
        forks &= sys.platform == "linux"  # elsewhere a fork with torch loaded is unsafe or impossible
        program = f"from {PROBE_PACKAGE}.serving import serve; serve({entry!r}, {forks})"
        command = [str(self.python), "-c", program]
        self._job = Job(command, root, root, variables=variables, offline=True, takes_orders=True)
        self.libraries: list[str] = []  # to be imported once, ahead of all further orders
        self._process: Process | None = None
        self._preloaded = 0  # how many of `libraries` the present process has been sent

    def start(self) -> Process:
        """Does not wait for torch."""
        if self._process is None:
            self._process, self._preloaded = Process(self._job), 0
        return self._process

    def close(self) -> None:
        if self._process is not None:
            self._process.close()
        self._process = None

    def ask(self, order: Message, timeout: float) -> Run:
        """The time counts from when the worker takes the order up, which may have to wait for torch."""
        process = self.start()
        if modules := self.libraries[self._preloaded :]:
            process.send(Preload(modules))
            self._preloaded += len(modules)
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
        self.close()
        return run

    def _answer(self, process: Process, done: OrderDone) -> Run:
        run = process.outcome(status=done.status)
        if done.is_last:
            self.close()
        else:
            process.forget_messages()
        if not run.said(OrderTaken) and not run.problem:
            cause = next((each.text for each in run.said(ErrorRaised)), run.last_words)
            raise UsageError(
                f"{self.python} cannot run torch ({cause}). Name the project's interpreter with --python, "
                "or repair without a run with --no-verify"
            )
        return run
