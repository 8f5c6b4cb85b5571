"""Questions about all of a project's files. A file is parsed only if its text could hold the answer."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from inplacefix.index.summary import Definition, summary_of
from inplacefix.index.syntax import has_word, tree_of
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace


class Index:
    """Files that cannot be read are left out, so ask `Mentions` whatever an edit rests on."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._classes: dict[str, list[Definition]] = {}
        self._registered: dict[str, list[Definition]] = {}

    @cached_property
    def sources(self) -> dict[Path, SourceFile]:
        return {source.path: source for source in self.workspace.readable(self.workspace.project_files)}

    def trees(self, spelling: str) -> Iterator[tuple[Path, ast.Module]]:
        """Of the files whose text holds this."""
        for path, source in self.sources.items():
            if spelling in source.text:
                with contextlib.suppress(UnreadableSource):
                    yield path, tree_of(source)

    def definitions_in(self, path: Path) -> list[Definition]:
        return summary_of(self.sources[path]).definitions if path in self.sources else []

    def classes_named(self, name: str) -> list[Definition]:
        if name not in self._classes:
            self._classes[name] = [each for each in self._near(f"class {name}") if each.is_class and each.name == name]
        return self._classes[name]

    def users_of(self, name: str) -> list[Definition]:
        """The definitions that mention a name, or have it."""
        return [each for each in self._near(name) if name in each.names]

    def registered_as(self, key: str) -> list[Definition]:
        """The definitions that a decorator may register under this key, in any case."""
        if (key := key.lower()) not in self._registered:
            paths = (path for path, text in self._registering.items() if key and has_word(text, key))
            found = (each for path in paths for each in self.definitions_in(path))
            self._registered[key] = [each for each in found if key in map(str.lower, each.registered_as)]
        return self._registered[key]

    @cached_property
    def _registering(self) -> dict[Path, str]:
        return {path: _decorated_headers(each.text).lower() for path, each in self.sources.items()}

    def _near(self, word: str) -> Iterator[Definition]:
        paths = (path for path, source in self.sources.items() if has_word(source.text, word))
        return (each for path in paths for each in self.definitions_in(path))


def _decorated_headers(text: str) -> str:
    """The text from each decorator to the name below it. A key is too common a word elsewhere."""
    headers = []
    for rest in f"\n{text}".split("\n@")[1:] if "egist" in text else ():
        lines = rest.splitlines()
        end = next((number for number, line in enumerate(lines) if line.startswith(("def ", "class "))), len(lines))
        headers += lines[: end + 1]
    return " ".join(headers)
