"""Colour as ANSI codes within plain strings. Users' text is made `printable` first, so every code is ours."""

import re

import click

_ANSI = re.compile(r"\x1b\[\d*m")


def styled(text: str, style: str) -> str:
    """`style` is any of "bold", "dim" and one colour, such as "bold red"."""
    if not (text and style):
        return text
    words = style.split()
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    return click.style(text, fg=colour, bold="bold" in words or None, dim="dim" in words or None)


def plain(line: str) -> str:
    return _ANSI.sub("", line)


def columns(text: str) -> int:
    """How wide a terminal shows it."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
