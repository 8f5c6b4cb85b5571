"""The process between the tool and the user's command. It isolates the command, and nothing outlives it.

It is a process of its own so that the command also ends when the tool is killed.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from inplacefix.probe.guards.shell import without_clobbering
from inplacefix.probe.wire.channel import post, posted
from inplacefix.probe.wire.settings import GuardSettings
from inplacefix.runner import environment, isolation
from inplacefix.runner.scratch import APART, Ending, Launch, remove_run, remove_tree

_POLL_S = 0.05
_SURVEY_S = 1.0
_WINDOWS = os.name == "nt"
_NOT_STAGED = ("inplacefix-", "pytest-of-")  # native code writes in these, so a run needs its own


def main(folder: Path) -> None:
    job = posted(folder, Launch)
    assert job is not None
    tool = psutil.Process(job.tool)
    signal.signal(signal.SIGTERM, lambda *ignored: (folder / "halt").touch())
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            isolation.adopt_orphans()
    family = _Family()
    try:
        result = _wait(_start(job, folder), family, tool, folder, job.memory)
    except OSError as error:
        result = Ending(not_started=error.strerror or str(error))
    finally:
        family.end()
    if _is_alive(tool):
        post(folder, result)
    else:
        remove_run(folder)
        remove_tree(Path(job.compiled))


def _start(job: Launch, folder: Path) -> subprocess.Popen[Any]:
    command = job.command
    launch = functools.partial(subprocess.Popen, cwd=job.cwd, env=job.environment, **APART)
    if sys.platform == "linux" and job.isolation != "guards":
        for mounts in (True, False) if job.isolation == "overlay" else (False,):
            with contextlib.suppress(subprocess.SubprocessError):
                return launch(command, preexec_fn=functools.partial(_isolate, job, folder, mounts))
    _publish(job, folder, [], lock=None)
    if _WINDOWS:  # it would look beside this very Python first, and never on the command's own PATH
        return launch([shutil.which(command[0], path=job.environment.get("PATH")) or command[0], *command[1:]])
    return launch(without_clobbering(command, job.cwd), env=environment.with_careful_shells(folder, job.environment))


def _isolate(job: Launch, folder: Path, mounts: bool) -> None:
    """Runs in the child, just before it becomes the command."""
    covered, lock, own = [], None, [folder, Path(job.compiled)]
    if mounts:
        isolation.enter_namespaces(job.offline)
        covered = isolation.overlay([*map(Path, job.cover), isolation.SHARED_MEMORY.resolve()], *own)
        writable = [*own, *covered]
        if job.staged and _is_covered(Path(job.staged), covered) and os.path.isdir(job.staged):
            isolation.bind(Path(job.staged), folder / "tmp")
            writable.append(folder / "tmp")
        lock = "a read-only mount" if isolation.freeze_mounts(writable) else None
        os.chdir(job.cwd)  # into the new mount
    lock = lock or ("Landlock" if isolation.forbid_writes([*own, *covered]) else None)
    if not lock and not _is_covered(Path(job.cwd), covered):
        raise OSError("no isolation")
    _publish(job, folder, covered, lock)


def _is_covered(folder: Path, covered: list[Path]) -> bool:
    return any(map(folder.is_relative_to, covered))


def _publish(job: Launch, folder: Path, covered: list[Path], lock: str | None) -> None:
    """Tell the probe what is left for its guards to do, and the user what to expect. `lock` stops other writes."""
    private = _is_covered(Path(job.cwd), covered)
    if private:
        words = "its file changes go to an overlay mount and are discarded"
    else:
        words = "guards inside Python divert its file changes"
    others = "writes by native code, other programs and a shell's > and >>"
    shared = isolation.SHARED_MEMORY.resolve()
    if not lock:
        where = "outside the project, home and temporary folders" if private else "with no isolation from the system"
        words += f"; {where}, {others} can change real files"
    elif shared.is_dir() and not _is_covered(shared, covered):  # no lock can close it: semaphores are made there
        words += f"; {lock} blocks {others}, except in {isolation.SHARED_MEMORY}"
    elif private:
        remove_tree(folder / environment.FILE_COMMANDS)  # the real `rm` can reach no real file
    else:
        words += f"; {lock} blocks {others}"
    exempt = [str(folder), job.compiled, *map(str, covered), "/dev/fd", "/proc", "/sys", os.devnull]
    guard_shell = os.name == "posix" and not private and not lock
    staged = job.staged if job.staged and not _is_covered(Path(job.staged), covered) else None
    if staged:
        _link_entries(Path(staged), folder / "tmp")
    post(folder, GuardSettings(str(folder), job.compiled, staged, exempt, job.offline, guard_shell, words))


def _link_entries(staged: Path, temporary: Path) -> None:
    """Cluster jobs stage their data in $TMPDIR. Behind a link, it is guarded like any other file."""
    with contextlib.suppress(OSError):
        for entry in staged.iterdir():
            if not entry.name.startswith(_NOT_STAGED):
                (temporary / entry.name).symlink_to(entry)


def _wait(command: subprocess.Popen[Any], family: _Family, tool: psutil.Process, folder: Path, memory: int) -> Ending:
    surveyed = 0.0
    while command.poll() is None:
        if (folder / "halt").exists():
            return Ending()
        if time.monotonic() > surveyed + _SURVEY_S:
            surveyed = time.monotonic()
            if not _is_alive(tool):
                return Ending()
            if family.uses_more_than(memory):
                return Ending(out_of_memory=True)
        time.sleep(_POLL_S)
    return Ending(command.returncode)


class _Family:
    """All descendants. Launchers put their workers in new sessions, so one process group does not hold them."""

    def __init__(self) -> None:
        self._known: set[psutil.Process] = set()

    def uses_more_than(self, limit: int) -> bool:
        members = self._members()
        return all(sum(_memory_of(each, exactly) for each in members) > limit for exactly in (False, True))

    def end(self) -> None:
        while members := self._members():
            for member in members:
                with contextlib.suppress(psutil.Error):
                    member.kill()
            _, stuck = psutil.wait_procs(members, timeout=5)
            if any(map(_is_alive, stuck)):
                return

    def _members(self) -> list[psutil.Process]:
        self._known = set(filter(_is_alive, self._known | set(psutil.Process().children(recursive=True))))
        return list(self._known)


def _memory_of(process: psutil.Process, exactly: bool) -> int:
    """Forked workers share most of their pages, and only the slower count knows. macOS keeps that one for root."""
    with contextlib.suppress(psutil.Error):
        if exactly:
            exact = process.memory_full_info()
            return getattr(exact, "pss", exact.uss)
    with contextlib.suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


if __name__ == "__main__":
    main(Path(sys.argv[1]))
