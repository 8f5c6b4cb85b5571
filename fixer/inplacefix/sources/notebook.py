"""A Jupyter notebook as one Python text, whose edits go back into the source strings of its JSON."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from inplacefix.sources.json_spans import elements, members, value_at
from inplacefix.sources.limits import MAX_CODE_BYTES, UneditableSource, UnreadableSource, too_large
from inplacefix.sources.magics import mask_magics
from inplacefix.sources.splices import Splice

NEWLINE = re.compile(r"\r\n|\r|\n")
# The blank line tells an insertion after one cell from an insertion before the next.
_AFTER_CELL = "\n\n"
_JSON_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE)


@dataclass(frozen=True)
class Cell:
    number: int  # from 1, counting cells of every kind
    source: str  # as the user wrote it, magics included
    start: int  # index in the notebook's text
    first_line: int  # line in the notebook's text
    execution_count: int | None


class Notebook:
    """The content of an `.ipynb` file."""

    def __init__(self, data: bytes) -> None:
        try:
            self._document = data.decode("utf-8")
            content = json.loads(self._document.removeprefix("\ufeff") or '{"cells": []}')
            self.cells = tuple(_code_cells(content)) if _is_python(content) else ()
        except (ValueError, RecursionError) as error:
            raise UnreadableSource(f"it is not a valid notebook ({error})") from None
        except (KeyError, TypeError, AttributeError):
            raise UnreadableSource("it is not a notebook of format 4") from None
        if sum(len(cell.source) for cell in self.cells) > MAX_CODE_BYTES:
            raise too_large(MAX_CODE_BYTES, "notebook's code")
        self.text = "".join(mask_magics(cell.source) + _after(cell.source) for cell in self.cells)
        self._cell_spans: list[range] = []

    @property
    def ran_in_order(self) -> bool:
        counts = [cell.execution_count for cell in self.cells if cell.execution_count is not None]
        return all(earlier < later for earlier, later in pairwise(counts))

    def cell_at(self, line: int) -> Cell:
        return self.cells[max(bisect_right(self.cells, line, key=lambda cell: cell.first_line) - 1, 0)]

    def json_line(self, line: int) -> int:
        """The line of the file on disk that holds a line of the code."""
        cell = self.cell_at(line)
        starts = [0, *(newline.end() for newline in NEWLINE.finditer(cell.source))]
        index = starts[min(line - cell.first_line, len(starts) - 1)]
        strings = self._strings(self._source_span(cell))
        return self._document.count("\n", 0, self._position(strings, index)) + 1 if strings else 1

    def byte_splices(self, splices: Iterable[Splice[str]]) -> Iterator[Splice[bytes]]:
        for splice in splices:
            cell = self.cells[bisect_right(self.cells, splice.start, key=lambda cell: cell.start) - 1]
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
        if end > size + 1 or not cell.source:
            raise UneditableSource(f"an edit reaches past the end of cell {cell.number}")
        if self.text[splice.start : splice.end] != (cell.source + "\n")[start:end]:
            raise UneditableSource(f"an edit would change a magic in cell {cell.number}")
        if end <= size:
            return Splice(start, end, new)
        # The newline after a cell's last line is not in the file, so the edit takes the one before it instead.
        if start > size or (start and not new):
            start, new = start - 1, (cell.source + "\n")[start - 1] + new
        return Splice(start, size, new.removesuffix("\n"))

    def _source_span(self, cell: Cell) -> range:
        if not self._cell_spans:
            cells = members(self._document, self._document.index("{"))["cells"]
            self._cell_spans = list(elements(self._document, cells.start))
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


def _after(source: str) -> str:
    return "\r" + _AFTER_CELL if source.endswith("\r") else _AFTER_CELL


def _is_python(content: Any) -> bool:
    metadata = content.get("metadata") or {}
    language = (metadata.get("language_info") or {}).get("name") or (metadata.get("kernelspec") or {}).get("language")
    return "python" in (language or "python").lower()


def _code_cells(content: Any) -> Iterator[Cell]:
    start, line = 0, 1
    for number, cell in enumerate(content["cells"], 1):
        if cell["cell_type"] == "code":
            source, count = "".join(cell.get("source", "")), cell.get("execution_count")
            if source:
                yield Cell(number, source, start, line, count if isinstance(count, int) else None)
                text = source + _after(source)
                start += len(text)
                line += len(NEWLINE.findall(text))
