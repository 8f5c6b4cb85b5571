"""Who imports whom, and what a module exports. None of this parses a whole file."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

from inplacefix.index.syntax import constant
from inplacefix.sources.imports import imports_in, statements_starting


def imported_names(text: str) -> frozenset[str]:
    """Every part of every import: `a`, `b` and `c` for `from a.b import c`."""
    statements = imports_in(text)
    modules = [getattr(each, "module", None) or "" for each in statements]
    modules += (alias.name for each in statements for alias in each.names)
    return frozenset(part for module in modules for part in module.split("."))


def importers(paths: Iterable[Path], imported: Mapping[Path, Set[str]]) -> Iterator[Path]:
    """The other files that import one of these, directly or not, given the `imported_names` of each.

    Research code edits `sys.path` freely, so a module's name is enough. Direct importers come first.
    """
    pending = list(paths)
    others = dict(imported)
    for path in pending:
        others.pop(path, None)
    for path in pending:
        name = module_name(path)
        for file in [file for file, names in others.items() if name in names]:
            del others[file]
            pending.append(file)
            yield file


def module_name(path: Path) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def may_import_all(text: str) -> bool:
    """False where a module has no `import *`, and so need not be parsed for a name that its text lacks."""
    return "import*" in text.replace(" ", "")


def exported_names(text: str) -> frozenset[str] | None:
    """The names in `__all__`, if that is one written-out list."""
    is_set_once = text.count("__all__") == 1 and "\n__all__" in f"\n{text}"  # and under no condition
    match list(statements_starting(text, "__all__")) if is_set_once else None:
        case [ast.Assign(value=ast.List(elts=items))] if all(map(constant, items)):
            return frozenset(str(constant(item)) for item in items)
    return None
