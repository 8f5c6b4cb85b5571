"""Where a project's files mention a name, or could reach it without naming it. Ignored and skipped files count."""

from __future__ import annotations

import ast
import contextlib
import re
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from inplacefix.index.scanning import HOOK, MAY_REACH, HookSite, Mention, ScannedFile, Use, Way
from inplacefix.index.spellings import TRAINED_ELSEWHERE
from inplacefix.sources.roots import is_package, is_published
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

# Who switches autocast on, and every spelling from which a tensor can get another dtype than float32, int64 or bool.
_AUTOCAST = re.compile(r"autocast|\bamp\b|lightning|accelerate|deepspeed|mmcv|mmengine|fairseq|TrainingArguments")
_OTHER_DTYPES = re.compile(
    r"(?i)double|half|float(16|64)|u?int(8|16|32)|byte|short|complex|\.int\(|fft|loads?\(|getattr\(torch|default_dtype"
    r"|tensor_type|\bnp\.(?!random\.seed)|numpy\.|from.numpy|pandas|scipy|sklearn|h5py|cv2|\.(to|type)\((float|int)\b"
    r"|dtype *= *(?! |torch\.(float32|float|long|int64|bool)\b|[\w.]+\.dtype)"
)
_PROSE = re.compile(r'''(?s:""".*?""")|^\s*#.*|  #.*''', re.MULTILINE)
_MOST_USERS = 300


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

    def _file(self, path: Path) -> ScannedFile | None:
        if path not in self._parsed:
            self._parsed[path] = None
            with contextlib.suppress(UnreadableSource, SyntaxError, ValueError, RecursionError):
                notebook = self._workspace.source(path).notebook
                if not (notebook and notebook.left_out):
                    self._parsed[path] = ScannedFile(path, ast.parse(self._texts[path]), self._own_modules)
        return self._parsed[path]

    @cached_property
    def _own_modules(self) -> frozenset[str]:
        root = self._workspace.root.parent
        return frozenset(part.removesuffix(".py") for path in self._texts for part in path.parts[len(root.parts) :])

    def of(self, name: str) -> list[Mention]:
        if name not in self._named:
            word = re.compile(rf"\b{re.escape(name)}\b")
            found = self._named[name] = []
            for path in (path for path, text in self._texts.items() if name in text and word.search(text)):
                file = self._file(path)
                found += file.names.get(name, ()) if file else [Mention(path, 0)]
        return self._named[name]

    def replacing(self, name: str) -> list[Mention]:
        """The lines that set this attribute on some object other than `self`."""
        if name not in self._replacing:
            setting = re.compile(rf"\.{re.escape(name)}(?<!self\.{re.escape(name)}) *=(?!=)")
            files = (self._file(path) for path, text in self._texts.items() if setting.search(text))
            found = (mention for file in files if file for mention in file.names.get(name, ()))
            self._replacing[name] = [mention for mention in found if mention.use is Use.REPLACE]
        return self._replacing[name]

    @cached_property
    def ways(self) -> list[tuple[Way, Mention]]:
        files = (self._file(path) for path, text in self._texts.items() if MAY_REACH.search(text))
        return [way for file in files if file for way in file.ways]

    @cached_property
    def hooks(self) -> list[HookSite]:
        found: list[HookSite] = []
        for path in (path for path, text in self._texts.items() if HOOK.search(text)):
            file = self._file(path)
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
        return TRAINED_ELSEWHERE.search(self._texts.get(path, "")) is not None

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
        code = [_PROSE.sub("", text) for text in self._texts.values()]
        if any(map(_AUTOCAST.search, code)):
            return Precision.AUTOCAST
        is_single = self._trains_anything and not any(map(_OTHER_DTYPES.search, code))
        return Precision.SINGLE if is_single else Precision.MIXED
