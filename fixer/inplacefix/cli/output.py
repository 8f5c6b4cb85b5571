"""Sends a report, in the chosen format, to the terminal or a file."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TextIO

from inplacefix.cli.options import ReportFormat
from inplacefix.cli.terminal import width_of, write_lines
from inplacefix.errors import UsageError
from inplacefix.findings import Report
from inplacefix.report.outcome import exit_status
from inplacefix.report.text import TextReport
from inplacefix.sources.workspace import Workspace

Layout = Callable[[TextReport], Iterable[str]]


def emit(
    report: Report,
    workspace: Workspace,
    format: ReportFormat,
    output: Path | None,
    *,
    stream: TextIO | None = None,
    layout: Layout = TextReport.lines,
) -> int:
    """Write the report to `output`, or else to `stream` (stdout). Returns the exit status."""
    if output is None:
        _write(report, workspace, format, stream or sys.stdout, layout)
    else:
        try:
            with output.open("w", encoding="utf-8") as file:
                _write(report, workspace, format, file, layout)
        except OSError as error:
            raise UsageError(f"--output {output}: cannot be written ({error.strerror})") from None
    return exit_status(report)


def _write(report: Report, workspace: Workspace, format: ReportFormat, stream: TextIO, layout: Layout) -> None:
    match format:
        case ReportFormat.TEXT:
            write_lines(layout(TextReport(report, workspace, width_of(stream))), stream)
        case ReportFormat.JSON:
            from inplacefix.report.json_report import json_report

            print(json.dumps(json_report(report, workspace), indent=2), file=stream)
        case ReportFormat.SARIF:
            from inplacefix.report.sarif import sarif_report

            print(json.dumps(sarif_report(report, workspace), indent=2), file=stream)
        case ReportFormat.GITHUB:
            from inplacefix.report.github import github_report

            stream.writelines(f"{line}\n" for line in github_report(report, workspace))
    stream.flush()
