"""The `inplacefix` command. Commands import what they need when they run, so that `--help` starts at once."""

import io
import sys
from functools import partial

import click

from inplacefix.cli import completion, options
from inplacefix.cli.apply import apply
from inplacefix.cli.check import check
from inplacefix.cli.explain import explain
from inplacefix.cli.lsp import lsp
from inplacefix.cli.rule import rule
from inplacefix.cli.terminal import tell
from inplacefix.cli.trace import trace
from inplacefix.errors import UsageError

_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of use, not of the alphabet."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        """A command returns its exit status."""
        try:
            ctx.exit(super().invoke(ctx) or 0)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


_eager = partial(options.flag, is_eager=True, expose_value=False)


@click.group(
    cls=_Commands,
    commands=[check, apply, trace, explain, rule, lsp],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 nothing is left to do; 1 findings or skipped files are left; 2 the command could not run.",
)
@click.version_option(package_name="inplacefix", message="%(prog)s %(version)s")
@_eager("--install-completion", callback=completion.install, help="Install completion for the current shell.")
@_eager("--show-completion", callback=completion.show, help="Print the current shell's completion script.")
def app() -> None:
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
