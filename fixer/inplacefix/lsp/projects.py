"""From the open documents to a workspace in which one of them can be checked. Used by the worker thread alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from inplacefix.lsp import disk
from inplacefix.lsp.documents import Document
from inplacefix.sources import roots
from inplacefix.sources.notebook import Notebook
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace

_INSTALLED = frozenset({"site-packages", "dist-packages"})


@dataclass
class Snapshot:
    """What one check sees. `documents` has each open file as it last parsed, so half-typed code changes nothing."""

    workspace: Workspace
    documents: Mapping[Path, Document]
    stamps: dict[Path, disk.Stamp] = field(default_factory=dict)  # of the files that were read


class Projects:
    def __init__(self) -> None:
        self._workspaces: dict[Path, tuple[object, Workspace | None]] = {}
        self._parsed: dict[Path, tuple[Document, SourceFile]] = {}

    def snapshot(self, path: Path, documents: Mapping[Path, Document], listing: int) -> Snapshot | None:
        """None for a file that is not to be checked. The files are listed again whenever `listing` changes."""
        self._workspaces = {key: value for key, value in self._workspaces.items() if key in documents}
        self._parsed = {key: good for key, document in documents.items() if (good := self._parse(document))}
        parsed, stamps = self._parsed, settings_stamps(path)
        overlay = {key: document.content for key, (document, _) in parsed.items()}
        if path not in parsed:
            return None
        version = listing, dict(stamps)
        if path not in self._workspaces or self._workspaces[path][0] != version:
            self._workspaces[path] = version, project_of(path, overlay)
        if (workspace := self._workspaces[path][1]) is None:
            return None

        def read(file: Path) -> SourceFile:
            stamps[file] = disk.stamp(file)
            return parsed[file][1] if file in parsed else disk.source_at(file, stamps[file])

        shown = {key: document for key, (document, _) in parsed.items()}
        return Snapshot(workspace.with_buffers(overlay, read), shown, stamps)

    def _parse(self, document: Document) -> tuple[Document, SourceFile] | None:
        last = self._parsed.get(document.path)
        if last and last[0].content == document.content:
            return document, last[1]
        try:
            source = SourceFile.from_text(document.path, document.content)
            if last and source.notebook and source.notebook.left_out:
                document = _with_earlier_cells(document, last[0], source.notebook)
                source = SourceFile.from_text(document.path, document.content)
            source.tree  # noqa: B018
        except UnreadableSource:
            return last
        return document, source


def _with_earlier_cells(document: Document, earlier: Document, notebook: Notebook) -> Document:
    broken = {cell.number for cell in notebook.cells if cell.problem}
    cells = ((number in broken and earlier.buffer(cell.uri)) or cell for number, cell in enumerate(document.buffers, 1))
    return replace(document, buffers=tuple(cells))


def project_of(path: Path, overlay: Mapping[Path, str | bytes]) -> Workspace | None:
    """The file's whole project, because a repair may belong in another file. None if the file is excluded."""
    if not _INSTALLED.isdisjoint(path.parts):
        return None
    alone = Workspace.discover([path], overlay=overlay, force_exclude=True)
    if not alone.files:
        return None
    others = alone.project_files if roots.is_shared(alone.root) or not alone.root.is_dir() else [alone.root]
    return Workspace.discover([path, *others], alone.settings, overlay, force_exclude=True)


def settings_stamps(path: Path) -> dict[Path, disk.Stamp]:
    """Of every place where the file's settings are, or could appear."""
    return {file: disk.stamp(file) for file in (folder / "pyproject.toml" for folder in path.parents)}
