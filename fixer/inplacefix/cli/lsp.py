"""`inplacefix lsp`"""

import sys
from typing import Annotated

import typer

from inplacefix.cli.terminal import tell


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True, help="Some editors pass this to every server.")] = True,
) -> None:
    """Serve diagnostics and quick-fixes to an editor, on stdin and stdout."""
    from inplacefix.cli.inputs import merged_options
    from inplacefix.lsp.server import serve

    if sys.stdin.isatty():
        tell("This is a language server, for an editor to start. Ctrl-D ends it.")
    raise typer.Exit(serve(lambda settings, runs: merged_options(settings, no_cache=True, runs=runs)))
