"""The SARIF 2.1.0 report, for code scanning."""

from __future__ import annotations

import os
import re
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from inplacefix.findings import Finding, Repair, Report, Span
from inplacefix.report import wording
from inplacefix.report.json_report import Json
from inplacefix.report.locations import Location, checkout, locate_edit, locate_on_disk, relative
from inplacefix.report.outcome import internal_errors, is_applied, severity
from inplacefix.sources.workspace import Workspace
from inplacefix_rules.catalog import RULES

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "%SRCROOT%"


def sarif_report(report: Report, workspace: Workspace) -> Json:
    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.documentation, "markdown": rule.documentation},
        }
        for rule in RULES.values()
    ]
    run = {
        "tool": {"driver": {"name": "inplacefix", "version": version("inplacefix"), "rules": rules}},
        "originalUriBaseIds": {_BASE: {"uri": checkout().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "invocations": [_invocation(report)],
        "results": [_result(finding, workspace) for finding in report.findings if not is_applied(finding, report)],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _invocation(report: Report) -> Json:
    errors = internal_errors(report)
    notifications = [
        {
            "level": "warning",
            "message": _message(f"Skipped: {skipped.reason}"),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(skipped.path)}}],
        }
        for skipped in report.skipped
    ]
    notifications += [{"level": "error", "message": _message(f"Internal error: {error}")} for error in errors]
    notifications += [{"level": "note", "message": _message(note)} for note in report.notes]
    return {"executionSuccessful": not errors, "toolExecutionNotifications": notifications}


def _result(finding: Finding, workspace: Workspace) -> Json:
    result = {
        "ruleId": finding.code,
        "ruleIndex": list(RULES).index(finding.code),
        "level": severity(finding),
        "message": _message(wording.message_with_cell(finding, workspace)),
        "locations": [_location(finding.write.at, workspace)],
        "relatedLocations": [
            {"id": number, "message": _message(label), **_location(span, workspace)}
            for number, (span, label) in enumerate(wording.related(finding), 1)
        ],
        "properties": {"verdict": finding.verdict, "advice": list(finding.advice)},
    }
    repair = finding.repair
    # A notebook's edits are positions in cells, which SARIF cannot express.
    if repair and finding.accepted and not any(workspace.source(edit.path).notebook for edit in repair.edits):
        result["fixes"] = [_fix(repair, workspace)]
    return result


def _fix(repair: Repair, workspace: Workspace) -> Json:
    changes = []
    for path, edits in groupby(sorted(repair.edits), key=lambda edit: edit.path):
        replacements = [
            {"deletedRegion": _region(locate_edit(edit, workspace)), "insertedContent": {"text": edit.text}}
            for edit in edits
        ]
        changes.append({"artifactLocation": _artifact(path), "replacements": replacements})
    return {"description": _message(repair.title), "artifactChanges": changes}


def _location(span: Span, workspace: Workspace) -> Json:
    location = locate_on_disk(span, workspace)
    region = {"startLine": location.line} if location.cell else _region(location)
    return {"physicalLocation": {"artifactLocation": _artifact(span.path), "region": region}}


def _region(location: Location) -> Json:
    return {
        "startLine": max(location.line, 1),
        "startColumn": location.column,
        "endLine": max(location.end_line, 1),
        "endColumn": location.end_column,
    }


def _artifact(path: Path) -> Json:
    name = relative(path, checkout())
    if Path(name).is_absolute():  # on another drive
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(name)), "uriBaseId": _BASE}


def _message(text: str) -> Json:
    """In a SARIF message, `[text](target)` is a link and `{0}` a placeholder."""
    text = re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}
