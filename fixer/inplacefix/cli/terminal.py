"""Writing to the terminal: in colour where there is one and NO_COLOR is unset, and never as markup."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from inplacefix.report.escaping import printable_lines

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_WIDEST = 120


def console_for(stream: TextIO) -> Console:
    from rich.console import Console

    # rich alone would keep bold and dim under NO_COLOR.
    return Console(
        file=stream,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
    )


def width_of(stream: TextIO) -> int | None:
    return min(console_for(stream).width, _WIDEST) if stream.isatty() else None


def write_lines(lines: Iterable[Text], stream: TextIO) -> None:
    if stream.isatty() or os.environ.get("FORCE_COLOR"):
        console = console_for(stream)
        with console:
            for line in lines:
                console.print(line, soft_wrap=True)
    else:
        stream.writelines(f"{line.plain}\n" for line in lines)
    stream.flush()


def tell(text: str) -> None:
    """A line for the user that is no part of the report."""
    print(printable_lines(text), file=sys.stderr, flush=True)


def write_bytes(data: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
