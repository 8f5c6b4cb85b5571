"""A project's models, and what builds them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from inplacefix.index.project import Index
from inplacefix.index.summary import Definition

_TORCH_BASE = re.compile(r"\bnn\.\w|\b(Module|Sequential|LightningModule)$")
_CONFIGURATIONS = frozenset({"args", "cfg", "config", "opt"})
_SOUNDS_LIKE_WORK = re.compile(r"main|run|demo|_test|test(?!_)|\w*(train|eval)")
_SOUNDS_SMALL = re.compile(r"test|atto|pico|nano|tiny|mini|small|x?xs|_[stn]$|b0|(?<!\d)(10|11|18)(?!\d)")
_MOST_FOLLOWED = 40


class Outline:
    def __init__(self, index: Index) -> None:
        self._index = index

    def models_in(self, paths: Iterable[Path]) -> list[Definition]:
        """The classes that derive from one of torch's modules, or that look as if they did."""
        return [each for path in paths for each in self._index.definitions_in(path) if self._is_model(each)]

    def bases_of(self, definition: Definition) -> list[Definition]:
        """The project's classes that have the name of one of its bases."""
        return [each for name in _base_names(definition) for each in self._index.classes_named(name)]

    def builders_of(self, path: Path, name: str) -> list[Definition]:
        """A few of the models and factories that lead to a definition: the nearest, then the smallest whole ones."""
        found: list[Definition] = []
        pending = [(path, name)]
        for path, name in pending:
            users = [each for each in self._users_of(path, name) if each not in found]
            found += users
            pending += [(each.path, each.name) for each in users if not _is_factory(each)]
            del pending[_MOST_FOLLOWED:]
        classes = list(filter(self._is_model, found))
        factories = list(filter(_is_factory, found))[:_MOST_FOLLOWED]
        factories.sort(key=lambda each: _SOUNDS_SMALL.search(each.name) is None)
        return [*classes[:2], *factories[:2], *classes[2:5], *factories[2:3]]

    def _is_model(self, definition: Definition) -> bool:
        lineage = [definition]
        for each in lineage:
            if each.bases in ((), ("object",)) or each.bases[-1].endswith("Function"):
                continue
            if "forward" in each.methods or any(map(_TORCH_BASE.search, each.bases)):
                return True
            lineage += [base for base in self.bases_of(each) if base not in lineage]
        return False

    def _users_of(self, path: Path, name: str) -> list[Definition]:
        """Subclasses first. Other files are asked only if its own has none, and never one with a namesake."""
        mentions = self._index.users_of(name)
        namesakes = {each.path for each in mentions if each.name == name} - {path}
        users = [each for each in mentions if each.name != name and each.path not in namesakes]
        near = [each for each in users if each.path == path or name in _base_names(each)]
        return sorted(near or users, key=lambda each: name not in _base_names(each))


def _base_names(definition: Definition) -> list[str]:
    return [base.rpartition(".")[2] for base in definition.bases]


def _is_factory(definition: Definition) -> bool:
    """Whether it is a function that returns something, needs no more than a configuration, and trains nothing."""
    does_work = _SOUNDS_LIKE_WORK.match(definition.name) or any(
        name in ("backward", "step") or name.lower().endswith("loader") for name in definition.names
    )
    is_function = not definition.is_class and definition.returns_value
    return is_function and not does_work and _CONFIGURATIONS.issuperset(definition.required)
