"""A project's models and what builds them, read from the text alone: parsing every file would take too long."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_START = re.compile(r"^(?:(class|def)[ \t]+(\w+)\s*\((.*?)\)\s*(?:->[^:]*)?:|class |if |for |with )", re.M | re.S)
_TORCH_BASE = re.compile(r"\bnn\.\w|\b(Module|Sequential|LightningModule)\b")
_REQUIRED = re.compile(r"(?:^|,)\s*(?!(?:args|cfg|config|opt)\b)[A-Za-z_]\w*\s*(?::[^=,]*)?(?:,|$)")
_BRACKETS = re.compile(r"\[[^][]*\]|\([^()]*\)")
_DOES_WORK = re.compile(r"def (main|run|demo|_?test|\w*(train|eval))\w*\(|\.backward\(|\.step\(|[Ll]oader\b")
_SOUNDS_SMALL = re.compile(r"test|atto|pico|nano|tiny|mini|small|x?xs|_[stn]$|b0|(?<!\d)(10|11|18)(?!\d)")
_MOST_FOLLOWED = 40


@dataclass(frozen=True)
class Definition:
    """A class or function at the top of a file."""

    path: Path
    name: str
    is_class: bool
    header: str  # its bases or parameters
    text: str

    @cached_property
    def bases(self) -> list[str]:
        return re.findall(r"(\w+)\s*(?:,|$)", self.header) if self.is_class else []

    @property
    def is_factory(self) -> bool:
        if self.is_class or "return " not in self.text or _DOES_WORK.search(self.text.replace("def test_", "")):
            return False
        return not _REQUIRED.search(_BRACKETS.sub("", _BRACKETS.sub("", self.header)).strip())


class Outline:
    def __init__(self, texts: Mapping[Path, str]) -> None:
        self._definitions: list[Definition] = []
        for path, text in texts.items():
            starts = list(_START.finditer(text))
            ends = [*(each.start() for each in starts[1:]), len(text)]
            self._definitions += [
                Definition(path, start[2], start[1] == "class", start[3], text[start.start() : end])
                for start, end in zip(starts, ends, strict=False)
                if start[2]
            ]

    @cached_property
    def models(self) -> list[Definition]:
        """The classes that derive from one of torch's modules, or that look as if they did."""
        classes = [each for each in self._definitions if each.is_class and not each.header.endswith("Function")]
        names = {each.name for each in classes if _TORCH_BASE.search(each.header) or _has_forward(each)}
        while heirs := {each.name for each in classes if names.intersection(each.bases)} - names:
            names |= heirs
        return [each for each in classes if each.name in names]

    def builders_of(self, path: Path, name: str) -> list[Definition]:
        """A few of the models and factories that lead to a definition: the nearest, then the smallest whole ones."""
        found: list[Definition] = []
        pending = [(path, name)]
        for path, name in pending:
            users = [each for each in self._users_of(path, name) if each not in found]
            found += users
            pending += [(each.path, each.name) for each in users if not each.is_factory]
            del pending[_MOST_FOLLOWED:]
        models = set(self.models)
        classes = [each for each in found if each in models]
        factories = [each for each in found if each.is_factory][:_MOST_FOLLOWED]
        factories.sort(key=lambda each: _SOUNDS_SMALL.search(each.name) is None)
        return list(dict.fromkeys([*classes[:2], *factories[:2], *classes[2:5], *factories[2:3]]))

    def _users_of(self, path: Path, name: str) -> list[Definition]:
        """Subclasses first. Other files are asked only if its own has none, and never one with a namesake."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        mentions = [each for each in self._definitions if name in each.text and word.search(each.text)]
        namesakes = {each.path for each in mentions if each.name == name} - {path}
        users = [each for each in mentions if each.name != name and each.path not in namesakes]
        near = [each for each in users if each.path == path or name in each.bases]
        return sorted(near or users, key=lambda each: name not in each.bases)


def _has_forward(definition: Definition) -> bool:
    return "def forward(self" in definition.text and definition.header not in ("", "object")
