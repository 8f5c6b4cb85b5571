"""The editor's open files and notebooks. A Document never changes, so another thread can safely analyse it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path, uri_scheme, urlparse

from inplacefix.lsp.positions import Lines


@dataclass(frozen=True)
class Buffer:
    """A text that the editor holds: a file, or a cell of a notebook."""

    uri: str
    version: int | None
    text: str
    is_python: bool = True


@dataclass(frozen=True)
class Document:
    uri: str
    path: Path
    buffers: tuple[Buffer, ...]
    is_notebook: bool = False

    @cached_property
    def content(self) -> str:
        """The text that saving would write."""
        if not self.is_notebook:
            return self.buffers[0].text
        cells = [{"cell_type": "code" if cell.is_python else "raw", "source": cell.text} for cell in self.buffers]
        return json.dumps({"cells": cells})

    def buffer(self, uri: str) -> Buffer | None:
        return next((buffer for buffer in self.buffers if buffer.uri == uri), None)


class Documents:
    """Applies the editor's notifications. Each returns the path concerned, or None for what is not followed."""

    def __init__(self, encoding: str, folder: Path) -> None:
        self.encoding = encoding
        self.by_path: dict[Path, Document] = {}
        self._folder = folder

    def find(self, uri: str) -> Document | None:
        """The document with this URI, or the notebook with this cell."""
        return next((found for found in self.by_path.values() if found.uri == uri or found.buffer(uri)), None)

    def open(self, item: types.TextDocumentItem) -> Path | None:
        path = self._path(item.uri)
        # A notebook that is open as text shows its JSON, which has no place for a diagnostic.
        if path is None or path.suffix == ".ipynb":
            return None
        return self._put(Document(item.uri, path, (Buffer(item.uri, item.version, item.text),)))

    def change(
        self, target: types.VersionedTextDocumentIdentifier, changes: Iterable[types.TextDocumentContentChangeEvent]
    ) -> Path | None:
        document = self.find(target.uri)
        if document is None:
            return None
        buffers = (
            replace(buffer, version=target.version, text=self._changed(buffer.text, changes))
            if buffer.uri == target.uri
            else buffer
            for buffer in document.buffers
        )
        return self._put(replace(document, buffers=tuple(buffers)))

    def close(self, uri: str) -> Document | None:
        document = self.find(uri)
        return self.by_path.pop(document.path) if document and document.uri == uri else None

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> Path | None:
        notebook = params.notebook_document
        path = self._path(notebook.uri)
        if path is None:
            return None
        cells = _cells(notebook.cells, params.cell_text_documents, ())
        path = path if path.suffix == ".ipynb" else path.with_name(f"{path.name}.ipynb")
        return self._put(Document(notebook.uri, path, cells, is_notebook=True))

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> Path | None:
        document, changes = self.find(params.notebook_document.uri), params.change.cells
        if document is None or changes is None or not (changes.structure or changes.text_content):
            return None
        if structure := changes.structure:
            splice, old = structure.array, document.buffers
            new = _cells(splice.cells or (), structure.did_open or (), old)
            self._put(replace(document, buffers=old[: splice.start] + new + old[splice.start + splice.delete_count :]))
        for content in changes.text_content or ():
            self.change(content.document, content.changes)
        return document.path

    def _put(self, document: Document) -> Path:
        self.by_path[document.path] = document
        return document.path

    def _changed(self, text: str, changes: Iterable[types.TextDocumentContentChangeEvent]) -> str:
        for change in changes:
            if isinstance(change, types.TextDocumentContentChangePartial):
                lines = Lines(text, self.encoding)
                text = text[: lines.index(change.range.start)] + change.text + text[lines.index(change.range.end) :]
            else:
                text = change.text
        return text

    def _path(self, uri: str) -> Path | None:
        """A buffer that was never saved counts as a file of the editor's folder, whose modules it can import."""
        if uri_scheme(uri) == "untitled":
            return self._folder / (Path(urlparse(uri)[2]).name or "Untitled")
        return path_of(uri)


def path_of(uri: str) -> Path | None:
    path = to_fs_path(uri)
    return Path(os.path.realpath(path)) if path else None


def _cells(
    cells: Sequence[types.NotebookCell], opened: Sequence[types.TextDocumentItem], known: Sequence[Buffer]
) -> tuple[Buffer, ...]:
    buffers = {buffer.uri: buffer for buffer in known}
    buffers |= {item.uri: Buffer(item.uri, item.version, item.text, item.language_id == "python") for item in opened}
    return tuple(buffers.get(cell.document) or Buffer(cell.document, None, "", is_python=False) for cell in cells)
