"""Finds the project around a path: wide enough that imports resolve, and never a folder of unrelated things."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import islice, pairwise, takewhile
from pathlib import Path

from inplacefix.sources.discovery import SUFFIXES, FileWalker
from inplacefix.sources.imports import absolute_imports
from inplacefix.sources.source_file import SourceFile, UnreadableSource

_MARKS = (".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg")
_SHARED_NAMES = frozenset({"site-packages", "dist-packages", "Desktop", "Documents", "Downloads", "MyDrive", "tmp"})
_LEVELS = 4
_FILES_SAMPLED = 40


def project_root(folder: Path, walker: FileWalker) -> Path:
    """The repository that holds the folder; failing that, as far up as packages and imports lead."""
    candidates = list(takewhile(lambda above: not is_shared(above), (folder, *folder.parents)))
    for candidate in candidates:
        if is_marked(candidate):
            if candidate == folder or not walker.is_ignored(folder):
                return candidate
            candidates = candidates[: candidates.index(candidate)]
            break
    root, imports = folder, imported_modules(sources_in(folder))
    for child, parent in pairwise(candidates):
        if len(root.parts) - len(parent.parts) > _LEVELS:
            break
        if _belongs_with(child, parent, imports) or (child == root and _wraps_package(child, parent)):
            root = parent
    return root


def is_marked(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _MARKS)


def is_published(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("setup.py", "pyproject.toml"))


def is_shared(folder: Path) -> bool:
    """Whether this is a place where unrelated things collect, such as the home folder."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if folder == home or folder in home.parents or folder == folder.parent:
        return True
    return (len(folder.parts) == 2 or folder.name in _SHARED_NAMES) and not is_marked(folder)


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def sources_in(folder: Path) -> list[Path]:
    """The source files directly in a folder."""
    return [folder / name for name in _names(folder) if name.endswith(SUFFIXES) and os.path.isfile(folder / name)]


def imported_modules(files: Iterable[Path]) -> set[str]:
    """The absolute imports of a sample of the files."""
    return {name for file in islice(files, _FILES_SAMPLED) for name in absolute_imports(file)}


def _belongs_with(child: Path, parent: Path, imports: set[str]) -> bool:
    if is_package(child) and is_package(parent):
        return True
    for module in imports:
        top, *rest = module.split(".")
        # A package that imports itself by name says nothing about the folder around it.
        if not (top == child.name and is_package(child)) and _defines(parent.joinpath(top, *rest)):
            return True
    scripts = sources_in(parent)[:_FILES_SAMPLED]
    if any(module.split(".")[0] == child.name for module in imported_modules(scripts)):
        return True
    return any(_imports_by_name(script, child.name) for script in scripts)


def _imports_by_name(script: Path, folder: str) -> bool:
    """As in `import_module(f"models.{name}")`."""
    try:
        text = SourceFile.read(script).text
    except UnreadableSource:
        return False
    return "import_module" in text and any(f"{quote}{folder}." in text for quote in "'\"")


def _wraps_package(child: Path, parent: Path) -> bool:
    """An unpacked wheel: a package, and no other folder of code."""
    folders = [name for name in _names(parent) if "." not in name and os.path.isdir(parent / name)]
    return is_package(child) and folders == [child.name]


def _defines(module: Path) -> bool:
    return os.path.isfile(f"{module}.py") or is_package(module)


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
