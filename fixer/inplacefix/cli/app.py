"""The `inplacefix` command. Commands import what they need when they run, so that `--help` starts at once."""

import io
import sys
from typing import Annotated

import typer

from inplacefix.cli.apply import apply
from inplacefix.cli.check import check
from inplacefix.cli.explain import explain
from inplacefix.cli.lsp import lsp
from inplacefix.cli.rule import rule
from inplacefix.cli.terminal import tell
from inplacefix.cli.trace import trace
from inplacefix.errors import UsageError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 nothing is left to do; 1 findings or skipped files are left; 2 the command could not run.",
)
app.command()(check)
app.command()(apply)
app.command(context_settings={"allow_interspersed_args": False})(trace)
app.command()(explain)
app.command()(rule)
app.command()(lsp)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"inplacefix {version('inplacefix')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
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
        sys.exit(2)
    except OSError as error:  # a full disk, a deleted working directory
        tell(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        sys.exit(2)
    except Exception:
        import traceback

        tell(f"{traceback.format_exc()}error: this is a bug in inplacefix; please report it with the text above")
        sys.exit(2)
