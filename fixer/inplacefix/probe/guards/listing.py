"""What `os.scandir` returns for a folder that the run has changed."""

from __future__ import annotations

import os
from typing import Any, ContextManager, Iterable, Iterator


class ShadowEntry:
    def __init__(self, folder: Any, name: Any) -> None:
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())


class Listing(Iterator[ShadowEntry], ContextManager["Listing"]):
    def __init__(self, folder: Any, names: Iterable[Any]) -> None:
        self._entries = (ShadowEntry(folder, name) for name in names)

    def __next__(self) -> ShadowEntry:
        return next(self._entries)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()
