"""Turns the IPython syntax of a notebook cell into Python of the same length and lines."""

from __future__ import annotations

import re

LEADING_COMMENTS = r"(?:[ \t\r]*+(?:#.*+)?\n)*+"
_CELL_MAGIC = re.compile(rf"{LEADING_COMMENTS}[ \t]*%%(\w+)")
_RUN_PYTHON = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "inplacefix"})

_REST = r"(?:\\\r?\n|[^\r\n])*"
_SHELL_WORDS = "cat|cd|conda|cp|env|load_ext|ls|matplotlib|mkdir|mv|pip|pwd|rm|run"
_MAGIC = re.compile(
    rf"""[ \t]*+(?:
        (?P<timer>%time[ \t]+)(?!(?:for|while|with|if)\b)(?=\w)
      | (?:[\w.,()\[\] \t]+=[ \t]*)?(?P<escape>[%!](?!=){_REST})
      | (?P<help>\?{_REST}|[\w.*\[\]]+\?\??(?=[ \t]*\r?$))
      | (?P<bare>(?:{_SHELL_WORDS})[ \t]+(?!(?:if|in|is|and|or|not)\b)(?:[\w~$"']|--?\w|\.\.?(?!\w)|/\w){_REST})
    )""",
    re.VERBOSE | re.MULTILINE,
)
_TOKEN = re.compile(
    r"""\#[^\n]*|\\\r?\n|[\n()\[\]{}]|("{3}|'{3})(?:\\.|[^\\])*?(?:\1|\Z)|(["'])(?:\\\r\n|\\.|[^\\\n])*?(?:\2|$)""",
    re.DOTALL | re.MULTILINE,
)


def mask_magics(source: str) -> str:
    """Blank a cell in another language; elsewhere replace each magic by a statement that does nothing."""
    if (cell_magic := _CELL_MAGIC.match(source)) and cell_magic[1] not in _RUN_PYTHON:
        return blank(source)
    parts, position = [], 0
    while position < len(source):
        if (magic := _MAGIC.match(source, position)) and (kind := magic.lastgroup):
            parts += [source[position : magic.start(kind)], _placeholder(magic[kind], kind)]
            position = magic.end()
        end = _statement_end(source, position)
        parts.append(source[position:end])
        position = end
    return "".join(parts)


def blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)


def _placeholder(magic: str, kind: str) -> str:
    # `%time y = f(x)` really runs its statement, so only the prefix goes.
    filler = "...;" if kind == "timer" else "..." if len(magic.split("\n")[0].rstrip()) >= 3 else "0"
    return filler + blank(magic[len(filler) :])


def _statement_end(source: str, start: int) -> int:
    """A `%` or `!` that starts a line inside brackets or a string is not a magic, so those are stepped over."""
    depth = 0
    for token in _TOKEN.finditer(source, start):
        if token[0] == "\n" and depth <= 0:
            return token.end()
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return len(source)
