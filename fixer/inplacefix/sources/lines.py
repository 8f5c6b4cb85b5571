"""Lines as Python and editors count them. `str.splitlines` also breaks at form feeds and U+2028."""

import re

NEWLINE = re.compile(r"\r\n|\r|\n")


def line_starts(text: str) -> list[int]:
    return [0, *(newline.end() for newline in NEWLINE.finditer(text))]
