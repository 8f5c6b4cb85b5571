"""Opens what a command's arguments name: code on disk or on stdin, and a pasted error."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from inplacefix.cli.terminal import tell
from inplacefix.errors import UsageError
from inplacefix.sources.workspace import Workspace

_STDIN = Path("-")


def open_workspace(paths: Sequence[Path], stdin_filename: Path | None = None, force_exclude: bool = False) -> Workspace:
    if _STDIN not in paths and stdin_filename is None:
        return Workspace.discover(paths, force_exclude=force_exclude)
    if set(paths) - {_STDIN}:
        raise UsageError("stdin cannot be combined with other paths; name its file with --stdin-filename")
    name = stdin_filename or Path("stdin.py")
    if os.path.isdir(name):
        raise UsageError(f"--stdin-filename {name}: is a folder")
    data = sys.stdin.buffer.read() if sys.stdin else b""
    return Workspace.discover([name], overlay={name: data}, force_exclude=force_exclude)


@contextmanager
def open_error(file: Path, output: Path | None) -> Iterator[tuple[BinaryIO, str]]:
    """The stream that holds the error, and its name for messages."""
    if file == _STDIN:
        if sys.stdin is None:
            raise UsageError("stdin is closed")
        if sys.stdin.isatty():
            tell(f"Paste the error, then press {'Ctrl-Z and Enter' if os.name == 'nt' else 'Ctrl-D'} on a new line.")
        yield sys.stdin.buffer, "stdin"
        return
    if os.path.isdir(file):
        raise UsageError(f"{file}: is a folder; the file with the error comes first: inplacefix explain error.txt .")
    if output and os.path.realpath(output) == os.path.realpath(file):
        raise UsageError(f"--output {output}: the report would overwrite the error")
    try:
        with file.open("rb") as stream:
            yield stream, str(file)
    except OSError as error:
        raise UsageError(f"{file}: {(error.strerror or 'cannot be read').lower()}") from None
