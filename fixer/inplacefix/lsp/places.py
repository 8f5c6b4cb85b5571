"""Puts what a check found, in the text that it read, into the text that the editor has now."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path

from inplacefix.findings import Span
from inplacefix.lsp import disk
from inplacefix.lsp.documents import Buffer, Documents
from inplacefix.lsp.positions import Lines, moved, split_lines
from inplacefix.lsp.projects import Snapshot
from inplacefix.report.locations import offsets, source_of
from inplacefix.sources.source_file import SourceFile
from inplacefix.sources.workspace import Workspace


class Places:
    def __init__(self, snapshot: Snapshot, documents: Documents) -> None:
        self.workspace = snapshot.workspace
        self._snapshot = snapshot
        self._documents = documents

    def location(self, span: Span) -> types.Location | None:
        """None where the code has been edited since, or cannot be shown."""
        source = source_of(span, self.workspace)
        if source is None:
            return None
        start, end = offsets(span, source)
        number = None
        if source.notebook and source.notebook.cells:
            cell = source.notebook.cell_at(span.line)
            number, start, end = cell.number, start - cell.start, end - cell.start
        read = self._buffer(source, number)
        if read is None:
            return types.Location(_uri(span.path), Lines("", self._documents.encoding).range(0, 0))
        now = self._now(span.path, read)
        if now is None or (found := moved(start, end, read.text, now.text)) is None:
            return None
        return types.Location(now.uri, Lines(now.text, self._documents.encoding).range(*found))

    def edits(self, patched: Workspace) -> list[types.TextDocumentEdit] | None:
        """The edits that give the patched workspace. None if the editor may have other text than was read."""
        result = []
        for path, source in patched.changed.items():
            if path not in self._snapshot.documents and not self._opens_as_read(source.original):
                return None
            for number, text in _changed_texts(source):
                read = self._buffer(source.original, number)
                now = self._now(path, read) if read else None
                if read is None or now is None or now.text != read.text:
                    return None
                target = types.OptionalVersionedTextDocumentIdentifier(uri=now.uri, version=now.version)
                result.append(types.TextDocumentEdit(target, list(self._line_edits(now.text, text))))
        return result

    def _opens_as_read(self, closed: SourceFile) -> bool:
        """An editor guesses at any encoding but UTF-8, and would save the bytes that it misread."""
        if disk.stamp(closed.path) != self._snapshot.stamps.get(closed.path):
            return False
        return closed.notebook is not None or closed.data.decode("utf-8-sig", "replace") == closed.text

    def _buffer(self, source: SourceFile, cell: int | None) -> Buffer | None:
        """As it was read. The cells of a closed notebook have no address."""
        if document := self._snapshot.documents.get(source.path):
            return document.buffers[(cell or 1) - 1]
        return None if source.notebook else Buffer(_uri(source.path), None, source.text)

    def _now(self, path: Path, read: Buffer) -> Buffer | None:
        document = self._documents.by_path.get(path)
        if document is None:
            return read if read.version is None else None
        return document.buffer(read.uri) if document.is_notebook else document.buffers[0]

    def _line_edits(self, before: str, after: str) -> Iterator[types.TextEdit]:
        old, new = split_lines(before), split_lines(after)
        lines, starts = Lines(before, self._documents.encoding), [0, *accumulate(map(len, old))]
        for tag, first, last, new_first, new_last in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield types.TextEdit(lines.range(starts[first], starts[last]), "".join(new[new_first:new_last]))


def _changed_texts(source: SourceFile) -> Iterator[tuple[int | None, str]]:
    before, after = source.original.notebook, source.notebook
    if before is None or after is None:
        yield None, source.text
        return
    texts = {cell.number: cell.source for cell in after.cells}
    yield from ((cell.number, new) for cell in before.cells if (new := texts.get(cell.number, "")) != cell.source)


def _uri(path: Path) -> str:
    return from_fs_path(str(path)) or path.as_uri()
