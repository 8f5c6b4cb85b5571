"""`inplacefix check`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from inplacefix.cli import options

_MOST_PATHS_REPEATED = 3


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
    from inplacefix.report.text import TextReport

    workspace = open_workspace(paths or [], stdin_filename, force_exclude)
    chosen = merged_options(
        workspace.settings, select=select, ignore=ignore, assumed=assumed, no_cache=no_cache, python=python, runs=False
    )
    with TerminalProgress() as progress:
        report = pipeline.check(workspace, chosen, progress)

    def with_next_step(text: TextReport) -> Iterator[str]:
        yield from text.lines()
        if report.findings and not workspace.overlay:
            named = [str(path) for path in paths] if paths and len(paths) <= _MOST_PATHS_REPEATED else ["."]
            command = shlex.join(["inplacefix", "apply", *named, *["--assumed"] * assumed])
            yield from text.paragraph("", f"To repair and verify: `{command}`")

    raise typer.Exit(emit(report, workspace, format, output, layout=with_next_step))
