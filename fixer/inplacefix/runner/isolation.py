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
_LANDLOCK_WRITES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}  # by ABI version: 2 adds moves between folders, 3 truncation
_SET_MOUNT_ATTRIBUTES, _FROM_CWD, _WITH_SUBMOUNTS, _READ_ONLY = 442, -100, 0x8000, 1
_KERNEL_FOLDERS = (Path("/dev"), Path("/proc"))
SHARED_MEMORY = Path("/dev/shm")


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


def overlay(folders: Sequence[Path], run_folder: Path, kept: Path) -> list[Path]:
    """Mount private views over as much of the folders as can be. Returns what is covered.

    The run's folder and `kept` stay real.
    """
    mounts = _mount_points()
    trees = [tree for folder in _outermost(folders) for tree in _without_mounts(folder, mounts)]
    real = {folder: os.open(folder, os.O_PATH) for folder in (kept, run_folder)}
    covered: list[Path] = []
    for number, tree in enumerate(sorted(trees, key=run_folder.is_relative_to)):
        if tree != run_folder and _cover(tree, run_folder / "layers" / str(number)):
            covered.append(tree)
    for folder, descriptor in real.items():
        bind(Path(f"/proc/self/fd/{descriptor}"), folder)
    return covered


def bind(source: Path, target: Path) -> None:
    _call("mount", bytes(source), bytes(target), None, _BIND, None)


def freeze_mounts(allowed: Sequence[Path]) -> bool:
    """Make every mount of the namespace read-only, except these. False if the kernel cannot (before Linux 5.12)."""

    def change(mount: Path, flags: int, add: int, clear: int) -> None:
        attributes = struct.pack("4Q", add, clear, 0, 0)
        _call("syscall", _SET_MOUNT_ATTRIBUTES, _FROM_CWD, bytes(mount), flags, attributes, len(attributes))

    try:
        change(Path("/"), _WITH_SUBMOUNTS, _READ_ONLY, 0)
    except OSError:
        return False
    for mount in allowed:
        change(mount, 0, 0, _READ_ONLY)
    for mount in (*_KERNEL_FOLDERS, SHARED_MEMORY.resolve()):
        with contextlib.suppress(OSError):  # it is no mount, or was read-only before
            change(mount, 0, 0, _READ_ONLY)
    return True


def forbid_writes(allowed: Sequence[Path]) -> bool:
    """With Landlock, make every write outside these folders fail. False if the kernel cannot."""
    try:
        writes = _LANDLOCK_WRITES[min(_call("syscall", _CREATE_RULESET, None, 0, 1), 3)]
        rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", writes), 8, 0)
        for folder in filter(Path.is_dir, (*allowed, *_KERNEL_FOLDERS)):
            _call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", writes, os.open(folder, os.O_PATH)), 0)
        _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, rules, 0)
    except OSError:
        return False
    return True


def _cover(tree: Path, layer: Path) -> bool:
    """Changes are kept in memory for shared memory, and in a container, whose own overlay cannot hold a layer."""
    layer.mkdir(parents=True)
    for in_memory in (True,) if tree == SHARED_MEMORY.resolve() else (False, True):
        with contextlib.suppress(OSError):
            if in_memory:
                _call("mount", b"tmpfs", bytes(layer), b"tmpfs", 0, None)
            _mount_overlay(tree, layer)
            return True
    return False


def _mount_overlay(tree: Path, layer: Path) -> None:
    for name in ("upper", "work"):
        (layer / name).mkdir()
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
