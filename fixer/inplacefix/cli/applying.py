"""The work of `apply`: repair, ask, and deliver the result as files, a patch or filtered stdin."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from inplacefix import pipeline
from inplacefix.cli.interactive import review
from inplacefix.cli.options import ReportFormat
from inplacefix.cli.output import emit
from inplacefix.cli.progress import TerminalProgress
from inplacefix.cli.terminal import tell, write_bytes
from inplacefix.errors import UsageError
from inplacefix.findings import Report
from inplacefix.report.locations import relative
from inplacefix.report.text import TextReport
from inplacefix.sources.patches import patch_base, unified_patch
from inplacefix.sources.workspace import Workspace
from inplacefix.sources.writing import recover


class Destination(Enum):
    FILES = auto()
    PATCH = auto()
    STDOUT = auto()


def repair_and_deliver(
    workspace: Workspace,
    options: pipeline.Options,
    destination: Destination,
    interactive: bool,
    format: ReportFormat,
    output: Path | None,
) -> int:
    """Returns the exit status."""
    if interactive and not sys.stdin.isatty():
        raise UsageError("--interactive needs a terminal on stdin; --dry-run shows the repairs without one")
    if destination is Destination.FILES:
        for path in recover(workspace.root):
            tell(f"Restored {relative(path)}, which a killed run had left with part of a repair.")
    with TerminalProgress() as progress:
        report = pipeline.repair(workspace, options, progress)
    agreed = review(report, workspace) if interactive else report
    report = _deliver(pipeline.narrowed(workspace, options, report, agreed), workspace, options, destination)
    if interactive:  # the review has shown the findings, but not what kept one from being written
        refusals = (
            now.reason
            for then, now in zip(agreed.findings, report.findings, strict=True)
            if then.accepted != now.accepted
        )
        report = replace(
            report, notes=(*report.notes, *(f"Not written: {reason}." for reason in dict.fromkeys(refusals)))
        )
    stream = sys.stdout if destination is Destination.FILES else sys.stderr
    layout = _closing_lines if interactive and output is None else TextReport.lines
    return emit(report, workspace, format, output, stream=stream, layout=layout)


def _deliver(report: Report, workspace: Workspace, options: pipeline.Options, destination: Destination) -> Report:
    if destination is Destination.FILES:
        return pipeline.apply(workspace, options, report)
    patched = pipeline.patched(workspace, [finding for finding in report.findings if finding.accepted])
    if destination is Destination.STDOUT:
        [(path, given)] = workspace.overlay.items()
        assert isinstance(given, bytes)
        write_bytes(patched.changed[path].data if patched.changed else given)
        return replace(report, written=tuple(patched.changed))
    write_bytes(unified_patch(patched))
    base = patch_base(patched)
    if patched.changed and base != Path.cwd():
        return replace(report, notes=(*report.notes, f"Apply the patch from {shlex.quote(str(base))}."))
    return report


def _closing_lines(text: TextReport) -> Iterator[str]:
    """The review has shown the findings already."""
    yield from text.remarks()
    yield from text.conclusion()
