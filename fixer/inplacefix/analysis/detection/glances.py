"""Remembers the entries in which a glance saw nothing, so that typing elsewhere in their file does not repeat it."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from inplacefix.analysis.detection.entries import Entry
from inplacefix.analysis.interpreter.project import Project
from inplacefix.probe.syntax import first_line

_MAX_ENTRIES = 2_000


class _Basis(NamedTuple):
    names: frozenset[str]  # the globals of its file that its passes used
    files: frozenset[Path]
    digest: int


_clean: dict[Entry, _Basis] = {}


def note_clean(project: Project, entry: Entry, names: Collection[str], files: Collection[Path]) -> None:
    if len(_clean) > _MAX_ENTRIES:
        _clean.clear()
    if entry.name and project.workspace.root not in files:  # the root stands for any file
        _clean[entry] = _Basis(frozenset(names), frozenset(files), _digest(project, entry, names, files))


def still_clean(project: Project, entry: Entry) -> frozenset[Path]:
    """The files that it read, if nothing that it used has changed; otherwise none."""
    basis = _clean.get(entry)
    return basis.files if basis and basis.digest == _digest(project, entry, basis.names, basis.files) else frozenset()


def _digest(project: Project, entry: Entry, names: Collection[str], files: Collection[Path]) -> int:
    home = project.namespace(entry.path)
    used = home.summary.used_by({*names, entry.name or ""})
    source = project.workspace.source(entry.path)
    statements = (node for node in home.body if getattr(node, "name", entry.name) in used)
    lines = [
        source.text[source.offset(first_line(node), 0) : source.offset((node.end_lineno or 0) + 1, 0)]
        for node in statements
    ]
    others = frozenset((path, project.text_at(path)) for path in files if path != entry.path)
    return hash((*lines, others, project.layout.files))
