"""One contained command: starting it, hearing from it, and ending it."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from inplacefix.errors import UsageError
from inplacefix.probe.guards import caches
from inplacefix.probe.wire.channel import post, posted
from inplacefix.probe.wire.codec import M, Message, decode, encode, of_kind
from inplacefix.probe.wire.settings import GuardSettings, Observation
from inplacefix.runner import environment
from inplacefix.runner.scratch import APART, Ending, Launch, Tail, remove_run, remove_tree

POLL_S = 0.01
_ISOLATIONS = ("overlay", "landlock", "guards")
_MOST_OUTPUT = 1 << 22
_SHARE_OF_MEMORY = 0.85
_TIME_LIMIT, _MEMORY_LIMIT = "--timeout", "INPLACEFIX_MEMORY"


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    cwd: Path
    root: Path
    observation: Observation | None = None  # None for guards alone
    variables: Mapping[str, str] = field(default_factory=dict)
    offline: bool = False
    takes_orders: bool = False


@dataclass(frozen=True)
class Run:
    messages: list[list[Message]]  # those of each process, in the order of their first words
    status: int | None  # None if it was ended from outside
    output: str
    errors: str
    problem: str | None = None  # it met a limit or a signal
    limit: str | None = None  # the option or variable that sets the limit that it met

    def said(self, kind: type[M]) -> list[M]:
        return [each for messages in self.messages for each in of_kind(messages, kind)]

    @property
    def timed_out(self) -> bool:
        return self.limit == _TIME_LIMIT

    @property
    def last_words(self) -> str:
        return self.errors.strip().rpartition("\n")[2]


class Process:
    """Making it starts the command. Closing it ends every process of the command and discards all that they wrote."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._channels: dict[str, tuple[Tail, list[Message]]] = {}
        with contextlib.ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="inplacefix-")).resolve()
            cleanup.callback(remove_run, self.folder)
            self._prepare()
            self._supervisor = self._launch()
            cleanup.callback(self.halt)
            self.close = cleanup.pop_all().close
        self._output, self._errors = Tail(self.folder / "stdout"), Tail(self.folder / "stderr")

    @property
    def running(self) -> bool:
        return self._supervisor.poll() is None

    @property
    def containment(self) -> str:
        """What keeps the user's files as they are, in a few words."""
        while self.running and not posted(self.folder, GuardSettings):
            time.sleep(POLL_S)
        guards = posted(self.folder, GuardSettings)
        return guards.containment if guards else "it did not start"

    def send(self, order: Message) -> None:
        assert self._supervisor.stdin is not None
        with contextlib.suppress(OSError):  # it has ended, which the caller sees next
            self._supervisor.stdin.write(encode(order))
            self._supervisor.stdin.flush()

    def new_messages(self) -> list[Message]:
        for name in sorted(os.listdir(self.folder / "messages")):
            if name not in self._channels:
                self._channels[name] = (Tail(self.folder / "messages" / name), [])
        new = []
        for tail, heard in self._channels.values():
            for line in tail.whole_lines():
                with contextlib.suppress(ValueError):  # cut short by a full disk
                    heard.append(decode(line, Message))
                    new.append(heard[-1])
        return new

    def forget_messages(self) -> None:
        """Only while no process has anything to say."""
        for name in self._channels:
            (self.folder / "messages" / name).unlink()
        self._channels.clear()

    def halt(self) -> None:
        (self.folder / "halt").touch()
        if self._supervisor.stdin is not None:
            with contextlib.suppress(OSError):
                self._supervisor.stdin.close()
        self._supervisor.wait()

    def outcome(self, *, status: int | None = None, time_limit: float | None = None) -> Run:
        """With the output since the last outcome. `time_limit`: the one that it ran into."""
        ending = posted(self.folder, Ending) or Ending()
        if ending.not_started:
            raise UsageError(f"cannot run {self._job.command[0]}: {ending.not_started.lower()}")
        status = ending.status if status is None else status
        problem = limit = None
        if time_limit is not None:
            problem, limit = f"it was stopped after {time_limit:g} s", _TIME_LIMIT
        elif ending.out_of_memory:
            problem, limit = f"it was stopped for using more than {_memory() / 2**30:.1f} GiB of memory", _MEMORY_LIMIT
        elif status is not None and status < 0:
            problem = f"it was killed by a signal ({signal.strsignal(-status)})"
        output, errors = (tail.read(_MOST_OUTPUT).decode(errors="replace") for tail in (self._output, self._errors))
        self.new_messages()
        return Run([heard for _, heard in self._channels.values()], status, output, errors, problem, limit)

    def _prepare(self) -> None:
        job, isolation = self._job, os.environ.get("INPLACEFIX_ISOLATION") or _ISOLATIONS[0]
        if isolation not in _ISOLATIONS:
            raise UsageError(f"INPLACEFIX_ISOLATION={isolation}: expected one of {', '.join(_ISOLATIONS)}")
        (self.folder / "messages").mkdir()
        if job.observation:
            post(self.folder, job.observation)
        variables = environment.build(self.folder, job.variables, job.offline)
        given = job.variables.get("TMPDIR") or os.environ.get("TMPDIR")
        staged = os.path.realpath(job.cwd / given) if given else None
        places = (job.root, job.cwd, os.path.expanduser("~"), self.folder.parent, staged)
        cover = [Path(folder).resolve() for folder in places if folder]
        cover += [each for each in map(Path, caches.folders(variables).values()) if set(cover).isdisjoint(each.parents)]
        launch = Launch(
            list(job.command),
            os.path.realpath(job.cwd),
            variables,
            isolation,
            job.offline,
            list(map(str, cover)),
            str(_compiled(job.root)),
            staged,
            _memory(),
            os.getpid(),
        )
        post(self.folder, launch)

    def _launch(self) -> subprocess.Popen[bytes]:
        with (self.folder / "stdout").open("ab") as output, (self.folder / "stderr").open("ab") as errors:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "inplacefix.runner.supervisor", str(self.folder)],
                stdin=subprocess.PIPE if self._job.takes_orders else subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                **APART,
            )


@functools.cache
def _compiled(root: Path) -> Path:
    """What one run of a project compiles, the next need not."""
    folder = Path(tempfile.mkdtemp(prefix="inplacefix-")).resolve()
    atexit.register(remove_tree, folder)
    return folder


def _memory() -> int:
    """The limit, in bytes."""
    if not (given := os.environ.get(_MEMORY_LIMIT)):
        return int(psutil.virtual_memory().total * _SHARE_OF_MEMORY)
    with contextlib.suppress(ValueError, OverflowError):
        if (limit := int(float(given) * 2**30)) > 0:
            return limit
    raise UsageError(f"{_MEMORY_LIMIT}={given}: expected a number of GiB, such as 48")
