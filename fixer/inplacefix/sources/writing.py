"""Writes a workspace's changes so that every file is wholly old or wholly new, and all of them or none."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.sources.journal import Swap, abandoned_journals, journal
from inplacefix.sources.workspace import Workspace

_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4  # macOS's copyfile.h
_DACL, _LARGEST_DESCRIPTOR = 4, 1 << 17  # Windows: an access control list holds at most 64 KiB


def refusal(workspace: Workspace, path: Path) -> str | None:
    """Why a file must not be written, as the end of a sentence that starts with its name."""
    if path in workspace.overlay:
        return "was not read from disk"
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or path.read_bytes() != workspace.source(path).original.data:
            return "has changed since it was read; run the command again"
    except OSError as error:
        return f"can no longer be read ({error.strerror})"
    real = path.resolve()
    # The superuser may write anything, so the mode is asked too.
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        return "is read-only"
    if status.st_nlink > 1:
        return "has other hard links, which replacing it would leave behind"
    if not os.access(real.parent, os.W_OK):
        return "is in a read-only folder"
    if real != path and workspace.root not in real.parents:
        return f"is a link to {real}, outside the project; name that file to repair it"
    return None


def write_changes(workspace: Workspace) -> tuple[Path, ...]:
    """Write every changed file, or raise UsageError and leave all as they were. Returns the files written."""
    paths = tuple(sorted(workspace.changed))
    if not paths:
        return ()
    _require_writable(workspace)
    swaps = [Swap.plan(path.resolve(), workspace.changed[path].data) for path in paths]
    with _signals_held(), journal(swaps):
        try:
            for path, swap in zip(paths, swaps, strict=True):
                _stage(swap, workspace.changed[path].original.data, workspace.changed[path].data)
            _require_writable(workspace)
            _commit(swaps)
        except UsageError as error:
            _undo(swaps)
            raise UsageError(f"{error}. No file was changed.") from None
        _clean_up(swaps)
    return paths


def recover(root: Path) -> list[Path]:
    """Undo writes under `root` that were killed half way. Returns the files that got their old content back."""
    restored = []
    for swaps in abandoned_journals(root):
        if any(swap.new.exists() for swap in swaps):
            restored += _undo(swaps)
        _clean_up(swaps)
    return restored


def _require_writable(workspace: Workspace) -> None:
    if refusals := [f"{path} {why}" for path in sorted(workspace.changed) if (why := refusal(workspace, path))]:
        raise UsageError("\n".join(refusals))


def _stage(swap: Swap, old: bytes, new: bytes) -> None:
    """The old content is staged too, so that undoing needs no free space."""
    try:
        _write_like(swap.target, swap.new, new)
        _write_like(swap.target, swap.old, old)
        status = swap.target.stat()
        os.utime(swap.old, ns=(status.st_atime_ns, status.st_mtime_ns))
    except OSError as error:
        raise UsageError(f"{swap.target} cannot be written ({error.strerror})") from None


def _write_like(model: Path, path: Path, data: bytes) -> None:
    status = model.stat()
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(data)
        stream.flush()
        _sync(stream.fileno())
    created = path.stat()
    if (created.st_uid, created.st_gid) != (status.st_uid, status.st_gid):
        try:
            os.chown(path, status.st_uid, status.st_gid)
        except PermissionError as error:
            raise PermissionError(error.errno, "its owner could not be kept") from None
    if created.st_mode != status.st_mode:
        os.chmod(path, stat.S_IMODE(status.st_mode))
    _copy_attributes(model, path)


def _copy_attributes(model: Path, path: Path) -> None:
    """Access control lists and labels. One that only the system may set must not cost the others."""
    if sys.platform == "darwin":
        ctypes.CDLL(None).copyfile(bytes(model), bytes(path), None, _COPYFILE_ACL | _COPYFILE_XATTR)
    elif sys.platform == "win32":
        system, size = ctypes.windll.advapi32, ctypes.c_ulong()
        descriptor = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR)
        if system.GetFileSecurityW(str(model), _DACL, descriptor, len(descriptor), ctypes.byref(size)):
            system.SetFileSecurityW(str(path), _DACL, descriptor)
    elif hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(model):
                with contextlib.suppress(OSError):
                    os.setxattr(path, name, os.getxattr(model, name))


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some mounted drives cannot
            raise


def _commit(swaps: Sequence[Swap]) -> None:
    for swap in swaps:
        try:
            os.replace(swap.new, swap.target)
        except OSError as error:
            raise UsageError(f"{swap.target} cannot be replaced ({error.strerror})") from None


def _undo(swaps: Sequence[Swap]) -> list[Path]:
    landed = [swap for swap in swaps if swap.has_landed()]
    for swap in landed:
        try:
            os.replace(swap.old, swap.target)
        except OSError as error:
            raise UsageError(
                f"{swap.target} holds part of a repair and cannot be restored ({error.strerror}). "
                f"Its old content is in {swap.old.name}; the next `inplacefix apply` tries again."
            ) from None
    _clean_up(swaps)
    return [swap.target for swap in landed]


def _clean_up(swaps: Sequence[Swap]) -> None:
    for path in [*(swap.old for swap in swaps), *(swap.new for swap in swaps)]:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Let Ctrl-C, `kill` and a closed terminal take effect only after the write."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers = {number: signal.signal(number, lambda number, frame: held.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in held:
            signal.raise_signal(number)
