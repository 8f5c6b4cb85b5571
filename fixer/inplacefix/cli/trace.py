"""`inplacefix trace`"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from inplacefix.cli import options
from inplacefix.cli.terminal import tell


@click.command(
    context_settings={"allow_interspersed_args": False}, short_help="Run a training command, and name the writes."
)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...", help="Such as: -- python train.py")
@options.steps
@options.timeout
@options.flag("--quiet", "-q", help="Do not show the command's own output.")
@options.python
@options.reporting
def trace(
    command: Sequence[str],
    steps: int | None,
    timeout: float | None,
    quiet: bool,
    python: Path | None,
    select: Sequence[str],
    ignore: Sequence[str],
    format: options.ReportFormat,
    output: Path | None,
) -> int:
    """Run a training command, and name every write that spoils a backward."""
    from inplacefix import pipeline
    from inplacefix.cli.inputs import merged_options, open_workspace
    from inplacefix.cli.output import emit
    from inplacefix.report.text import TextReport
    from inplacefix.verify.command import CommandTrial
    from inplacefix.verify.trace_notes import notes_on, why_inconclusive
    from inplacefix.verify.trial import RunOptions

    workspace = open_workspace([Path.cwd()])
    chosen = merged_options(
        workspace.settings, select=select, ignore=ignore, python=python, steps=steps, timeout=timeout
    )
    running = RunOptions(chosen.python, chosen.device, chosen.steps, chosen.timeout, tell)
    with CommandTrial(workspace, list(command), running, echo=None if quiet else _show) as trial:
        conflicts, recording = trial.trace()
    report = pipeline.proposals(workspace, conflicts, chosen)
    stops = trial.early_stops
    notes = notes_on(recording, trial.subject, stops, found=bool(report.findings))
    problem = None if conflicts else why_inconclusive(recording)
    report = replace(
        report, coverage=None, notes=(*report.notes, *notes), stopped_early=bool(stops) or recording.was_cut
    )
    status = emit(report, workspace, format, output, layout=TextReport.remarks if problem else TextReport.lines)
    if problem:
        tell(f"error: {problem}")
    return 2 if problem else status


def _show(data: bytes) -> None:
    """On stderr, because stdout is the report's."""
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()
