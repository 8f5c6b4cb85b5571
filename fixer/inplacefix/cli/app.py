"""The `inplacefix` command, and how its failures become exit statuses."""

import io
import sys
import traceback
from typing import Annotated

from typer import Exit, Option, Typer

from inplacefix.cli import commands
from inplacefix.cli.parsing import QuickGroup
from inplacefix.cli.terminal import tell
from inplacefix.errors import UsageError


def _exit(status: int | None, **options: object) -> None:
    """A command returns its exit status."""
    raise Exit(status or 0)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # slow to import

        print(f"inplacefix {version('inplacefix')}")
        raise Exit


app = Typer(
    cls=QuickGroup,
    no_args_is_help=True,
    result_callback=_exit,
    rich_markup_mode=None,  # rich takes longer to import than all the rest of `--help`
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 nothing is left to do; 1 findings or skipped files are left; 2 the command could not run.",
)
app.command()(commands.check)
app.command()(commands.apply)
app.command(context_settings={"allow_interspersed_args": False})(commands.trace)
app.command()(commands.explain)
app.command()(commands.rule)
app.command()(commands.lsp)


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Find and repair the write behind PyTorch's "modified by an inplace operation" error."""


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # source text must not crash a report on an ASCII console
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="inplacefix")
    except UsageError as error:
        tell(f"error: {error}")
    except OSError as error:  # a full disk, a deleted working directory
        tell(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
    except Exception:
        tell(f"{traceback.format_exc()}error: this is a bug in inplacefix; please report it with the text above")
    sys.exit(2)
