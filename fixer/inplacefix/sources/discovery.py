"""Lists the source files under a folder, leaving out environments and what git ignores."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from inplacefix.findings import Skipped
from inplacefix.sources.tracked import ignored_by_git, repository_of, tracked_sources

SUFFIXES = (".py", ".pyw", ".ipynb")
_EXCLUDED_NAMES = frozenset(
    {".bzr", ".direnv", ".eggs", ".git", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi", ".pyenv"}
    | {".pytest_cache", ".ruff_cache", ".svn", ".tox", ".venv", "__MACOSX", "__pycache__", "__pypackages__"}
    | {"_build", "buck-out", "dist-packages", "node_modules", "site-packages", "venv"}
)
# `env`, `build` and `dist` are also common names of real code, so these folders are told by what is in or near them.
ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_COPIES_OF_CODE = {"build": ("lib", "bdist."), "wandb": ("run-", "offline-run-")}


class Patterns:
    """The lines of one .gitignore file, or of the `exclude` setting."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec

        self._prefix = os.path.join(folder, "")
        patterns: list[Any] = []
        for line in lines:
            try:
                patterns += GitIgnoreSpec.from_lines([line]).patterns
            except ValueError:  # git, too, passes over a malformed line
                continue
        self._spec = GitIgnoreSpec(patterns)

    def decide(self, path: str, is_folder: bool) -> bool | None:
        """Whether the path is excluded, or None if no pattern speaks of it."""
        if not path.startswith(self._prefix):
            return None
        return self._spec.check_file(path[len(self._prefix) :] + "/" * is_folder).include


class FileWalker:
    """Walks folders. What looks like source but cannot be reached is collected in `skipped`."""

    def __init__(self, exclude: Patterns | None = None, suffixes: tuple[str, ...] = SUFFIXES) -> None:
        self._suffixes = suffixes
        self.skipped: list[Skipped] = []
        self.ignored: list[Path] = []  # what a .gitignore left out
        self._tracked: dict[Path, set[str]] = {}
        self._unaskable: set[Path] = set()
        self._exclude = [exclude] if exclude else []
        self._ignores: dict[Path, list[Patterns]] = {}

    def files_under(self, top: Path, *, enter_repositories: bool = True) -> Iterator[Path]:
        # Like a named file, a named folder is wanted even where the rules above it ignore it.
        rules_from = None if self.is_ignored(top) else repository_of(top)
        exclude = [] if _matches(self._exclude, str(top), True) else self._exclude
        level = [(top, rules_from)]
        while level:  # git is asked once for each
            found: dict[Path | None, dict[Path, os.DirEntry[str]]] = {}
            for folder, rules_from in level:
                entries = self._entries(folder)
                is_repository = folder != top and ".git" in entries
                if (folder != top and ENVIRONMENT_MARKS & entries.keys()) or (is_repository and not enter_repositories):
                    continue
                if is_repository or (rules_from is None and ".gitignore" in entries):
                    rules_from = folder
                for name, entry in entries.items():
                    is_folder = entry.is_dir(follow_symlinks=False)
                    wanted = not _excluded_by_default(folder.name, name) if is_folder else self._is_wanted(name)
                    if wanted and not _matches(exclude, entry.path, is_folder):
                        found.setdefault(rules_from, {})[folder / name] = entry
            level = []
            for rules_from, candidates in found.items():
                ignored = self._ignored_among(candidates, rules_from)
                for path, entry in candidates.items():
                    if path in ignored:
                        self.ignored.append(path)
                    elif entry.is_dir(follow_symlinks=False):
                        level.append((path, rules_from))
                    elif self._is_file(entry):
                        yield path

    def is_ignored(self, path: Path) -> bool:
        """Whether a .gitignore above the path leaves it out."""
        repository = repository_of(path)
        return repository != path and bool(self._ignored_among([path], repository))

    def is_excluded(self, path: Path, root: Path) -> bool:
        """Whether the settings or the defaults leave out a file or folder of the project at `root`."""
        folders = [folder for folder in (path, *path.parents) if root in folder.parents]
        by_default = any(_excluded_by_default(folder.parent.name, folder.name) for folder in folders)
        return by_default or _matches(self._exclude, str(path), path.is_dir())

    def _ignored_among(self, paths: Collection[Path], top: Path | None) -> set[Path]:
        """By the rules in `top` and below. Without git they are read here, which errs on a few rare patterns."""
        if top is None:
            return set()
        files = (folder / ".gitignore" for folder in {top, *(path.parent for path in paths)})
        would_hang = any(os.path.exists(file) and not os.path.isfile(file) for file in files)  # git opens a FIFO
        ignored = None if would_hang or top in self._unaskable else ignored_by_git(top, paths)
        if ignored is None:
            self._unaskable.add(top)
            ignored = {path for path in paths if _matches(self._rules(top, path), str(path), os.path.isdir(path))}
        return {path for path in ignored if not self._is_tracked(path)}

    def _is_tracked(self, path: Path) -> bool:
        if (repository := repository_of(path.parent)) is None:
            return False
        if repository not in self._tracked:
            self._tracked[repository] = tracked_sources(repository, self._suffixes)
        return str(path) in self._tracked[repository]

    def _entries(self, folder: Path) -> dict[str, os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return {entry.name: entry for entry in entries}
        except OSError as error:
            self.skipped.append(Skipped(folder, f"the folder cannot be read ({error.strerror})"))
            return {}

    def _is_wanted(self, name: str) -> bool:
        return name.endswith(self._suffixes) and not name.startswith(("._", ".#"))  # macOS metadata, Emacs locks

    def _is_file(self, entry: os.DirEntry[str]) -> bool:
        try:
            if entry.is_file():
                return True
            reason = "it is not a regular file" if os.path.exists(entry) else "it is a link to nothing"
        except OSError as error:
            reason = f"it cannot be read ({error.strerror})"
        self.skipped.append(Skipped(Path(entry.path), reason))
        return False

    def _rules(self, top: Path, path: Path) -> list[Patterns]:
        depth = len(path.parts) - len(top.parts)
        return [patterns for above in path.parents[:depth][::-1] for patterns in self._own_ignores(above)]

    def _own_ignores(self, folder: Path) -> list[Patterns]:
        if folder not in self._ignores:
            files = [file for file in (folder / ".git/info/exclude", folder / ".gitignore") if os.path.isfile(file)]
            lines = [line for file in files for line in _pattern_lines(file)]
            self._ignores[folder] = [Patterns(folder, lines)] if lines else []
        return self._ignores[folder]


def _pattern_lines(file: Path) -> list[str]:
    try:
        lines = file.read_bytes().decode("utf-8-sig", "surrogateescape").splitlines()
    except OSError:
        return []
    return [line for line in lines if line and not line.startswith("#")]


def _matches(layers: list[Patterns], path: str, is_folder: bool) -> bool:
    for patterns in reversed(layers):
        if (decision := patterns.decide(path, is_folder)) is not None:
            return decision
    return False


def _excluded_by_default(parent_name: str, name: str) -> bool:
    return name in _EXCLUDED_NAMES or name.startswith(_COPIES_OF_CODE.get(parent_name, ()))
