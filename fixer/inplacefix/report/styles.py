"""Colour as ANSI codes within plain strings. Users' text is made `printable` first, so every code is ours."""

import os
import re
from typing import TextIO

_ANSI = re.compile(r"\x1b\[\d*m")
_CODES = {"red": 31, "green": 32, "yellow": 33, "cyan": 36, "bold": 1, "dim": 2}


def styled(text: str, style: str) -> str:
    """`style` is any of "bold", "dim" and one colour, such as "bold red"."""
    codes = "".join(f"\x1b[{code}m" for word, code in _CODES.items() if word in style.split())
    return f"{codes}{text}\x1b[0m" if text and style else text


def plain(line: str) -> str:
    return _ANSI.sub("", line)


def has_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return os.environ.get("FORCE_COLOR", "") not in ("", "0") or (stream.isatty() and os.environ.get("TERM") != "dumb")


def columns(text: str) -> int:
    """How wide a terminal shows it."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
