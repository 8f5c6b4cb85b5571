"""Where a project's files mention a name, or could reach it without naming it. Ignored and skipped files count."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from inplacefix.index.dtypes import may_autocast, may_mix_dtypes, spells_autocast
from inplacefix.index.scanning import HOOKS, WAY_SPELLINGS, HookSite, Mention, ScannedFile, Use, Way
from inplacefix.index.summary import spells_training, summary_of
from inplacefix.index.syntax import has_word, tree_of
from inplacefix.sources.roots import is_package, is_published
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

_MOST_USERS = 300
_SETS_BY_NAME = re.compile(
    r"setattr(__)?\((?!self,)|patch[(.]|\.(?<!\bself\.)(_modules\[|__dict__|(add|register)_module\(|set_submodule\()"
)


class Precision(IntEnum):
    """Which dtypes the project's tensors can have."""

    SINGLE = 0  # nothing in it makes a float other than float32
    MIXED = 1
    AUTOCAST = 2  # and any of its code may run under autocast


class Mentions:
    """Files are parsed when a question may concern them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._parsed: dict[Path, ScannedFile | None] = {}
        self._known_users: dict[frozenset[str | Path], set[str | Path] | None] = {}
        self._replacing: dict[str, list[Mention]] = {}
        self._named: dict[str, list[Mention]] = {}

    @cached_property
    def _texts(self) -> dict[Path, str]:
        texts = {}
        for path in (*self._workspace.project_files, *self._workspace.ignored_files):
            try:
                texts[path] = self._workspace.source(path).text
            except UnreadableSource:
                with contextlib.suppress(OSError):
                    texts[path] = path.read_text("latin-1") if path.is_file() else ""
        return texts

    def _tree(self, path: Path) -> ast.Module | None:
        """None unless all of the file is understood."""
        try:
            source = self._workspace.source(path)
            return None if source.notebook and source.notebook.left_out else tree_of(source)
        except UnreadableSource:
            return None

    def _files(self, may_matter: Callable[[str], object]) -> Iterator[tuple[Path, ScannedFile | None]]:
        """Those whose text passes the test. One that cannot be parsed comes as None."""
        for path in (path for path, text in self._texts.items() if may_matter(text)):
            if path not in self._parsed:
                tree = self._tree(path)
                self._parsed[path] = ScannedFile(path, tree, self._own_modules) if tree else None
            yield path, self._parsed[path]

    @cached_property
    def _own_modules(self) -> frozenset[str]:
        root = self._workspace.root.parent
        return frozenset(part.removesuffix(".py") for path in self._texts for part in path.parts[len(root.parts) :])

    def of(self, name: str) -> list[Mention]:
        if name not in self._named:
            found = self._named[name] = []
            for path, file in self._files(lambda text: has_word(text, name)):
                found += file.names.get(name, ()) if file else [Mention(path, 0)]
        return self._named[name]

    def replacing(self, name: str) -> list[Mention]:
        """The lines that set this attribute on some object other than `self`, or hand on the object with its name."""
        if name not in self._replacing:
            found = self._replacing[name] = []
            word = re.escape(name)  # it comes first, which makes the search many times quicker
            quoted = rf"""(?<=["'.]{word})["']"""
            assigned = rf"(?<=\.{word})(?<!\bself\.{word})(?![\w(.\[])([^=\n]*=(?!=)| in )"
            may_set = re.compile(f"{word}({quoted}|{assigned})").search
            for path, file in self._files(may_set):
                mentions = file.names.get(name, ()) if file else [Mention(path, 0, Use.REPLACE)]
                found += (mention for mention in mentions if mention.use is Use.REPLACE)
        return self._replacing[name]

    @cached_property
    def sets_by_name(self) -> bool:
        """Whether any line can set another object's attribute, given its name as a string."""
        return any(map(_SETS_BY_NAME.search, self._texts.values()))

    @cached_property
    def ways(self) -> list[tuple[Way, Mention]]:
        """The lines that can get hold of code without naming it."""
        files = self._files(lambda text: any(part in text for part in WAY_SPELLINGS))
        return [way for _, file in files if file for way in file.ways]

    @cached_property
    def hooks(self) -> list[HookSite]:
        found: list[HookSite] = []
        for path, file in self._files(lambda text: any(name in text for name in HOOKS)):
            found += file.hooks if file else [HookSite(Mention(path, 0), "*", [], False)]
        return found

    def can_meet(self, mention: Mention, names: frozenset[str]) -> bool:
        """Whether some code leads both to this line and to these definitions, or a script to a lookup of any."""
        users, around = self._users(frozenset(mention.within or [mention.path])), self._users(frozenset(names))
        if users is None or around is None or not users.isdisjoint(around):
            return True
        scripts = {user for user in users if isinstance(user, Path) and not is_package(user.parent)}
        finders = (at for way, at in self.ways if way is not Way.LAYER) if scripts else ()
        finding = self._users(frozenset(each for at in finders for each in at.within or [at.path]))
        return finding is None or not scripts.isdisjoint(finding)

    def _users(self, used: frozenset[str | Path]) -> set[str | Path] | None:
        """The definitions and scripts that lead to these, directly or not. None if there are too many."""
        if used not in self._known_users:
            found = sorted(used, key=str)
            for user in (user for user in found if len(found) <= _MOST_USERS):
                mentions = self.of(user if isinstance(user, str) else user.stem)
                found += {each for mention in mentions for each in mention.within or [mention.path]}.difference(found)
            self._known_users[used] = set(found) if len(found) <= _MOST_USERS else None
        return self._known_users[used]

    def trains(self, path: Path) -> bool:
        """Whether the file is seen to name a backward, an optimizer or a trainer."""
        sources = self._workspace.readable([path])
        return any(spells_training(each.text) and summary_of(each).mentions_training for each in sources)

    def precision(self, path: Path) -> Precision:
        """For the code in this file. A library's users may run it any way that they like."""
        if is_package(path.parent) and (is_published(self._workspace.root) or not self._trains_anything):
            return Precision.AUTOCAST
        return self._precision

    @cached_property
    def _trains_anything(self) -> bool:
        return any(map(self.trains, self._texts))

    @cached_property
    def _precision(self) -> Precision:
        if any(may_autocast(self._tree(path)) for path, text in self._texts.items() if spells_autocast(text)):
            return Precision.AUTOCAST
        is_single = self._trains_anything and not any(may_mix_dtypes(self._tree(path)) for path in self._texts)
        return Precision.SINGLE if is_single else Precision.MIXED
