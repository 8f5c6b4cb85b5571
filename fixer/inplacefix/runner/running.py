"""Runs the user's own command to its end, its step limit or its time limit."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from inplacefix.probe.wire.channel import posted
from inplacefix.probe.wire.events import PassesMade
from inplacefix.runner.process import Job, Process, Run
from inplacefix.runner.scratch import Tail

_POLL_S = 0.05
_FIRST_WORD_S, _LONGEST_SILENCE_S = 10.0, 30.0
_LINGER_S = 15.0  # time for a wrapper script to start its next training


def run_command(
    job: Job,
    timeout: float,
    started: Callable[[str], None],
    echo: Callable[[bytes], None] | None = None,
    progress: Callable[[str], None] = lambda text: None,
) -> Run:
    """`started` learns what contains it. `echo` gets its output as it comes."""
    with contextlib.closing(Process(job)) as process:
        started(process.containment)
        tails = [Tail(process.folder / name) for name in ("stdout", "stderr")]
        begun = busy = time.monotonic()
        timed_out, running, next_word = False, True, _FIRST_WORD_S
        while running:
            time.sleep(_POLL_S)
            now = time.monotonic()
            busy = busy if _only_lingers(process.folder) else now
            timed_out = now > begun + timeout and busy == now
            if now > begun + timeout or now > busy + _LINGER_S:
                process.halt()
            if now - begun > next_word:
                next_word += min(next_word, _LONGEST_SILENCE_S)
                progress(_how_far(process.folder, now - begun, timeout))
            running = process.running
            for tail in tails:
                if echo is not None and (data := tail.read()):
                    echo(data)
        return process.outcome(time_limit=timeout if timed_out else None)


def _how_far(folder: Path, elapsed: float, timeout: float) -> str:
    made = None
    with contextlib.suppress(ValueError):  # two ranks wrote at once
        made = posted(folder, PassesMade)
    state = f"backward pass {made.passes + 1:,}" if made else "no backward pass yet"
    seeking = ", no harmful write so far" if made and made.is_seeking else ""
    return f"  {elapsed:.0f} of at most {timeout:g} s: {state}{seeking}."


def _only_lingers(folder: Path) -> bool:
    """Training has been stopped, and what is left may be waiting for it for ever."""
    trainers = (int(mark.name.partition("-")[2]) for mark in folder.glob("training-*"))
    return (folder / "stopped").exists() and not any(map(_is_running, trainers))


def _is_running(process_id: int) -> bool:
    try:
        return bool(psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
