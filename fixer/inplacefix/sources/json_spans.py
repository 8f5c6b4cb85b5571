"""Where the values of a JSON document lie in its text. Loading and dumping would respell the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


def elements(document: str, start: int) -> Iterator[range]:
    """The values inside the valid array or object that opens at `start`; an object's keys count as values."""
    position = start + 1
    while True:
        gap = _BETWEEN_VALUES.match(document, position)
        position = gap.end() if gap else position
        if document[position] in "]}":
            return
        end = _DECODER.raw_decode(document, position)[1]
        yield range(position, end)
        position = end


def members(document: str, start: int) -> dict[str, range]:
    spans = list(elements(document, start))
    return {value_at(document, key): value for key, value in zip(spans[::2], spans[1::2], strict=True)}


def value_at(document: str, span: range) -> str:
    return str(json.loads(document[span.start : span.stop]))
