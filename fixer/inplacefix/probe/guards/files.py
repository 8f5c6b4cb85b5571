"""Sends Python's file operations to the shadow, so that the program sees its own changes and nobody else does."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import genericpath
import io
import os
import stat
import sys
from typing import Any, Callable, Mapping

from ..patching import after_import
from ..wire.settings import GuardSettings
from . import caches, native, shell
from .listing import Listing
from .shadow import Shadow, failure, real

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_READERS = ("stat", "lstat", "access", "readlink", "getxattr", "listxattr", "statvfs")
_CHANGERS = ("chmod", "chown", "lchown", "utime", "truncate", "setxattr", "removexattr", "mkfifo")
_CHANGERS_ON_MACOS = ("chflags", "lchflags", "lchmod")  # `shutil.copy2` calls the first
_ON_THE_LINK = ("lstat", "readlink", "lchown", "lchflags", "lchmod")


def install(settings: GuardSettings) -> None:
    shadow = Shadow(os.path.join(settings.folder, "shadow"), settings.exempt, settings.staged)
    caches.make_private(shadow, settings.compiled)
    after_import("torch", lambda _: caches.make_private(shadow, settings.compiled))  # scripts set them at the top
    guard = FileGuard(shadow)
    replacements = guard.replacements()
    for name, function in replacements.items():
        original = getattr(os, name)
        setattr(os, name, _Builtin(function, original))
        for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_effective_ids):
            if original in supported:
                supported.add(getattr(os, name))
    builtins.open = io.open = _Builtin(functools.partial(guard.open_file, io.open), io.open)
    _update_early_importers(replacements)
    _close_windows_shortcuts()
    native.install(guard.to_read, guard.to_write)
    if settings.guard_shell:
        shell.protect_redirections()


class _Builtin:
    """Like the function that it replaces, it does not become a method when a class holds it, as pathlib's do."""

    def __init__(self, function: Callable[..., Any], original: Any) -> None:
        self._function = function
        self.__name__ = self.__qualname__ = original.__name__
        self.__doc__ = original.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> Any:
        return eval, (f"__import__('{'os' if getattr(os, self.__name__, None) is self else 'io'}').{self.__name__}",)


