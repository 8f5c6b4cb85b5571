"""`inplacefix explain`"""

from pathlib import Path
from typing import Annotated

import typer

from inplacefix.cli import options


def explain(
    error_file: Annotated[
        Path, typer.Argument(metavar="ERROR_FILE", help="A log, notebook or paste with the error; - is stdin.")
    ],
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="The code that raised it. By default, this folder.")
    ] = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    format: options.Format = options.ReportFormat.TEXT,
    output: options.Output = None,
    python: options.Python = None,
    no_cache: options.NoCache = False,
) -> None:
    """From a pasted error to the likely lines, best first. Runs nothing."""
    from inplacefix.cli import explaining
    from inplacefix.cli.inputs import merged_options
    from inplacefix.cli.output import emit
    from inplacefix.cli.progress import TerminalProgress
    from inplacefix.sources.workspace import Workspace

    clues = explaining.read_clues(error_file, output)
    workspace = Workspace.discover(paths or [])
    chosen = merged_options(
        workspace.settings, select=select, ignore=ignore, no_cache=no_cache, python=python, runs=False
    )
    with TerminalProgress() as progress:
        report = explaining.explanation(clues, workspace, chosen, progress)
    emit(report, workspace, format, output, layout=lambda text: explaining.lines(text, report, workspace))
    raise typer.Exit(1)  # located or not, the error is still to be repaired
