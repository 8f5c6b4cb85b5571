"""`inplacefix explain`"""

from collections.abc import Sequence
from pathlib import Path

import click

from inplacefix.cli import options


@click.command()
@click.argument("error_file", type=options.PATH, help="A log, notebook or paste with the error; - is stdin.")
@click.argument(
    "paths", nargs=-1, type=options.PATH, metavar="[PATH]...", help="The code that raised it. By default, this folder."
)
@options.reporting
@options.python
@options.no_cache
def explain(
    error_file: Path,
    paths: Sequence[Path],
    select: Sequence[str],
    ignore: Sequence[str],
    format: options.ReportFormat,
    output: Path | None,
    python: Path | None,
    no_cache: bool,
) -> int:
    """From a pasted error to the likely lines, best first. Runs nothing."""
    from inplacefix.cli import explaining
    from inplacefix.cli.inputs import merged_options
    from inplacefix.cli.output import emit
    from inplacefix.cli.progress import TerminalProgress
    from inplacefix.sources.workspace import Workspace

    clues = explaining.read_clues(error_file, output)
    workspace = Workspace.discover(paths)
    chosen = merged_options(
        workspace.settings, select=select, ignore=ignore, no_cache=no_cache, python=python, runs=False
    )
    with TerminalProgress() as progress:
        report = explaining.explanation(clues, workspace, chosen, progress)
    emit(report, workspace, format, output, layout=lambda text: explaining.lines(text, report, workspace))
    return 1  # located or not, the error is still to be repaired