class FileGuard:
    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def replacements(self) -> dict[str, Callable[..., Any]]:
        names = _READERS + _CHANGERS + _CHANGERS_ON_MACOS
        table: dict[str, Callable[..., Any]] = {
            name: functools.partial(self._inspect_or_change, name) for name in names if hasattr(os, name)
        }
        table.update(open=self._open, mkdir=self._mkdir, listdir=self._listdir, scandir=self._scandir)
        table.update(remove=self._remove, unlink=self._remove, rmdir=self._rmdir, symlink=self._symlink)
        table.update(rename=self._rename, replace=self._rename, link=self._link, chdir=self._chdir)
        return dict(table, getcwd=lambda: self._shadow.as_seen(real.getcwd()))

    def to_read(self, path: Any, follow: bool = True, dir_fd: int | None = None) -> Any:
        if self._shadow.is_empty or not _is_path(path):
            return path
        place, direct = self._shadow.find(_from_folder(path, dir_fd), follow)
        return path if direct else self._shadow.source(place)

    def to_write(self, path: Any, keep: bool = True, follow: bool = True, dir_fd: int | None = None) -> Any:
        if not _is_path(path):
            return path
        place = self._locate(path, follow, dir_fd)
        return self.to_read(path, follow, dir_fd) if self._shadow.is_exempt(place) else self._shadow.target(place, keep)

    def open_file(self, open_: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener") is not None:  # it goes through os.open
            return open_(file, mode, *args, **kwargs)
        path = self.to_write(file, keep="w" not in mode) if set(mode) & set("wax+") else self.to_read(file)
        opened = _under_name(file, open_, path, mode, *args, **kwargs)
        if path is not file:
            raw = getattr(opened, "buffer", opened)
            getattr(raw, "raw", raw).name = os.fspath(file)
        return opened

    def _locate(self, path: Any, follow: bool = True, dir_fd: int | None = None) -> str:
        return self._shadow.locate(_from_folder(path, dir_fd), follow)

    def _inspect_or_change(self, name: str, path: Any, *args: Any, **kwargs: Any) -> Any:
        follow = name not in _ON_THE_LINK and kwargs.get("follow_symlinks", True)
        find = self.to_read if name in _READERS else self.to_write
        found = find(path, follow=follow, dir_fd=kwargs.get("dir_fd"))
        return _under_name(path, getattr(real, name), found, *args, **kwargs)

    def _open(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
        if flags & _WRITING_FLAGS:
            found = self.to_write(path, keep=not flags & os.O_TRUNC, dir_fd=dir_fd)
        else:
            found = self.to_read(path, dir_fd=dir_fd)
        return _under_name(path, real.open, found, flags, mode, dir_fd=dir_fd)

    def _new(self, path: Any, dir_fd: int | None) -> str:
        place = self._locate(path, False, dir_fd)
        if self._shadow.mode(place):
            raise failure(errno.EEXIST, os.fsdecode(path))
        return self._shadow.target(place)

    def _mkdir(self, path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
        real.mkdir(self._new(path, dir_fd), mode)

    def _symlink(self, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None) -> None:
        real.symlink(src, self._new(dst, dir_fd), target_is_directory)

    def _link(self, src: Any, dst: Any, **options: Any) -> None:
        """To a copy: a write through the new name must not reach the real file."""
        real.link(self.to_write(src, dir_fd=options.get("src_dir_fd")), self._new(dst, options.get("dst_dir_fd")))

    def _chdir(self, path: Any) -> None:
        _under_name(path, real.chdir, self.to_read(path))

    def _listdir(self, path: Any = ".") -> Any:
        path = "." if path is None else path
        if self._shadow.is_empty or not _is_path(path):
            return real.listdir(path)
        names = _under_name(path, self._shadow.names, self._locate(path))
        return list(map(os.fsencode, names)) if isinstance(os.fspath(path), bytes) else names

    def _scandir(self, path: Any = ".") -> Any:
        path = "." if path is None else path
        if self._shadow.is_empty or not _is_path(path):
            return real.scandir(path)
        place, direct = self._shadow.find(os.fsdecode(path))
        if direct and not self._shadow.is_changed(place):
            return real.scandir(path)
        return Listing(os.fspath(path), self._listdir(path))

    def _remove(self, path: Any, *, dir_fd: int | None = None) -> None:
        place = self._existing(path, dir_fd)
        if stat.S_ISDIR(self._shadow.mode(place)):
            raise failure(errno.EISDIR, os.fsdecode(path))
        (real.remove if self._shadow.is_exempt(place) else self._shadow.remove)(place)

    def _rmdir(self, path: Any, *, dir_fd: int | None = None) -> None:
        place = self._existing(path, dir_fd)
        if self._shadow.names(place):
            raise failure(errno.ENOTEMPTY, os.fsdecode(path))
        (real.rmdir if self._shadow.is_exempt(place) else self._shadow.remove)(place)

    def _existing(self, path: Any, dir_fd: int | None) -> str:
        place = self._locate(path, False, dir_fd)
        if not os.fspath(path) or not self._shadow.mode(place):
            raise failure(errno.ENOENT, os.fsdecode(path))
        return place

    def _rename(self, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
        """Piece by piece where need be: an overlay mount cannot rename a folder, and nothing can across mounts."""
        shadow = self._shadow
        old, new = self._existing(src, src_dir_fd), self._locate(dst, False, dst_dir_fd)
        if old == new:
            return
        if shadow.is_exempt(old) and shadow.is_exempt(new) and _renamed(old, new):
            return
        if stat.S_ISDIR(shadow.mode(old)):
            if new.startswith(old + os.sep):
                raise failure(errno.EINVAL, old)
            if shadow.mode(new):
                self._rmdir(new)
            self._mkdir(new)
            for name in shadow.names(old):
                self._rename(os.path.join(old, name), os.path.join(new, name))
            self._rmdir(old)
            return
        source, target = shadow.target(old), shadow.target(new, keep=False)
        if not _renamed(source, target):
            import shutil

            shutil.copy2(old, new, follow_symlinks=False)
        if shadow.mode(old):
            self._remove(old)


def _renamed(old: str, new: str) -> bool:
    try:
        real.replace(old, new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and bool(os.fspath(value))


def _under_name(shown: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Errors name the path that the program gave."""
    try:
        return function(*args, **kwargs)
    except OSError as error:
        if _is_path(shown):
            error.filename = os.fspath(shown)
        raise


def _from_folder(path: Any, dir_fd: int | None) -> str:
    text = os.fsdecode(path)
    return text if dir_fd is None or os.path.isabs(text) else os.path.join(_folder_of(dir_fd), text)


def _folder_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, getattr(fcntl, "F_GETPATH", 50), bytes(1024)).rstrip(b"\0"))
    return str(real.readlink(f"/proc/self/fd/{descriptor}"))


def _close_windows_shortcuts() -> None:
    """There these are C functions that pass by `os.stat` and `open`. Python has a portable form of each."""
    for name in {"isdir", "isfile", "islink", "exists", "lexists"} & set(vars(genericpath)):
        setattr(os.path, name, getattr(genericpath, name))
    with contextlib.suppress(ImportError):
        vars(__import__("_winapi")).pop("CopyFile2", None)


def _update_early_importers(names: Mapping[str, Any]) -> None:
    """A .pth file may have imported these already, and they chose their functions then."""
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
    for name, value in list(vars(accessor).items()) if accessor else ():
        if value is getattr(real, name, None) and name in names:
            setattr(accessor, name, getattr(os, name))
        elif name == "open" and sys.version_info[:2] == (3, 10):
            setattr(accessor, name, io.open)
    shutil: Any = sys.modules.get("shutil")
    if shutil:
        shutil._use_fd_functions = False
        shutil._rmtree_impl = shutil._rmtree_unsafe
    for module, name in (("bz2", "_builtin_open"), ("tarfile", "bltn_open"), ("tokenize", "_builtin_open")):
        if module in sys.modules:
            setattr(sys.modules[module], name, io.open)
