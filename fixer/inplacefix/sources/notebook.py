"""The code cells of a Jupyter notebook as one Python text."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from inplacefix.sources.decoding import NEWLINE
from inplacefix.sources.limits import MAX_CODE_BYTES, UnreadableSource, too_large
from inplacefix.sources.magics import LEADING_COMMENTS, blank, mask_magics
from inplacefix.sources.parsing import parse

# The blank line tells an insertion after one cell from an insertion before the next.
_AFTER_CELL = "\n\n"
# IPython dedents a cell. Left as it is, the cell would join the last block of the one before.
_BEFORE_INDENTED_CELL = "if True:\n"
_INDENTED = re.compile(rf"{LEADING_COMMENTS}[ \t]+[^\s#]")


@dataclass(frozen=True)
class Cell:
    number: int  # from 1, counting cells of every kind
    source: str  # as the user wrote it, magics included
    start: int  # index in the notebook's text
    first_line: int  # line in the notebook's text
    execution_count: int | None
    problem: str | None = None  # why it is not Python; such a cell is blank in the text
    is_skipped: bool = False  # by its tag, when the notebook is run


class Notebook:
    """In `text`, every cell has the length and lines that it has in the file."""

    def __init__(self, data: bytes) -> None:
        self.cells: list[Cell] = []
        parts, start, line = [], 0, 1
        for number, source, count, is_skipped in _code_cells(data):
            before, code, problem = _as_python(source)
            first_line = line + before.count("\n")
            self.cells.append(Cell(number, source, start + len(before), first_line, count, problem, is_skipped))
            parts.append(before + code + ("\r" if source.endswith("\r") else "") + _AFTER_CELL)
            start += len(parts[-1])
            line += len(NEWLINE.findall(parts[-1]))
        self.text = "".join(parts)

    @property
    def ran_in_order(self) -> bool:
        counts = [cell.execution_count for cell in self.cells if cell.execution_count is not None]
        return all(earlier < later for earlier, later in pairwise(counts))

    @property
    def left_out(self) -> str | None:
        """Names the cells that are not Python. Jupyter cannot run them either, so the others are still read."""
        broken = [cell for cell in self.cells if cell.problem]
        if not broken:
            return None
        if len(broken) == 1:
            return f"cell {broken[0].number} only: {broken[0].problem}"
        numbers = ", ".join(str(cell.number) for cell in broken)
        return f"cells {numbers} only; cell {broken[0].number}: {broken[0].problem}"

    def outline(self) -> bytes:
        """A notebook with the same code in the same cells, and nothing else."""
        cells: list[object] = [{"cell_type": "raw"}] * self.cells[-1].number
        for cell in self.cells:
            cells[cell.number - 1] = {
                "cell_type": "code",
                "source": cell.source,
                "execution_count": cell.execution_count,
            }
        return json.dumps({"cells": cells}).encode()

    def cell_at(self, line: int) -> Cell:
        return self.cells[max(bisect_right(self.cells, line, key=lambda cell: cell.first_line) - 1, 0)]


def _as_python(source: str) -> tuple[str, str, str | None]:
    """What goes before the cell, its code, and why it is left out."""
    code = mask_magics(source)
    before = _BEFORE_INDENTED_CELL if _INDENTED.match(code) else ""
    try:
        parse(before + code, lambda line: f"line {line - bool(before)}")
    except UnreadableSource as error:
        return "", blank(source), error.reason
    return before, code, None


def _code_cells(data: bytes) -> list[tuple[int, str, int | None, bool]]:
    try:
        content = json.loads(data.decode("utf-8-sig").strip() or '{"cells": []}')
        cells = [
            (
                number,
                source,
                count if isinstance(count := cell.get("execution_count"), int) else None,
                _is_skipped(cell),
            )
            for number, cell in enumerate(content["cells"] if _is_python(content) else (), 1)
            if cell["cell_type"] == "code" and (source := "".join(cell.get("source", "")))
        ]
    except (ValueError, RecursionError) as error:
        raise UnreadableSource(f"it is not a valid notebook ({error})") from None
    except (KeyError, TypeError, AttributeError):
        raise UnreadableSource("it is not a notebook of format 4") from None
    if sum(len(source) for _, source, *_ in cells) > MAX_CODE_BYTES:
        raise too_large(MAX_CODE_BYTES, "notebook's code")
    return cells


def _is_skipped(cell: Any) -> bool:
    match cell:
        case {"metadata": {"tags": list(tags)}}:
            return "skip-execution" in tags
    return False


def _is_python(content: Any) -> bool:
    metadata = content.get("metadata") or {}
    language = (metadata.get("language_info") or {}).get("name") or (metadata.get("kernelspec") or {}).get("language")
    return "python" in (language or "python").lower()
