"""Puts edits of a notebook's code back into the source strings of its JSON, and touches no other byte."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice

from inplacefix.sources.decoding import line_starts
from inplacefix.sources.json_spans import elements, members, value_at
from inplacefix.sources.limits import UneditableSource
from inplacefix.sources.notebook import Cell, Notebook
from inplacefix.sources.splices import Splice

_JSON_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE)


class NotebookJson:
    def __init__(self, notebook: Notebook, data: bytes) -> None:
        self._notebook = notebook
        self._document = data.decode("utf-8")
        cells = members(self._document, self._document.index("{"))["cells"]
        self._cell_spans = list(elements(self._document, cells.start))

    def line_of(self, line: int) -> int:
        """The line of the JSON that holds a line of the code."""
        cell = self._notebook.cell_at(line)
        starts = line_starts(cell.source)
        index = starts[min(line - cell.first_line, len(starts) - 1)]
        return self._document.count("\n", 0, self._position(self._strings(self._source_span(cell)), index)) + 1

    def byte_splices(self, splices: Iterable[Splice[str]]) -> Iterator[Splice[bytes]]:
        cells = self._notebook.cells
        for splice in splices:
            cell = cells[bisect_right(cells, splice.start, key=lambda cell: cell.start) - 1]
            start, end, new = self._within(cell, splice)
            span = self._source_span(cell)
            strings = self._strings(span)
            lines = [self._escape(line) for line in re.split(r"(?<=\n)", new)]
            text = self._line_separator(span, strings).join(lines)
            first, last = (len(self._document[: self._position(strings, index)].encode()) for index in (start, end))
            yield Splice(first, last, text.encode())

    def _within(self, cell: Cell, splice: Splice[str]) -> Splice[str]:
        start, end, new = splice.start - cell.start, splice.end - cell.start, splice.new
        size = len(cell.source)
        if start < 0 or end > size + 1:
            raise UneditableSource(f"an edit reaches outside cell {cell.number}")
        if self._notebook.text[splice.start : splice.end] != (cell.source + "\n")[start:end]:
            raise UneditableSource(f"an edit would change a magic in cell {cell.number}")
        if end <= size:
            return Splice(start, end, new)
        # The newline after a cell's last line is not in the file, so the edit takes the one before it instead.
        if start > size or (start and not new):
            start, new = start - 1, (cell.source + "\n")[start - 1] + new
        return Splice(start, size, new.removesuffix("\n"))

    def _source_span(self, cell: Cell) -> range:
        return members(self._document, self._cell_spans[cell.number - 1].start)["source"]

    def _strings(self, source: range) -> list[range]:
        return list(elements(self._document, source.start)) if self._document[source.start] == "[" else [source]

    def _position(self, strings: list[range], index: int) -> int:
        for string in strings:
            size = len(value_at(self._document, string))
            if index < size:
                characters = _JSON_CHARACTER.finditer(self._document, string.start + 1)
                return next(islice(characters, index, None)).start()
            index -= size
        return strings[-1].stop - 1

    def _line_separator(self, source: range, strings: list[range]) -> str:
        """What the file puts between two lines of a cell: nothing, where the cell is a single string."""
        if strings == [source]:
            return ""
        if len(strings) > 1:
            return self._document[strings[0].stop - 1 : strings[1].start + 1]
        return '",' + self._document[source.start + 1 : strings[0].start + 1]

    def _escape(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=self._document.isascii())[1:-1]
