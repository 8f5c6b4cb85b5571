"""Searches outward from some files for all the others that can run their code."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path

from inplacefix.index import imports
from inplacefix.index.project import Index
from inplacefix.index.summary import Definition, summary_of
from inplacefix.sources.roots import is_package

# These only pick the files that are worth parsing.
_WORD, _ATTRIBUTE, _QUOTED = re.compile(r"\w+"), re.compile(r"\.(\w+)"), re.compile(r"""["']([\w./-]+)["']""")
_FINDS_MODULES = ("import_module", "__import__", "spec_from_file_location")


def files_reaching(index: Index, paths: Collection[Path]) -> list[Path]:
    """Those that lead to one of their definitions by name, and the scripts that could find one in any other way."""
    search = _OutwardSearch(index)
    return sorted({*search.users(index.sources.keys() & paths), *search.scripts(paths)}.difference(paths))


class _OutwardSearch:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._texts = {path: source.text for path, source in index.sources.items()}
        self._imported = {path: imports.imported_names(text) for path, text in self._texts.items()}
        self._found = cache(lambda pattern, path: frozenset(pattern.findall(self._texts[path])))
        self._indirect = cache(lambda path: frozenset(self._naming(path)))

    def scripts(self, paths: Collection[Path]) -> Iterator[Path]:
        finders = [path for path, text in self._texts.items() if any(word in text for word in _FINDS_MODULES)]
        for path in (*finders, *imports.importers([*paths, *finders], self._imported)):
            text = self._texts[path]
            trains = ".backward(" in text and summary_of(self._index.sources[path]).backward_lines
            if trains or "__main__" in text or not is_package(path.parent):
                yield path

    def users(self, paths: Collection[Path]) -> Collection[Path]:
        leading: defaultdict[Path, set[str]] = defaultdict(set)  # the globals of each file that lead to the paths
        pending = {path: self._own_names(path) for path in paths}
        while pending:
            path = next(iter(pending))
            if new := pending.pop(path) - leading[path]:
                leading[path] |= new
                for user, names in self._next_users(path, new):
                    pending.setdefault(user, set()).update(names)
            if len(leading) > len(self._texts) // 2:  # following the rest costs less than to go on searching
                return self._texts.keys()
        return leading

    def _own_names(self, path: Path) -> set[str]:
        summary = summary_of(self._index.sources[path])
        variables = {name for name, _ in summary.variables if not name.startswith("__")}
        return variables | {each.name for each in summary.definitions}

    def _next_users(self, path: Path, names: set[str]) -> Iterator[tuple[Path, set[str]]]:
        """The files that take one of these from this file, each with the globals that then lead to it."""
        exported = imports.exported_names(self._texts[path])
        importers = set(self._importers[imports.module_name(path)])
        for user in (importers | self._indirect(path)) - {path}:
            imported = self._imported[user] if user in importers else frozenset()
            taken = names & imported | names & self._found(_ATTRIBUTE, user)
            taken |= names & self._found(_QUOTED, user) if "getattr" in self._found(_WORD, user) else set()
            if "*" in imported:
                taken |= names if exported is None else names & exported
            if not taken.isdisjoint(self._found(_WORD, user)):
                taken |= summary_of(self._index.sources[user]).leading_to(taken)
            yield from [(user, taken)] if taken else []
        keys = {key for each in self._index.definitions_in(path) if each.name in names for key in each.registered_as}
        for user in (user for key in keys for user in self._quoting[key] if user != path):
            asking = (each.name for each in self._index.definitions_in(user) if self._quotes(each, keys))
            yield user, summary_of(self._index.sources[user]).leading_to(set(asking))

    def _naming(self, path: Path) -> Iterator[Path]:
        """The files that may reach a module through its package, or under a name that another file gives it."""
        name = imports.module_name(path)
        renaming = (user for user in self._importers[name] if f"{name} as " in self._texts[user])
        aliases = (
            new for user in renaming for new, old in summary_of(self._index.sources[user]).variables if old == (name,)
        )
        yield from (user for alias in aliases for user in self._importers[alias])
        packages = (user for folder in takewhile(is_package, path.parents) for user in self._importers[folder.name])
        yield from (user for user in packages if f".{name}." in self._texts[user])

    def _quotes(self, definition: Definition, keys: set[str]) -> bool:
        lines = map(self._index.sources[definition.path].line_text, definition.lines)
        return any(not keys.isdisjoint(_QUOTED.findall(line)) for line in lines)

    @cached_property
    def _quoting(self) -> defaultdict[str, list[Path]]:
        """By key, the files that may ask a registry for it."""
        return _inverted({path: self._found(_QUOTED, path) for path in self._texts})

    @cached_property
    def _importers(self) -> defaultdict[str, list[Path]]:
        return _inverted(self._imported)


def _inverted(names: Mapping[Path, Iterable[str]]) -> defaultdict[str, list[Path]]:
    found = defaultdict(list)
    for path, some in names.items():
        for name in some:
            found[name].append(path)
    return found
