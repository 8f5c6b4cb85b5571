"""`trace`: from one run under the tracer to findings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from inplacefix.findings import Report
from inplacefix.pipeline.apply import with_repairs
from inplacefix.pipeline.check import analyse, findings
from inplacefix.pipeline.options import Options
from inplacefix.pipeline.runs import run_options
from inplacefix.probe.wire.events import TracedConflict
from inplacefix.repair.proving import Prover
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.conflicts import read_conflicts, unlocated
from inplacefix.verify.trace_notes import notes_on, why_inconclusive


def trace(
    command: Sequence[str],
    workspace: Workspace,
    options: Options,
    announce: Callable[[str], None],
    echo: Callable[[bytes], None] | None,
) -> tuple[Report, str | None]:
    """The report, and why the run shows nothing, if so. `echo` gets the command's output as it comes."""
    trial = CommandTrial(workspace, command, run_options(options, announce), echo=echo)
    conflicts, recording = trial.trace()
    found, stops = findings(workspace, options, conflicts), trial.early_stops
    notes = tuple(notes_on(recording, trial.subject, stops, found=bool(found)))
    report = _with_patches(
        Report(found, notes=notes, stopped_early=bool(stops) or recording.was_cut), workspace, options
    )
    return report, None if conflicts else why_inconclusive(recording)


def traced_in_process(
    seen: Sequence[TracedConflict], workspace: Workspace, options: Options, with_patches: bool = False
) -> Report:
    report = Report(findings(workspace, options, read_conflicts(seen, workspace)), notes=tuple(unlocated(seen)))
    return _with_patches(report, workspace, options) if with_patches else report


def _with_patches(report: Report, workspace: Workspace, options: Options) -> Report:
    if not report.findings:
        return report
    prover = Prover(workspace, analyse(workspace, options))
    found = with_repairs(prover, report.findings)
    errors = (f"Internal error (a bug in inplacefix): {error}" for error in prover.errors)
    return replace(report, findings=found, notes=(*report.notes, *errors))
