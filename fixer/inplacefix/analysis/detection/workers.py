"""Surveys many files, on every core when there are enough of them, in bounded memory."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from inplacefix.analysis.interpreter.project import Project
from inplacefix.parallel import Advance, spread, worker_count

_Result = TypeVar("_Result")
_FILES_PER_WORKER = 40
_FILES_PER_TASK = 12
_RECURSION_LIMIT = 4_000


def interpreting(work: Callable[[], _Result]) -> _Result:
    """The interpreter recurses deeply, and the cycle collector would keep walking the syntax trees."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return work()
    finally:
        if was_collecting:
            gc.enable()


# CPython keeps frames in blocks of 16 KB, and maps and unmaps one whenever a call crosses an edge. That took a seventh
# of the time. A frame this large gets a block of twice its size, whose other half holds all the calls below it.
interpreting.__code__ = interpreting.__code__.replace(co_stacksize=2**16)


def survey_all(
    project: Project,
    survey: Callable[[Path], _Result],
    paths: Sequence[Path],
    progress: Advance | None,
    may_fork: bool = True,
) -> Iterator[_Result]:
    def in_worker(path: Path) -> _Result:
        """In a process of its own, the collector can be kept from walking the syntax trees again and again."""
        gc.disable()
        project.namespace(path).body  # noqa: B018
        gc.freeze()
        result = survey(path)
        gc.collect()
        return result

    workers = worker_count(len(paths), _FILES_PER_WORKER) if may_fork else 1
    if workers == 1:
        return spread(survey, paths, workers, progress=progress)
    for path in paths:  # text that is read before the fork is shared by the workers
        project.namespace(path)
    return spread(in_worker, paths, workers, _FILES_PER_TASK, progress)
