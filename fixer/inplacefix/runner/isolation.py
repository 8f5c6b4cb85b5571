"""Linux's ways to keep a process from changing files. These calls act on the process that makes them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import socket
import stat
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_SET_NO_NEW_PRIVILEGES, _SET_CHILD_SUBREAPER = 38, 36
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_LANDLOCK_WRITES = {2: 0x3FF2, 3: 0x7FF2}  # by ABI version; the second adds truncation
_KERNEL_FOLDERS = (Path("/dev"), Path("/proc"), Path("/sys"))


def _call(name: str, *arguments: object) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)
    return result


def adopt_orphans() -> None:
    """Descendants that outlive their parents become this process's children, where it can find them."""
    _call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def enter_namespaces(offline: bool) -> None:
    """Raises OSError where the system forbids it. The process is then in no state to run anything."""
    flags = _NEW_MOUNTS | (_NEW_NETWORK if offline else 0)
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", flags)
    except PermissionError:
        _call("unshare", flags | _NEW_USER)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    _call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
    if offline:
        import fcntl

        with socket.socket() as handle:  # gloo needs a loopback interface, even for one process
            fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def overlay(folders: Sequence[Path], run_folder: Path) -> list[Path]:
    """Mount private views over as much of the folders as can be. Returns what is covered."""
    mounts = _mount_points()
    trees = [tree for folder in _outermost(folders) for tree in _without_mounts(folder, mounts)]
    real_run_folder = os.open(run_folder, os.O_PATH)
    layers = run_folder / "layers"
    layers.mkdir(exist_ok=True)
    covered: list[Path] = []
    for number, tree in enumerate(sorted(trees, key=run_folder.is_relative_to)):
        if tree == run_folder:
            continue
        try:
            _mount_overlay(tree, layers / str(number))
        except OSError:
            if number:
                continue
            # In a container the run's folder is on an overlay itself, which cannot take an upper layer.
            _call("mount", b"tmpfs", bytes(layers), b"tmpfs", 0, None)
            _mount_overlay(tree, layers / str(number))
        covered.append(tree)
        if run_folder.is_relative_to(tree):
            _call("mount", b"/proc/self/fd/%d" % real_run_folder, bytes(run_folder), None, _BIND | _RECURSIVE, None)
    return covered


def forbid_writes(allowed: Sequence[Path]) -> bool:
    """With Landlock, make every write outside these folders fail. False if the kernel cannot."""
    try:
        writes = _LANDLOCK_WRITES.get(min(_call("syscall", _CREATE_RULESET, None, 0, 1), 3))
        if writes is None:
            return False
        rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", writes), 8, 0)
        for folder in filter(Path.is_dir, (*allowed, *_KERNEL_FOLDERS)):
            _call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", writes, os.open(folder, os.O_PATH)), 0)
        _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, rules, 0)
    except OSError:
        return False
    return True


def _mount_overlay(tree: Path, layer: Path) -> None:
    for name in ("upper", "work"):
        (layer / name).mkdir(parents=True, exist_ok=True)
    (layer / "upper").chmod(tree.stat().st_mode)
    # By descriptor, because a comma or colon in a name would be read as syntax.
    descriptors = tuple(os.open(path, os.O_PATH) for path in (tree, layer / "upper", layer / "work"))
    options = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d" % descriptors
    _call("mount", b"overlay", bytes(tree), b"overlay", 0, options + b",userxattr,volatile")


def _outermost(folders: Sequence[Path]) -> list[Path]:
    """In a user namespace, nothing under another owner's folder can be copied up, so such trees are left out."""
    existing = {folder for folder in folders if folder.is_dir() and folder != folder.parent}
    usable = {
        outer
        for outer in existing
        if all(_can_copy_up(inner, outer) for inner in existing if inner.is_relative_to(outer))
    }
    return sorted(folder for folder in usable if usable.isdisjoint(folder.parents))


def _can_copy_up(inner: Path, outer: Path) -> bool:
    """The top of the tree may be another owner's if everyone can write to it, as with /tmp."""
    between = (step for step in (inner, *inner.parents) if outer in step.parents)
    return all(map(_is_own, between)) and (bool(outer.stat().st_mode & stat.S_IWOTH) or _is_own(outer))


def _is_own(folder: Path) -> bool:
    status = folder.stat()
    everyone_is_mapped = int(Path("/proc/self/uid_map").read_text().split()[2]) > 1
    return everyone_is_mapped or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def _mount_points() -> list[Path]:
    escaped = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), name) for name in escaped)
    return [Path(os.fsdecode(name)) for name in unescaped]


def _without_mounts(folder: Path, mounts: Sequence[Path]) -> Iterator[Path]:
    """An overlay would hide the mounts inside it, so such a folder is covered piece by piece."""
    if not any(folder in mount.parents for mount in mounts):
        yield folder
        return
    with contextlib.suppress(OSError):
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.is_symlink():
                yield from _without_mounts(child, mounts)
