"""The modules that a pass can import, each read once."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

from inplacefix.analysis.interpreter import access, library
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Frame, Namespace, Value
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.index.layout import Layout
from inplacefix.index.project import Index
from inplacefix.index.summary import FileSummary, summary_of
from inplacefix.index.syntax import Nodes
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace

# In characters of source. A syntax tree takes about 35 bytes for each.
_ALWAYS_KEPT, _MOST_KEPT = 3_000_000, 3_500_000
_ATTACHING = frozenset({"requires_grad_", "register_forward_hook", "register_forward_pre_hook"})


class Project:
    def __init__(self, workspace: Workspace, layout: Layout) -> None:
        self.workspace = workspace
        self.layout = layout
        self._index = Index(workspace)
        self.nowhere = SourceModule(self, Path(), is_users=False)
        self._parsed: dict[Path, SourceFile] = {}
        self._parses: Counter[Path] = Counter()
        self._last_used: dict[Path, int] = {}
        self._rounds = 0
        self._namespaces: dict[Path, SourceModule] = {}
        self._resolved: dict[tuple[Path, str, int, bool, str], Value] = {}

    def namespace(self, location: Path) -> SourceModule:
        """A file that cannot be read is an empty module, whose every name is unknown."""
        found = self._namespaces.get(location)
        if found is None:
            path = (
                location
                if location.suffix in (".py", ".ipynb", ".sketch") or location in self.layout.files
                else location / "__init__.py"
            )
            found = self._namespaces.get(path) or SourceModule(
                self, path, path in self.layout.files, self.text_at(path)
            )
            self._namespaces[location] = self._namespaces[path] = found
        return found

    def text_at(self, path: Path) -> str:
        try:
            return self.workspace.source(path).text
        except UnreadableSource:
            return ""

    def parse(self, path: Path) -> Sequence[ast.stmt]:
        self._parses[path] += 1
        source = self._parsed[path] = self.workspace.source(path)
        try:
            return source.tree.body
        except UnreadableSource:
            return ()

    def summary(self, path: Path) -> FileSummary:
        return summary_of(self.workspace.source(path))

    def tidy(self, used: Iterable[Path]) -> None:
        """Once a file has been dealt with, give back the memory of the syntax trees that are least in demand."""
        self._rounds += 1
        for path in self._parsed.keys() & used:
            self._last_used[path] = self._rounds
        size = sum(len(source.text) for source in self._parsed.values())
        if size < _MOST_KEPT:
            return
        dropped = set()
        for path in sorted(self._parsed, key=self._worth):
            if size < _ALWAYS_KEPT:
                break
            dropped.add(path)
            size -= len(self._parsed[path].text)
        for source in self._forget(dropped, are_edited=False):
            source.release_tree()

    def _worth(self, path: Path) -> float:
        """A tree that had to be parsed again is kept much longer the next time."""
        return self._parses[path] ** 3 / (self._rounds + 1 - self._last_used.get(path, 0))

    def switch_to(self, workspace: Workspace, afresh: Set[Path]) -> None:
        """Read another edited version of the same files. What is known of those that do not differ is kept."""
        either = (self.workspace.changed.keys() | workspace.changed.keys()) & self._namespaces.keys()
        differing = {
            path for path in either if path in afresh or workspace.source(path).text != self._namespaces[path].text
        }
        self.workspace = workspace
        self._forget(differing, are_edited=True)
        for path in differing:
            self._namespaces[path].replace_text(workspace.source(path).text)

    def _forget(self, paths: Set[Path], are_edited: bool) -> list[SourceFile]:
        for namespace in set(self._namespaces.values()) if paths else ():
            namespace.forget(paths, are_edited)
        return [self._parsed.pop(path) for path in paths if path in self._parsed]

    def module(self, frame: Frame, name: str, level: int, top: bool = False, member: str = "") -> Value:
        """What `import name` means there: with `top` its first package, and if in doubt one that has `member`."""
        importer = frame.namespace
        key = (importer.path, name, level, top, member)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(importer, name.split(".") if name else [], level, top, member)
        found = self._resolved[key]
        if type(found) is library.Lazy:
            return library.External(name)
        if isinstance(found, SourceModule):
            frame.state.files.add(found.path)
        return found

    def _resolve(self, importer: Namespace, names: list[str], level: int, top: bool, member: str) -> Value:
        if level or not names:
            parents = importer.path.parents
            location = self.layout.descend(parents[level - 1], names) if 0 < level <= len(parents) else None
            return self.namespace(location) if location else library.named(".".join(["unread", *names]))
        rest = [] if top else names[1:]
        locations = [found for root in self._roots(importer, names) if (found := self.layout.descend(root, rest))]
        if len(locations) > 1 and member:
            locations.sort(key=lambda location: not self._offers(location, member))
        return self.namespace(locations[0]) if locations else library.named(".".join([names[0], *rest]))

    def _roots(self, importer: Namespace, names: list[str]) -> list[Path]:
        first = names[0]
        if first in library.NEVER_READ:
            return []
        is_plain = first in sys.stdlib_module_names or library.is_plain(first)
        installed = None if is_plain else self.layout.installed(first)
        is_well_known = is_plain or installed is not None or first in library.provided_packages()
        own = self.layout.in_project(importer.path, names, is_well_known) if importer.is_users else []
        # What a .gitignore leaves out is imported all the same.
        beside = (
            None if own or is_well_known or not importer.is_users else self.layout.child(importer.path.parent, first)
        )
        return own or [found for found in (installed, beside) if found]

    def _offers(self, location: Path, member: str) -> bool:
        return member in self.namespace(location).text or self.layout.child(location, member) is not None

    def submodule(self, frame: Frame, package: Path, name: str) -> Value | Missing:
        location = package.name == "__init__.py" and self.layout.child(package.parent, name)
        if not location:
            return MISSING
        found = self.namespace(location)
        frame.state.files.add(found.path)
        return found

    def inherited(self, frame: Frame, base: str, name: str) -> Value | Missing:
        """A method of a class in an unread framework, if it changes what needs gradients or attaches a hook."""
        package, *names = base.split(".")
        location = None if package in library.NEVER_READ else self.layout.installed(package, even_unread=True)
        cls: Value = self.namespace(location) if location else None
        for part in names if location else ():
            cls = access.attribute(frame, cls, part)
        method = cls.find(frame, name) if isinstance(cls, Class) else MISSING
        is_wanted = isinstance(method, Function) and not _ATTACHING.isdisjoint(Nodes(method.node).names())
        return method if is_wanted else MISSING

    def opened(self, frame: Frame, name: str) -> SourceFile | None:
        """A file of the project that its code opens, from the folder of the script or the root."""
        root = self.workspace.root
        for folder in dict.fromkeys(((frame.state.home or root / "script").parent, root)):
            path = Path(os.path.normpath(folder / name))
            if path.is_relative_to(root):
                frame.state.files.add(path)
                with contextlib.suppress(UnreadableSource):
                    return self.workspace.source(path)
        return None

    def decorated(self, frame: Frame, key: str) -> Iterator[tuple[SourceModule, ast.ClassDef | ast.FunctionDef]]:
        """The definitions that a decorator may register under this key."""
        frame.state.files.add(self.workspace.root)  # any file could add one
        for definition in self._index.registered_as(key)[:4]:
            namespace = self.namespace(definition.path)
            frame.state.files.add(definition.path)
            for node in namespace.body:
                if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and node.name == definition.name:
                    yield namespace, node
