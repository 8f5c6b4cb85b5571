"""What the tool and the supervisor share: the run's folder, and the messages that they leave in it."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inplacefix.probe.wire.codec import Message

# Ctrl-C goes to the tool alone, which then ends the run in good order.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
_SHORT = Path("/tmp")


@dataclass(frozen=True)
class Launch(Message):
    """What the supervisor is to start."""

    command: list[str]
    cwd: str
    environment: dict[str, str]
    isolation: str
    offline: bool
    cover: list[str]  # the folders to put under an overlay mount
    compiled: str  # the one folder that outlasts the run: later runs of the tool's process use it too
    staged: str | None  # the user's $TMPDIR
    memory: int
    tool: int  # its process id


@dataclass(frozen=True)
class Ending(Message):
    """The supervisor's reply."""

    status: int | None = None
    out_of_memory: bool = False
    not_started: str | None = None  # why


def make_temporary(folder: Path) -> Path:
    """The run's temporary folder, by a short name: sockets are made there, and macOS allows theirs 104 bytes."""
    temporary = folder / "tmp"
    temporary.mkdir()
    if os.name == "posix":
        with contextlib.suppress(OSError):  # the run's folder itself may be there
            (_SHORT / folder.name).symlink_to(temporary)
            return _SHORT / folder.name
    return temporary


def remove_run(folder: Path) -> None:
    with contextlib.suppress(OSError):
        if (_SHORT / folder.name).readlink() == folder / "tmp":
            (_SHORT / folder.name).unlink()
    remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """Overlay mounts leave folders that even their owner may not enter."""
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                with contextlib.suppress(OSError):
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


class Tail:
    """Reads what has been added to a file since the last time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def read(self, most: int | None = None) -> bytes:
        """With `most`, only that many bytes from the end."""
        if os.path.getsize(self._path) == self._position:
            return b""
        with self._path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(self._position, size - most) if most else self._position)
            data = file.read()
            self._position = file.tell()
        return data

    def whole_lines(self) -> list[bytes]:
        *lines, unfinished = self.read().split(b"\n")
        self._position -= len(unfinished)
        return lines
