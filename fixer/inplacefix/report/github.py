"""Workflow commands, which GitHub Actions shows as annotations on a pull request."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from inplacefix.findings import Finding, Report
from inplacefix.report import wording
from inplacefix.report.escaping import printable_lines
from inplacefix.report.locations import checkout, locate_on_disk, relative
from inplacefix.report.outcome import internal_errors, is_applied, severity
from inplacefix.sources.workspace import Workspace

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def github_report(report: Report, workspace: Workspace) -> Iterator[str]:
    for finding in report.findings:
        if not is_applied(finding, report):
            yield _annotation(finding, workspace)
    for skipped in report.skipped:
        yield _command("warning", f"Skipped: {skipped.reason}", title="inplacefix", file=_file(skipped.path))
    for error in internal_errors(report):
        yield _command("warning", f"Internal error: {error}", title="inplacefix")
    for note in report.notes:
        yield _command("notice", note, title="inplacefix")


def _annotation(finding: Finding, workspace: Workspace) -> str:
    at = locate_on_disk(finding.write.at, workspace)
    file = _file(finding.write.at.path)
    properties = {"title": f"inplacefix ({finding.code})", "file": file, "line": at.line, "endLine": at.end_line}
    if at.line == at.end_line and not at.cell:  # GitHub takes columns only within one line
        properties |= {"col": at.column, "endColumn": at.end_column}
    repair = [finding.repair.title] if finding.repair and finding.accepted else []
    text = "\n".join([wording.message_with_cell(finding, workspace), *repair, *finding.advice])
    return _command(severity(finding).replace("note", "notice"), text, **properties)


def _file(path: Path) -> str:
    return relative(path, checkout() if path.is_relative_to(checkout()) else None)


def _command(level: str, text: str, **properties: object) -> str:
    settings = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
    return printable_lines(f"::{level} {settings}::{text.translate(_IN_MESSAGE)}")
