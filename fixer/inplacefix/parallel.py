"""Maps a function over many items on every core. The workers are forks, so they start with all that has been read."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Advance = Callable[[int, int], None]
"""Is told how many items are done, and of how many."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MAX_WORKERS = 8

_adopted: list[Callable[[Any], Any]] = []


def worker_count(items: int, worth_a_worker: int) -> int:
    """One means that the work stays in this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, _MAX_WORKERS, items // worth_a_worker)) if hasattr(os, "fork") else 1


def spread(
    function: Callable[[_Item], _Result],
    items: Sequence[_Item],
    workers: int,
    per_task: int = 1,
    progress: Advance | None = None,
) -> Iterator[_Result]:
    """In order. Only the items and results are sent, and what a worker changes is lost."""
    results = map(function, items) if workers < 2 else _forked(function, items, workers, per_task)
    for done, result in enumerate(results, 1):
        if progress:
            progress(done, len(items))
        yield result


def _forked(
    function: Callable[[_Item], _Result], items: Sequence[_Item], workers: int, per_task: int
) -> Iterator[_Result]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _adopt, (function,))
    try:
        yield from pool.map(_call, items, chunksize=per_task)
    except BrokenExecutor:
        raise ChildProcessError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(function: Callable[[Any], Any]) -> None:
    import signal
    import threading
    from multiprocessing.reduction import ForkingPickler

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # a scan would copy the pages that are shared with the parent
    ForkingPickler.register(type(Path()), lambda path: (_shared_path, (str(path),)))
    _adopted.append(function)


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _call(item: Any) -> Any:
    return _adopted[0](item)


@cache
def _shared_path(name: str) -> Path:
    """Results name the same files over and over."""
    return Path(name)
