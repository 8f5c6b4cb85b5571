"""`inplacefix trace`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from inplacefix.cli import options
from inplacefix.cli.terminal import tell


def trace(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: -- python train.py")],
    steps: options.Steps = None,
    timeout: options.Timeout = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Do not show the command's own output.")] = False,
    python: options.Python = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    format: options.Format = options.ReportFormat.TEXT,
    output: options.Output = None,
) -> None:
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
    with CommandTrial(workspace, command, running, echo=None if quiet else _show) as trial:
        conflicts, recording = trial.trace()
    report = pipeline.proposals(workspace, conflicts, chosen)
    notes = notes_on(recording, trial.subject, found=bool(report.findings))
    problem = None if conflicts else why_inconclusive(recording)
    report = replace(report, coverage=None, notes=(*report.notes, *notes))
    status = emit(report, workspace, format, output, layout=TextReport.remarks if problem else TextReport.lines)
    if problem:
        tell(f"error: {problem}")
    raise typer.Exit(2 if problem else status)


def _show(data: bytes) -> None:
    """On stderr, because stdout is the report's."""
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()
