"""One contained command: starting it, hearing from it, and ending it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import psutil

from inplacefix.errors import UsageError
from inplacefix.probe.guards import caches
from inplacefix.runner import environment
from inplacefix.runner.scratch import Tail, remove_tree, write_json

Message = dict[str, Any]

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
    observe: Mapping[str, Any] | None = None  # the probe's settings; None for guards alone
    variables: Mapping[str, str] = field(default_factory=dict)
    offline: bool = False
    takes_requests: bool = False


@dataclass(frozen=True)
class Run:
    messages: list[Message]  # each carries its "process", numbered in the order of their first words
    status: int | None  # None if it was ended from outside
    output: str
    errors: str
    problem: str | None = None  # it met a limit or a signal
    limit: str | None = None  # the option or variable that sets the limit that it met

    @property
    def timed_out(self) -> bool:
        return self.limit == _TIME_LIMIT

    @property
    def last_words(self) -> str:
        return self.errors.strip().rpartition("\n")[2]


class Process:
    """A context manager. Leaving it ends every process of the command and discards all that they wrote."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._channels: dict[str, Tail] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="inplacefix-")).resolve()
            cleanup.callback(remove_tree, self.folder)
            self._prepare()
            self._supervisor = self._launch()
            cleanup.callback(self.halt)
            self._cleanup = cleanup.pop_all()
        self._output, self._errors = Tail(self.folder / "stdout"), Tail(self.folder / "stderr")
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def running(self) -> bool:
        return self._supervisor.poll() is None

    @property
    def containment(self) -> str:
        """What keeps the user's files as they are, in a few words."""
        guards = self.folder / "guards.json"
        while self.running and not guards.exists():
            time.sleep(POLL_S)
        return str(json.loads(guards.read_text())["containment"]) if guards.exists() else "it did not start"

    def send(self, request: object) -> None:
        assert self._supervisor.stdin is not None
        with contextlib.suppress(OSError):  # it has ended, which the caller sees next
            self._supervisor.stdin.write(json.dumps(request).encode() + b"\n")
            self._supervisor.stdin.flush()

    def new_messages(self) -> list[Message]:
        for name in sorted(os.listdir(self.folder / "messages")):
            if name not in self._channels:
                self._channels[name] = Tail(self.folder / "messages" / name)
        messages = []
        for number, channel in enumerate(self._channels.values()):
            for line in channel.whole_lines():
                with contextlib.suppress(ValueError):  # cut short by a full disk
                    messages.append(json.loads(line) | {"process": number})
        return messages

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

    def outcome(self, messages: list[Message], *, status: int | None = None, time_limit: float | None = None) -> Run:
        """With the output since the last outcome. `time_limit`: the one that it ran into."""
        file = self.folder / "result.json"
        result = json.loads(file.read_text()) if file.exists() else {}
        if "not_started" in result:
            raise UsageError(f"cannot run {self._job.command[0]}: {result['not_started'].lower()}")
        status = result.get("status") if status is None else status
        problem = limit = None
        if time_limit is not None:
            problem, limit = f"it was stopped after {time_limit:g} s", _TIME_LIMIT
        elif result.get("out_of_memory"):
            problem, limit = f"it was stopped for using more than {_memory() / 2**30:.1f} GiB of memory", _MEMORY_LIMIT
        elif status is not None and status < 0:
            problem = f"it was killed by a signal ({signal.strsignal(-status)})"
        output, errors = (tail.read(_MOST_OUTPUT).decode(errors="replace") for tail in (self._output, self._errors))
        return Run(messages, status, output, errors, problem, limit)

    def _prepare(self) -> None:
        job, isolation = self._job, os.environ.get("INPLACEFIX_ISOLATION") or _ISOLATIONS[0]
        if isolation not in _ISOLATIONS:
            raise UsageError(f"INPLACEFIX_ISOLATION={isolation}: expected one of {', '.join(_ISOLATIONS)}")
        (self.folder / "messages").mkdir()
        write_json(self.folder / "observe.json", job.observe)
        variables = environment.build(self.folder, job.variables, job.offline)
        cover = [Path(folder).resolve() for folder in (job.root, job.cwd, os.path.expanduser("~"), self.folder.parent)]
        cover += [each for each in map(Path, caches.folders(variables).values()) if set(cover).isdisjoint(each.parents)]
        settings = {
            "command": list(job.command),
            "cwd": os.path.realpath(job.cwd),
            "environment": variables,
            "isolation": isolation,
            "offline": job.offline,
            "cover": list(map(str, cover)),
            "has_tmpdir": "TMPDIR" in os.environ,
            "memory": _memory(),
            "tool": os.getpid(),
        }
        write_json(self.folder / "job.json", settings)

    def _launch(self) -> subprocess.Popen[bytes]:
        with (self.folder / "stdout").open("ab") as output, (self.folder / "stderr").open("ab") as errors:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "inplacefix.runner.supervisor", str(self.folder)],
                stdin=subprocess.PIPE if self._job.takes_requests else subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,  # Ctrl-C goes to the tool alone, which then ends the run in good order
            )


def _memory() -> int:
    """The limit, in bytes."""
    if not (given := os.environ.get(_MEMORY_LIMIT)):
        return int(psutil.virtual_memory().total * _SHARE_OF_MEMORY)
    with contextlib.suppress(ValueError, OverflowError):
        if (limit := int(float(given) * 2**30)) > 0:
            return limit
    raise UsageError(f"{_MEMORY_LIMIT}={given}: expected a number of GiB, such as 48")
