"""A private, copy-on-write view of the file system, kept in a folder so that all processes of a run share it.

What is written lands under `files/`, at its full path. What is removed is named in `removed/`, and hides
everything that really lies at or below that path.
"""

from __future__ import annotations

import errno
import hashlib
import os
import stat
from types import SimpleNamespace
from typing import Any, Sequence

from ..frames import is_inside

real: Any = SimpleNamespace(**vars(os))  # as they are before any guard
_open = open
_MOST_LINKS = 40
_BLOCK = 1 << 20


class Shadow:
    def __init__(self, folder: str, exempt: Sequence[str], staged: str | None) -> None:
        self._files = os.path.join(folder, "files")
        self._removed = os.path.join(folder, "removed")
        self._exempt = exempt
        self._staged = staged
        self._temporary = os.path.join(os.path.dirname(folder), "tmp")

    @property
    def is_empty(self) -> bool:
        return not self._staged and not real.access(self._files, os.F_OK)

    def locate(self, path: str, follow: bool = True) -> str:
        """The path as the program means it: absolute and free of links."""
        return self.find(path, follow)[0]

    def find(self, path: str, follow: bool = True) -> tuple[str, bool]:
        """As `locate`, and whether the system would get there by itself: nothing on the way has been changed."""
        whole = path if os.path.isabs(path) else os.path.join(real.getcwd(), path)
        drive, rest = os.path.splitdrive(self.as_seen(whole))
        here, pending, links = drive + os.sep, _parts(rest), 0
        direct, below_changes = drive + rest == whole, False
        while pending:
            part = pending.pop()
            if part == os.pardir:
                here, below_changes = os.path.dirname(here), False
                continue
            step = source = os.path.join(here, part)
            if step == "/proc":  # its links name open files, not paths
                return os.path.join(step, *reversed(pending)), True
            if not below_changes:
                source = self.source(step)
                direct = direct and source == step
                below_changes = source == step and not self.is_changed(step)
            is_staged = here == self._temporary and self._leads_to_staged(step)
            direct = direct and not is_staged
            if (pending or follow or is_staged) and stat.S_ISLNK(_mode(source)):
                links += 1
                if links > _MOST_LINKS:
                    raise failure(errno.ELOOP, path)
                drive, rest = os.path.splitdrive(self.as_seen(os.path.join(here, real.readlink(source))))
                step, pending, below_changes = drive + os.sep, pending + _parts(rest), False
            here = step
        return here, direct

    def as_seen(self, path: str) -> str:
        if not is_inside(path, self._files):
            return path
        rest = path[len(self._files) :]
        return (rest[1:2] + ":" + rest[2:] if os.name == "nt" else rest) or os.sep

    def is_exempt(self, place: str) -> bool:
        return any(is_inside(place, folder) for folder in self._exempt)

    def source(self, place: str) -> str:
        """Where to read it."""
        copy = self._copy(place)
        mode = _mode(copy)
        if mode and not (stat.S_ISDIR(mode) and stat.S_ISDIR(_mode(place))):
            return copy
        return copy if self._is_hidden(place) else place

    def mode(self, place: str) -> int:
        """0 if nothing is there."""
        return _mode(self.source(place))

    def target(self, place: str, keep: bool = True) -> str:
        """Where to write it. `keep`: the present content is needed."""
        if self.is_exempt(place):
            return place
        mode, copy = self.mode(place), self._copy(place)
        if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
            return place
        if not stat.S_ISDIR(self.mode(os.path.dirname(place))):
            raise failure(errno.ENOENT, place)
        _make_folders(os.path.dirname(copy))
        if mode and not _mode(copy):
            _duplicate(place, copy, keep)
        return copy

    def names(self, place: str) -> list[str]:
        names = dict.fromkeys(real.listdir(self.source(place)))
        if place == self._temporary:
            return [name for name in names if self.mode(self.locate(os.path.join(place, name), False))]
        if not self.is_changed(place):
            return list(names)
        names.update(dict.fromkeys(real.listdir(self._copy(place))))
        return [name for name in names if self.mode(os.path.join(place, name))]

    def is_changed(self, folder: str) -> bool:
        return folder == self._temporary or stat.S_ISDIR(_mode(self._copy(folder)))

    def remove(self, place: str) -> None:
        """A file, or a folder that looks empty."""
        copy = self._copy(place)
        _make_folders(os.path.dirname(copy))
        if _mode(place):
            _make_folders(self._removed)
            _open(self._marker(place), "w").close()
        if _mode(copy):
            (real.rmdir if stat.S_ISDIR(_mode(copy)) else real.remove)(copy)

    def _leads_to_staged(self, step: str) -> bool:
        """Such a link is not the program's own, and must look like the file or folder behind it."""
        return stat.S_ISLNK(_mode(step)) and os.path.dirname(real.readlink(step)) == self._staged

    def _copy(self, place: str) -> str:
        return self._files + (os.sep + place.replace(":", "", 1) if os.name == "nt" else place)

    def _marker(self, place: str) -> str:
        return os.path.join(self._removed, hashlib.sha256(os.fsencode(os.path.normcase(place))).hexdigest())

    def _is_hidden(self, place: str) -> bool:
        if not _mode(self._removed):
            return False
        while not _mode(self._marker(place)):
            if place == os.path.dirname(place):
                return False
            place = os.path.dirname(place)
        return True


def failure(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _parts(path: str) -> list[str]:
    """Last first."""
    return [part for part in reversed(path.replace(os.altsep or os.sep, os.sep).split(os.sep)) if part not in ("", ".")]


def _mode(path: str) -> int:
    try:
        return int(real.lstat(path).st_mode)
    except OSError:
        return 0


def _make_folders(path: str) -> None:
    if not _mode(path):
        _make_folders(os.path.dirname(path))
        try:
            real.mkdir(path)
        except FileExistsError:  # another rank was faster
            return


def _duplicate(original: str, copy: str, keep: bool) -> None:
    status = real.lstat(original)
    if stat.S_ISDIR(status.st_mode):
        _make_folders(copy)
    elif stat.S_ISLNK(status.st_mode):
        real.symlink(real.readlink(original), copy)
    else:
        with _open(copy, "ab") as writer:
            if keep:
                with _open(original, "rb") as reader:
                    writer.writelines(iter(lambda: reader.read(_BLOCK), b""))
        real.chmod(copy, stat.S_IMODE(status.st_mode))
