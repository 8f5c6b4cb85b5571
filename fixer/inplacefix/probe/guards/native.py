"""Libraries that open files from compiled code, past Python's `open`, are handed the shadow's path instead."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable, NamedTuple

from ..patching import after_import


class _Opener(NamedTuple):
    module: str
    name: str
    position: int
    keyword: str
    access: str  # "r" reads, "w" overwrites, "a" updates; "mode" leaves it to the next argument


_OPENERS = (
    _Opener("torch.serialization", "_open_zipfile_writer", 0, "name_or_buffer", "w"),
    _Opener("torch", "UntypedStorage.from_file", 0, "filename", "r"),
    _Opener("torch", "jit.save", 1, "f", "w"),
    _Opener("torch", "jit.load", 0, "f", "r"),
    _Opener("torch", "_C.ScriptModule.save", 1, "filename", "w"),
    _Opener("torch", "_C.ScriptFunction.save", 1, "filename", "w"),
    _Opener("torch.distributed.rendezvous", "FileStore", 0, "file_name", "a"),
    _Opener("safetensors", "serialize_file", 1, "filename", "w"),
    _Opener("safetensors.torch", "load_file", 0, "filename", "r"),
    _Opener("cv2", "imwrite", 0, "filename", "w"),
    _Opener("cv2", "imread", 0, "filename", "r"),
    _Opener("h5py", "File.__init__", 1, "name", "mode"),
    _Opener("sqlite3.dbapi2", "connect", 0, "database", "a"),
)


def install(to_read: Callable[[Any], Any], to_write: Callable[[Any, bool], Any]) -> None:
    def redirect(path: Any, access: str) -> Any:
        if isinstance(path, str) and path.startswith((":memory:", "file:")):
            return _redirect_database(path, to_write)
        return to_read(path) if access == "r" else to_write(path, access != "w")

    for opener in _OPENERS:
        after_import(opener.module, functools.partial(_wrap, opener, redirect))


def _redirect_database(name: str, to_write: Callable[[Any, bool], Any]) -> str:
    """SQLite also takes a URI, which may name a file or the memory."""
    from urllib.parse import quote, unquote, urlsplit  # here, because every process of a run loads this module

    uri = urlsplit(name)
    if uri.scheme != "file" or uri.path in ("", ":memory:") or {"mode=memory", "mode=ro"} & set(uri.query.split("&")):
        return name
    return f"file:{quote(to_write(unquote(uri.path), True))}?{uri.query}"


def _wrap(opener: _Opener, redirect: Callable[[Any, str], Any], owner: Any) -> None:
    *parents, name = opener.name.split(".")
    for parent in parents:
        owner = getattr(owner, parent, None)
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function, updated=())
    def redirected(*args: Any, **kwargs: Any) -> Any:
        position, access = opener.position, opener.access
        if access == "mode":
            access = (args[position + 1] if len(args) > position + 1 else kwargs.get("mode")) or "r"
        if len(args) > position and isinstance(args[position], (str, os.PathLike)):
            args = (*args[:position], redirect(args[position], access), *args[position + 1 :])
        elif opener.keyword in kwargs:
            kwargs[opener.keyword] = redirect(kwargs[opener.keyword], access)
        return function(*args, **kwargs)

    setattr(owner, name, redirected)
