"""One file: its bytes, its Python text and tree, and edited versions of it."""

from __future__ import annotations

import ast
import os
import stat
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from inplacefix.findings import TextEdit
from inplacefix.sources.decoding import Script, line_starts
from inplacefix.sources.limits import MAX_CODE_BYTES, MAX_NOTEBOOK_BYTES, UneditableSource, UnreadableSource, too_large
from inplacefix.sources.notebook import Notebook
from inplacefix.sources.notebook_json import NotebookJson
from inplacefix.sources.parsing import parse
from inplacefix.sources.splices import Kept, Splice, kept_by_both, kept_runs, minimal, spliced

__all__ = ["CONFIGURATION_SUFFIXES", "CellLine", "SourceFile", "UneditableSource", "UnreadableSource"]

CONFIGURATION_SUFFIXES = (".json", ".yaml", ".yml")
_NOTEBOOK_BYTES_HELD = 200_000  # a repository can hold gigabytes of plots


class CellLine(NamedTuple):
    """A line as its author counts it: within its cell, in a notebook."""

    line: int
    cell: int | None = None


class SourceFile:
    """`text` is the code with its own newlines and no BOM; for a notebook, its code cells with magics masked."""

    def __init__(self, path: Path, data: bytes, encoding: str | None = None) -> None:
        self.path = path
        self._data: bytes | int = data  # or its hash, while a notebook's outputs stay on disk
        self._encoding = encoding
        self._content = Notebook(data) if path.suffix == ".ipynb" else Script(data, encoding)
        self.text = self._content.text
        self._tree: ast.Module | UnreadableSource | None = None
        self._parent: SourceFile | None = None
        self._splices: list[Splice[str]] = []
        self._kept = [Kept(0, 0, len(data))]
        self._is_outline = False  # its bytes are those of a notebook's code alone, until the real ones are asked for

    @classmethod
    def read(cls, path: Path) -> SourceFile:
        data = _read_bytes(path)
        source = cls(path, data)
        if source.notebook and len(data) > _NOTEBOOK_BYTES_HELD:
            source._data = hash(data)
        return source

    @classmethod
    def from_text(cls, path: Path, text: str) -> SourceFile:
        """An editor's buffer is decoded already, so its coding line does not count."""
        return cls(path, text.encode("utf-8", "replace"), "utf-8")

    @property
    def kept(self) -> list[Kept]:
        """The bytes that are still those of `original`."""
        self._fill_in()
        return self._kept

    def _fill_in(self) -> None:
        if self._is_outline and self._parent:
            whole = self._parent._spliced(self._splices)
            self._data, self._kept, self._is_outline = whole._data, whole._kept, False

    @property
    def data(self) -> bytes:
        self._fill_in()
        if isinstance(self._data, int):
            data = _read_bytes(self.path)
            if hash(data) != self._data:
                raise UneditableSource("it has changed since it was read")
            self._data = data
        return self._data

    @property
    def notebook(self) -> Notebook | None:
        return self._content if isinstance(self._content, Notebook) else None

    @property
    def is_configuration(self) -> bool:
        return self.path.suffix in CONFIGURATION_SUFFIXES

    @property
    def original(self) -> SourceFile:
        """This file before any edit."""
        return self._parent.original if self._parent else self

    @property
    def tree(self) -> ast.Module:
        if self._tree is None:
            try:
                self._tree = self.parse()
            except UnreadableSource as error:
                self._tree = error
        if isinstance(self._tree, UnreadableSource):
            raise UnreadableSource(self._tree.reason)
        return self._tree

    @property
    def holds_tree(self) -> bool:
        return self._tree is not None

    def parse(self) -> ast.Module:
        """A tree of the caller's own, which this file does not keep. That of a configuration file is empty."""
        if self.is_configuration:
            return ast.Module([], [])
        # Only the bytes tell stray ones in a comment, which Python accepts, from those in a string.
        stray = isinstance(self._content, Script) and self._content.has_stray_bytes
        return parse(self.data if stray else self.text, self.describe_line)

    def release_tree(self) -> None:
        """Give back the tree's memory; it is parsed again on demand."""
        self._tree = None

    @cached_property
    def line_starts(self) -> list[int]:
        return line_starts(self.text)

    def line_text(self, line: int) -> str:
        """A line without its newline; empty past the end of the file."""
        return self.text[self.offset(line, 0) : self.offset(line + 1, 0)].rstrip("\r\n")

    def line_as_written(self, line: int) -> str:
        """Like `line_text`, but with a notebook's magics."""
        text = self.line_text(line)
        if not (self.notebook and self.notebook.cells):
            return text
        cell = self.notebook.cell_at(line)
        start = self.offset(line, 0) - cell.start
        return cell.source[start : start + len(text)]

    def line_on_disk(self, line: int) -> int:
        """The line of the file that holds a line of `text`; they differ in a notebook."""
        return NotebookJson(self.notebook, self.data).line_of(line) if self.notebook and self.notebook.cells else line

    def offset(self, line: int, column: int) -> int:
        """The index in `text` of an `ast` position."""
        if line > len(self.line_starts):
            return len(self.text)
        start = self.line_starts[max(line, 1) - 1]
        prefix = self.text[start : start + max(column, 0)]
        return start + len(prefix if prefix.isascii() else prefix.encode()[:column].decode(errors="ignore"))

    def line_at(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def position(self, offset: int) -> tuple[int, int]:
        """The `ast` position of an index in `text`."""
        line = self.line_at(offset)
        return line, len(self.text[self.line_starts[line - 1] : offset].encode())

    def place(self, line: int) -> CellLine:
        if self.notebook is None or not self.notebook.cells:
            return CellLine(line)
        cell = self.notebook.cell_at(line)
        return CellLine(line - cell.first_line + 1, cell.number)

    def describe_line(self, line: int) -> str:
        place = self.place(line)
        return f"cell {place.cell}, line {place.line}" if place.cell else f"line {line}"

    def with_edits(self, edits: Iterable[TextEdit]) -> SourceFile:
        """Splice edits into the bytes. Insertions at one place go in sorted order. Raises UneditableSource."""
        splices = minimal(self.text, (Splice(edit.start, edit.end, edit.text) for edit in edits))
        if not splices:
            return self
        if self.notebook and not self.notebook.cells:
            raise UneditableSource("it has no code cell")
        if not self.notebook or not (self._is_outline or len(self.data) > _NOTEBOOK_BYTES_HELD):
            return self._spliced(splices)
        # Many candidates are tried and one is written, so only that one pays for the outputs.
        edited = SourceFile(self.path, self.notebook.outline())._spliced(splices)
        edited._parent, edited._is_outline = self, True
        return edited

    def _spliced(self, splices: list[Splice[str]]) -> SourceFile:
        content = NotebookJson(self._content, self.data) if isinstance(self._content, Notebook) else self._content
        byte_splices = list(content.byte_splices(splices))
        edited = SourceFile(self.path, spliced(self.data, byte_splices), self._encoding)
        if edited.text != spliced(self.text, splices):
            raise UneditableSource("the edited file would not read back as intended")
        edited._parent, edited._splices = self, splices
        edited._kept = list(kept_by_both(self.kept, kept_runs(len(self.data), byte_splices)))
        return edited

    def original_line(self, line: int) -> int:
        """The line before any edit. An inserted line maps to the line after it."""
        if self._parent is None:
            return line
        return self._parent.original_line(self._line_in(self._parent, line))

    def _line_in(self, parent: SourceFile, line: int) -> int:
        offset, growth = self.offset(line, 0), 0
        for start, end, new in self._splices:
            if offset < start + growth:
                break
            if offset < start + growth + len(new):
                lines_in = line - self.line_at(start + growth)
                appended = start == end and parent.text[start : start + 1] in "\r\n"
                last = parent.line_at(start) + 1 if appended else parent.line_at(max(start, end - 1))
                return min(parent.line_at(start) + lines_in, last)
            growth += len(new) - (end - start)
        return parent.line_at(offset - growth)


def _read_bytes(path: Path) -> bytes:
    limit = MAX_NOTEBOOK_BYTES if path.suffix == ".ipynb" else MAX_CODE_BYTES
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableSource("it is not a regular file")
        if status.st_size > limit:
            raise too_large(limit)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableSource(f"it cannot be read ({error.strerror})") from None
