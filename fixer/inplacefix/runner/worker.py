"""A contained, offline Python with torch loaded, which answers requests with a module of the probe."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from inplacefix.errors import UsageError
from inplacefix.runner.environment import PROBE_PACKAGE
from inplacefix.runner.interpreter import find_python
from inplacefix.runner.process import POLL_S, Job, Message, Process, Run

_START_S = 120


class Worker:
    """Each request goes to `handle(request, send)` of the module `entry`, in a process of its own.

    Entering does not wait for torch. After a time-out or a crash, the next request starts a new worker.
    """

    def __init__(
        self, entry: str, *, python: Path | None, root: Path, variables: Mapping[str, str] | None = None
    ) -> None:
        self.python = python or find_python(root)
        program = f"from {PROBE_PACKAGE}.serving import serve; serve({entry!r})"
        command = [str(self.python), "-c", program]
        self._job = Job(command, root, root, variables=variables or {}, offline=True, takes_requests=True)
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
        """Have the entry's `preload(modules)` run once, ahead of all further requests."""
        self._started().send({"preload": list(modules)})
        self._preloaded += modules

    def ask(self, request: Mapping[str, Any], timeout: float) -> Run:
        """The time counts from when the worker takes the request up, which may have to wait for torch."""
        process = self._started()
        process.send({"request": request})
        messages: list[Message] = []
        deadline = time.monotonic() + max(timeout, _START_S)
        while time.monotonic() < deadline:
            running = process.running
            fresh = process.new_messages()
            if any(message.get("kind") == "taken" for message in fresh):
                deadline = time.monotonic() + timeout
            if any(message.get("kind") == "answered" for message in fresh) or not running:
                return self._answer(process, messages + fresh + process.new_messages())
            messages += fresh
            time.sleep(POLL_S)
        process.halt()
        run = process.outcome(_said(messages + process.new_messages()), time_limit=timeout)
        self._close()
        return run

    def _answer(self, process: Process, messages: list[Message]) -> Run:
        by_kind = {message.get("kind"): message for message in messages}
        answer = by_kind.get("answered", {"status": None, "last": True})
        run = process.outcome(_said(messages), status=answer["status"])
        if answer["last"]:
            self._close()
        else:
            process.forget_messages()
        if "taken" not in by_kind and not run.problem:
            cause = by_kind.get("no torch", {}).get("text") or run.last_words
            raise UsageError(
                f"{self.python} cannot run torch ({cause}). Name the project's interpreter with --python, "
                "or repair without a run with --no-verify"
            )
        return run

    def _started(self) -> Process:
        if self._process is None:
            self._process = self._open.enter_context(Process(self._job))
            if self._preloaded:
                self._process.send({"preload": self._preloaded})
        return self._process

    def _close(self) -> None:
        self._process = None
        self._open.close()


def _said(messages: list[Message]) -> list[Message]:
    """What the entry said, without the worker's own words."""
    return [message for message in messages if message.get("kind") not in ("taken", "answered")]
