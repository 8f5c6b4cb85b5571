"""`inplacefix lsp`"""

import sys

import click

from inplacefix.cli.terminal import tell


@click.command(short_help="Serve diagnostics and quick-fixes to an editor.")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False, help="Some editors pass this to every server.")
def lsp() -> int:
    """Serve diagnostics and quick-fixes to an editor, on stdin and stdout."""
    from inplacefix.cli.inputs import merged_options
    from inplacefix.lsp.server import serve

    if sys.stdin.isatty():
        tell("This is a language server, for an editor to start. Ctrl-D ends it.")
    return serve(lambda settings, runs: merged_options(settings, no_cache=True, runs=runs))
