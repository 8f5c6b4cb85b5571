"""A note of each write in progress, from which a later run undoes one that was killed half way.

It lives in the user's state folder: a journal inside the project could arrive with a clone and name any file.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import platformdirs


class Swap(NamedTuple):
    """A file to replace, and the two staged copies beside it."""

    target: Path
    token: str
    new_digest: str

    @classmethod
    def plan(cls, target: Path, new: bytes) -> Swap:
        return cls(target, os.urandom(6).hex(), hashlib.sha256(new).hexdigest())

    @property
    def new(self) -> Path:
        return self.target.with_name(f".inplacefix-{self.token}.new")

    @property
    def old(self) -> Path:
        return self.target.with_name(f".inplacefix-{self.token}.old")

    def has_landed(self) -> bool:
        """Whether the target holds the new content, and nobody has edited it since."""
        if self.new.exists() or not self.old.exists() or not self.target.is_file():
            return False
        return hashlib.sha256(self.target.read_bytes()).hexdigest() == self.new_digest


@contextlib.contextmanager
def journal(swaps: Sequence[Swap]) -> Iterator[None]:
    """Without a usable state folder the write goes ahead: each file is still replaced atomically."""
    path = _folder() / f"{swaps[0].token}.json"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stream = stack.enter_context(path.open("xb", buffering=0))
            _lock(stream)
            stream.write(json.dumps([[str(swap.target), *swap[1:]] for swap in swaps]).encode())
            os.fsync(stream.fileno())
        try:
            yield
        finally:
            stack.close()
            if not any(swap.old.exists() or swap.new.exists() for swap in swaps):
                _discard(path)


def abandoned_journals(root: Path) -> Iterator[list[Swap]]:
    """The writes under `root` whose process has died. Each journal is removed once the caller has dealt with it."""
    for path in sorted(_folder().glob("*.json")):
        try:
            with path.open("rb") as stream:
                _lock(stream)
                swaps = [Swap(Path(target), token, digest) for target, token, digest in json.load(stream)]
        except (OSError, ValueError, TypeError):
            continue
        if any(root in swap.target.parents for swap in swaps):
            yield swaps
            _discard(path)


def _folder() -> Path:
    return platformdirs.user_state_path("inplacefix") / "journal"


def _discard(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _lock(stream: IO[bytes]) -> None:
    """Raises OSError while the writing process lives."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
