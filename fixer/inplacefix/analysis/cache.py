"""Keeps each file's result in the user's cache folder, for as long as nothing that it depends on changes.

The file is JSON behind a checksum. One that is damaged, or cannot be read or written, is passed over.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from inplacefix import findings
from inplacefix.analysis.results import FileResult
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (FileResult, findings.Conflict, findings.Write, findings.Save, findings.Span, findings.Subject,
                 findings.TensorFacts, findings.Form, findings.Harm, findings.Evidence, findings.Role)
}  # fmt: skip
_MAX_FILES = 64


class Cache:
    def __init__(self, workspace: Workspace, sites: Sequence[Path], mode: str) -> None:
        from platformdirs import user_cache_path

        self._workspace = workspace
        self._file = user_cache_path("inplacefix") / f"{_digest(f'{workspace.root} {mode}')}.json"
        # A new file or package can change what an import means.
        surroundings = (*workspace.project_files, *map(_stamp, sites), sys.version, *_own_stamps())
        self._key = _digest("\n".join(map(str, surroundings)))
        self._digests: dict[Path, str] = {}

    def load(self) -> dict[Path, FileResult]:
        try:
            checksum, _, text = self._file.read_text("utf-8").partition("\n")
            if checksum != _digest(self._key + text):
                return {}
            stored = json.loads(text)
            paths = [Path(name) for name, _ in stored["paths"]]
            stale = {
                path for path, (_, digest) in zip(paths, stored["paths"], strict=True) if digest != self._content(path)
            }
            results: list[FileResult] = [_decode(each, paths) for each in stored["results"]]
            return {result.path: result for result in results if not stale or stale.isdisjoint(result.dependencies)}
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def store(self, results: Iterable[FileResult]) -> None:
        paths: dict[Path, int] = {}
        encoded = [_encode(result, paths) for result in results if not result.errors]
        text = json.dumps({"paths": [(str(path), self._content(path)) for path in paths], "results": encoded})
        draft = self._file.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(f"{_digest(self._key + text)}\n{text}", "utf-8")
            draft.replace(self._file)
            for old in sorted(self._file.parent.iterdir(), key=os.path.getmtime)[:-_MAX_FILES]:
                old.unlink()

    def _content(self, path: Path) -> str:
        """The project's root stands for all of its files."""
        if path not in self._digests:
            try:
                is_root = path == self._workspace.root
                text = (
                    "".join(map(self._content, self._workspace.project_files))
                    if is_root
                    else self._workspace.source(path).text
                )
            except UnreadableSource as error:
                text = f"\0{error.reason}"
            self._digests[path] = _digest(text)
        return self._digests[path]


def _digest(text: str) -> str:
    return hashlib.sha1(text.encode("utf-8", "surrogatepass"), usedforsecurity=False).hexdigest()


def _stamp(path: str | Path) -> tuple[str, int]:
    try:
        return str(path), os.stat(path).st_mtime_ns
    except OSError:
        return str(path), 0


@cache
def _own_stamps() -> list[tuple[str, int]]:
    """They change with every installation, which a version number does not."""
    walk = os.walk(Path(__file__).parent.parent)
    return sorted(
        _stamp(os.path.join(folder, name))
        for folder, _, names in walk
        for name in names
        if name.endswith((".py", ".json", ".sketch"))
    )


def _encode(value: Any, paths: dict[Path, int]) -> Any:
    """Anything but a scalar becomes a list that starts with its kind."""
    if isinstance(value, Path):
        return ["path", paths.setdefault(value, len(paths))]
    if isinstance(value, Enum):
        return [type(value).__name__, value.value]
    if isinstance(value, tuple):
        if value and all(isinstance(item, Path) for item in value):
            return ["paths", *(paths.setdefault(item, len(paths)) for item in value)]
        return ["tuple", *(_encode(item, paths) for item in value)]
    if dataclasses.is_dataclass(value):
        return [
            type(value).__name__,
            *(_encode(getattr(value, field.name), paths) for field in dataclasses.fields(value)),
        ]
    return ["recipes", value] if isinstance(value, dict) else value


def _decode(value: Any, paths: list[Path]) -> Any:
    if type(value) is not list:
        return value
    kind, *parts = value
    if kind == "path":
        return paths[parts[0]]
    if kind == "paths":
        return tuple([paths[part] for part in parts])
    if kind == "recipes":
        return parts[0]
    decoded = [_decode(part, paths) for part in parts]
    return tuple(decoded) if kind == "tuple" else _TYPES[kind](*decoded)
