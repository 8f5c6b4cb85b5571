"""Decides when each open file is checked, and abandons a check as soon as its input is out of date."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from inplacefix.lsp import disk
from inplacefix.lsp.checks import Check, Checker, Reach
from inplacefix.lsp.documents import Documents

DEBOUNCE_S = 0.15
IDLE_S = 1.5

_Result = TypeVar("_Result")


@dataclass
class _ScheduledFile:
    check: Check | None = None
    due: float | None = None
    reach: Reach = Reach.USUAL
    edited: bool = False  # since its last check
    fresh: asyncio.Event = field(default_factory=asyncio.Event)


class Scheduler:
    """Lives on the event loop. All analysis happens on one other thread, so the server always answers."""

    def __init__(self, documents: Documents, checker: Checker, on_checked: Callable[[Check, bool], None]) -> None:
        self._documents = documents
        self._checker = checker
        self._on_checked = on_checked
        self._files: dict[Path, _ScheduledFile] = {}
        self._listing = 0
        self._worker = ThreadPoolExecutor(1, "analysis")
        self._running: _ScheduledFile | None = None
        self._abandon = threading.Event()
        self._wake = asyncio.Event()
        self._task = asyncio.ensure_future(self._work())

    def changed(self, path: Path, delay: float = 0) -> None:
        """A file was opened, edited or closed."""
        if path in self._documents.by_path:
            self._files.setdefault(path, _ScheduledFile())
        elif closed := self._files.pop(path, None):
            self._interrupt(closed)
            closed.check = None
            closed.fresh.set()
        for other, file in self._files.items():
            if other == path:
                file.edited = True
                self._schedule(file, delay)
            elif file is self._running or (file.check and path in file.check.stamps):
                self._schedule(file, delay * 2)
            elif file.due is None:  # the changed file may have begun to import this one
                self._schedule(file, IDLE_S, Reach.PROJECT)

    def files_changed(self) -> None:
        """Files may have come or gone."""
        self._listing += 1
        for file in self._files.values():
            self._schedule(file, DEBOUNCE_S)

    def look_at_disk(self) -> None:
        for file in self._files.values():
            if file.fresh.is_set() and file.check and self._any_changed(file.check.stamps.copy().items()):
                self._schedule(file, 0)

    async def check_of(self, path: Path) -> Check | None:
        """Waits until the check has caught up with the typing."""
        file = self._files.get(path)
        while file and not file.fresh.is_set():
            await file.fresh.wait()
        return file.check if file else None

    async def compute(self, function: Callable[[], _Result]) -> _Result:
        """Runs something that the user waits for on the analysis thread, ahead of background work."""
        self._make_way()
        return await asyncio.get_running_loop().run_in_executor(self._worker, function)

    def stop(self) -> None:
        self._task.cancel()
        self._abandon.set()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _any_changed(self, stamps: Iterable[tuple[Path, disk.Stamp]]) -> bool:
        return any(path not in self._documents.by_path and disk.stamp(path) != stamp for path, stamp in stamps)

    def _schedule(self, file: _ScheduledFile, delay: float, reach: Reach = Reach.USUAL) -> None:
        self._interrupt(file)
        file.due, file.reach = time.monotonic() + delay, reach
        if reach is Reach.USUAL:
            file.fresh.clear()
            self._make_way()
        self._wake.set()

    def _make_way(self) -> None:
        if self._running and self._running.reach is Reach.PROJECT:
            self._schedule(self._running, IDLE_S, Reach.PROJECT)

    def _interrupt(self, file: _ScheduledFile) -> None:
        if file is self._running:
            self._abandon.set()

    async def _work(self) -> None:
        while True:
            self._wake.clear()
            waiting = [
                (file.reach is Reach.PROJECT, file.due, path)
                for path, file in self._files.items()
                if file.due is not None
            ]
            _, due, path = min(waiting, default=(False, None, None))
            if path and due is not None and due <= time.monotonic():
                await self._check(path, self._files[path])
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), None if due is None else due - time.monotonic())

    async def _check(self, path: Path, file: _ScheduledFile) -> None:
        self._running, self._abandon, file.due = file, threading.Event(), None
        documents, abandoned = dict(self._documents.by_path), self._abandon.is_set
        job = partial(self._checker.check, path, documents, self._listing, file.check, file.reach, abandoned)
        check = await asyncio.get_running_loop().run_in_executor(self._worker, job)
        self._running = None
        if check is None or abandoned():
            return
        file.check = check
        file.fresh.set()
        if not check.is_complete:
            self._schedule(file, IDLE_S, Reach.PROJECT)
        edited, file.edited = file.edited, False
        self._on_checked(check, edited)
