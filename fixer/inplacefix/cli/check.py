"""`inplacefix check`"""

from pathlib import Path
from typing import Annotated

import typer

from inplacefix.cli import options


def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Files, notebooks or folders; - is stdin. By default, this folder."),
    ] = None,
    assumed: options.Assumed = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    format: options.Format = options.ReportFormat.TEXT,
    output: options.Output = None,
    python: options.Python = None,
    no_cache: options.NoCache = False,
    force_exclude: options.ForceExclude = False,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """Report the writes that break backward. Runs nothing."""
    from inplacefix import pipeline
    from inplacefix.cli.inputs import merged_options, open_workspace
    from inplacefix.cli.output import emit
    from inplacefix.cli.progress import TerminalProgress

    workspace = open_workspace(paths or [], stdin_filename, force_exclude)
    chosen = merged_options(
        workspace.settings, select=select, ignore=ignore, assumed=assumed, no_cache=no_cache, python=python, runs=False
    )
    with TerminalProgress() as progress:
        report = pipeline.check(workspace, chosen, progress)
    raise typer.Exit(emit(report, workspace, format, output))
