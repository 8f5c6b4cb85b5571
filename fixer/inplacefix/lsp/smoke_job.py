"""The process of one smoke test. It reads a pickled job, and writes announcements and then a Report or an error."""

from __future__ import annotations

import os
import pickle
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from inplacefix.errors import UsageError
from inplacefix.findings import Conflict, Report
from inplacefix.lsp.projects import project_of
from inplacefix.pipeline.editor import FileFindings
from inplacefix.pipeline.options import Options


@dataclass(frozen=True)
class SmokeJob:
    path: Path
    overlay: Mapping[Path, str | bytes]
    options: Options
    conflicts: Sequence[Conflict]


class _Channel:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def send(self, message: str | Report | UsageError) -> None:
        pickle.dump(message, self._stream)
        self._stream.flush()

    def announce(self, text: str) -> None:
        self.send(text)

    def advance(self, done: int, total: int) -> None:
        """A run cannot tell how far it has got."""


def private_stdout() -> BinaryIO:
    """Takes stdout for messages alone; a stray print goes to stderr from now on."""
    stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return stream


def main() -> None:
    # It cancels the job, and the editor may have started the server with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError), private_stdout() as stream:
        channel = _Channel(stream)
        try:
            channel.send(_verify(pickle.load(sys.stdin.buffer), channel))
        except UsageError as error:
            channel.send(error)


def _verify(job: SmokeJob, channel: _Channel) -> Report:
    workspace = project_of(job.path, job.overlay)
    if workspace is None:
        raise UsageError(f"the settings now exclude {job.path.name}")
    return FileFindings(workspace, job.options, job.path).smoke_test(job.conflicts, channel)
