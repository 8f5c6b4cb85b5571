"""Writing to the terminal: in colour where there is one and NO_COLOR is unset."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from typing import TextIO

import typer

from inplacefix.report.escaping import printable_lines
from inplacefix.report.styles import has_colour, plain

_NARROWEST, _WIDEST = 40, 120


def width_of(stream: TextIO) -> int | None:
    """None for a file or pipe, whose lines are not wrapped."""
    if not stream.isatty():
        return None
    width = 0
    with contextlib.suppress(OSError, ValueError):
        width = int(os.environ.get("COLUMNS") or os.get_terminal_size(stream.fileno()).columns)
    return max(min(width or 80, _WIDEST), _NARROWEST)


def write_lines(lines: Iterable[str], stream: TextIO) -> None:
    text = "".join(f"{line}\n" for line in lines)
    if has_colour(stream):
        typer.echo(text, stream, nl=False, color=True)
    else:
        stream.write(plain(text))
    stream.flush()


def tell(text: str) -> None:
    """A line for the user that is no part of the report."""
    print(printable_lines(text), file=sys.stderr, flush=True)


def write_bytes(data: bytes, stream: TextIO) -> None:
    stream.flush()
    stream.buffer.write(data)
    stream.buffer.flush()


def show_markdown(page: str) -> None:
    if not sys.stdout.isatty():
        print(page)
        return
    from rich.console import Console  # slow to import
    from rich.markdown import Markdown

    markdown = Markdown(page, code_theme="ansi_dark", inline_code_theme="ansi_dark")
    Console(color_system="auto" if has_colour(sys.stdout) else None, width=width_of(sys.stdout)).print(markdown)
