"""Surveys many files, on every core when there are enough of them, in bounded memory."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from inplacefix.analysis.imports import Layout
from inplacefix.analysis.project import Project
from inplacefix.analysis.results import Depth, FileResult
from inplacefix.analysis.survey import Survey
from inplacefix.findings import Evidence
from inplacefix.sources.workspace import Workspace

_FILES_PER_WORKER = 40
_MAX_WORKERS = 8
_FILES_PER_TASK = 12
_RECURSION_LIMIT = 4_000


class Surveyor:
    def __init__(self, workspace: Workspace, layout: Layout, evidence: Evidence, depth: Depth) -> None:
        self._project = Project(workspace, layout)
        self._evidence = evidence
        self._depth = depth

    def survey(self, path: Path, checkpoint: Callable[[], None]) -> FileResult:
        with interpreting():
            result = Survey(self._project, path, self._evidence, self._depth, checkpoint=checkpoint).run()
            self._project.tidy(result.dependencies)
        return result

    def read_ahead(self, paths: Sequence[Path]) -> None:
        """Text that is read before the fork is shared by the workers."""
        for path in paths:
            self._project.namespace(path)

    def survey_in_worker(self, path: Path) -> FileResult:
        """In a process of its own, the collector can be kept from walking the syntax trees again and again."""
        self._project.namespace(path).body  # noqa: B018
        gc.freeze()
        result = self.survey(path, lambda: None)
        gc.collect()
        return result


@contextmanager
def interpreting() -> Iterator[None]:
    """The interpreter recurses deeply, and the cycle collector would keep walking the syntax trees."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def survey_all(
    surveyor: Surveyor, paths: Sequence[Path], checkpoint: Callable[[], None], may_fork: bool
) -> Iterator[FileResult]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, _MAX_WORKERS, len(paths) // _FILES_PER_WORKER)
    if count < 2 or not may_fork or not hasattr(os, "fork"):
        yield from (surveyor.survey(path, checkpoint) for path in paths)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    surveyor.read_ahead(paths)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (surveyor,))
    try:
        yield from pool.map(_survey, paths, chunksize=_FILES_PER_TASK)
    finally:
        pool.shutdown(cancel_futures=True)


_adopted: list[Surveyor] = []


def _adopt(surveyor: Surveyor) -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C
    gc.disable()
    _adopted.append(surveyor)


def _survey(path: Path) -> FileResult:
    return _adopted[0].survey_in_worker(path)
