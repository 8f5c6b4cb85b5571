"""Undoes what terminals, launchers, notebooks and forums do to a traceback."""

from __future__ import annotations

import html
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from inplacefix.sources.decoding import NEWLINE

_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\\033|\^\[|\u241b|\ufffd)\[[0-9;?]*[A-Za-z]|\[\d{1,3}(?:;\d{1,3})*m")
_LINK = re.compile(r"\[([^\[\]\s]{1,400})\]\(https?://[^)\s]{0,400}\)")
_ENTITY = re.compile(r"&(?:#\d+|#x[0-9a-fA-F]+|[a-z]+);")
_FENCE = re.compile(r"```(?:py(?:thon)?3?|bash|sh(?:ell)?|console|text)?\b")
_QUOTE = re.compile(r"(?:> ?)+")
_TIME = re.compile(r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?:? ?")
_NAMED_RANK = r"\[(?:rank|default)\d+\]:|\[\d+,\d+\]<std(?:err|out)>:|\((?:\w+ )?pid=\d+[^()\n]{0,40}\)"
_RANK = re.compile(rf"({_NAMED_RANK}|\d{{1,3}}(?:\.\d{{1,3}}){{3}}:| {{0,3}}\d{{1,4}}:(?= |$)|[a-z][\w.-]*\d:(?= )) ?")
_INLINE_RANK = re.compile(_NAMED_RANK)
_BOXED = re.compile(r"[│|] (.*) [│|]")
_NARROWEST_TERMINAL = 40
_MAX_RANKS = 4


def streams(text: str) -> list[str]:
    """The cleaned text of each process that wrote to the log, the last to write first."""
    text = _without_markup("\n".join(_unescaped(NEWLINE.split(text))))
    joined = _unwrapped(_unboxed(text.split("\n")))
    lines = [_split_prefix(part) for line in joined for part in _unflattened(line)]
    failing = [rank for rank, line in reversed(lines) if rank and "Error" in line]
    ranks = list(dict.fromkeys(failing + [rank for rank, _ in reversed(lines) if rank]))[:_MAX_RANKS]
    # Warnings carry no prefix, so every rank is given those lines.
    return ["\n".join(line for owner, line in lines if owner in ("", rank)) for rank in ranks or [""]]


def _unescaped(lines: Iterable[str]) -> Iterator[str]:
    """Open the JSON strings of a saved notebook or of a structured log."""
    for line in lines:
        candidate = line.strip().removesuffix(",")
        if not candidate.startswith(('"', '{"')):
            yield line
            continue
        try:
            is_member = re.match(r'"\w+": ', candidate)
            strings = list(_strings(json.loads(f"{{{candidate}}}" if is_member else candidate)))
        except (ValueError, RecursionError):
            yield line
        else:
            yield from (string.removesuffix("\n") for string in strings)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        # Docker's log records put these beside every line.
        yield from _strings([item for key, item in value.items() if key not in ("stream", "time")])
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _without_markup(text: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFKC", _COLOUR.sub("", text))
    text = _LINK.sub(r"\1", _FENCE.sub("", text))
    return text.translate({0x201C: '"', 0x201D: '"', 0x2018: "'", 0x2019: "'", 0x200B: "", 0xFEFF: "", ord("`"): ""})


def _unboxed(lines: Iterable[str]) -> list[str]:
    """Remove rich's borders, and join the lines that filled the box."""
    result: list[str] = []
    continues = False
    for line in lines:
        boxed = _BOXED.search(line) if "│" in line else None
        if not boxed:
            result.append(line)
        elif continues:
            result[-1] += boxed[1].rstrip()
        else:
            result.append(line[: boxed.start()] + boxed[1].rstrip())
        continues = boxed is not None and not boxed[1].endswith(" ")
    return result


def _unwrapped(lines: list[str]) -> list[str]:
    """Join the lines that a terminal broke at its right edge."""
    lengths = Counter(len(line) for line in set(lines) if len(line) >= _NARROWEST_TERMINAL)
    if not lengths:
        return lines
    width, count = lengths.most_common(1)[0]
    if count < 3 or sum(n for length, n in lengths.items() if length > width) * 4 > count:
        return lines
    result: list[list[str]] = [[]]
    for line in lines:
        if result[-1] and (len(result[-1][-1]) != width or _INLINE_RANK.match(line)):
            result.append([])
        result[-1].append(line)
    return ["".join(parts) for parts in result]


def _unflattened(line: str) -> list[str]:
    """A prefix shows where each line of a flattened log began."""
    first = _RANK.match(line) or _TIME.match(line)
    if first and not _INLINE_RANK.match(line) and line.count(f" {first[0]}") > 1:
        return re.split(f" (?={re.escape(first[0])})", line)
    return re.split(f"(?={_NAMED_RANK})", line) if len(_INLINE_RANK.findall(line)) > 2 else [line]


def _split_prefix(line: str) -> tuple[str, str]:
    """The rank that wrote a line, and the line without any prefix."""
    rank, start = "", 0
    while prefix := _QUOTE.match(line, start) or _TIME.match(line, start) or _RANK.match(line, start):
        rank += prefix[1].strip() if prefix.re is _RANK else ""
        start = prefix.end()
    return rank, line[start:]
