"""`inplacefix check`"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from inplacefix.cli import options

_MOST_PATHS_REPEATED = 3


@click.command()
@click.argument(
    "paths",
    nargs=-1,
    type=options.PATH,
    metavar="[PATH]...",
    help="Files, notebooks or folders; - is stdin. By default, this folder.",
)
@options.assumed
@options.reporting
@options.python
@options.no_cache
@options.force_exclude
@options.stdin_filename
def check(
    paths: Sequence[Path],
    assumed: bool,
    select: Sequence[str],
    ignore: Sequence[str],
    format: options.ReportFormat,
    output: Path | None,
    python: Path | None,
    no_cache: bool,
    force_exclude: bool,
    stdin_filename: Path | None,
) -> int:
    """Report the writes that break backward. Runs nothing."""
    from inplacefix import pipeline
    from inplacefix.cli.inputs import merged_options, open_workspace
    from inplacefix.cli.output import emit
    from inplacefix.cli.progress import TerminalProgress
    from inplacefix.report.text import TextReport

    workspace = open_workspace(paths, stdin_filename, force_exclude)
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

    return emit(report, workspace, format, output, layout=with_next_step)
