"""What a report leaves to do."""

from inplacefix.findings import Evidence, Finding, Report


def is_applied(finding: Finding, report: Report) -> bool:
    """Whether its repair has been written."""
    repair = finding.repair
    return finding.accepted and repair is not None and all(edit.path in report.written for edit in repair.edits)


def internal_errors(report: Report) -> tuple[str, ...]:
    return report.coverage.internal_errors if report.coverage else ()


def exit_status(report: Report) -> int:
    """0 if nothing is left to do. Code that could not be analysed or run counts like a skipped file."""
    left = any(not is_applied(finding, report) for finding in report.findings)
    return int(left or report.nothing_ran or bool(report.skipped or internal_errors(report)))


def severity(finding: Finding) -> str:
    """In SARIF's words: "error", "warning" or "note"."""
    if finding.conflict is None:
        return "note"
    return "error" if finding.conflict.evidence in (Evidence.TRACED, Evidence.CERTAIN) else "warning"
