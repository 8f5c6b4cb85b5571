"""The JSON report. Keys are only ever added within one `version`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict

from inplacefix.findings import Choice, Conflict, Coverage, Finding, Repair, Report, Span, Training
from inplacefix.report import wording
from inplacefix.report.locations import locate, locate_edit, relative
from inplacefix.report.outcome import is_applied
from inplacefix.sources.workspace import Workspace

Json = Mapping[str, object]
"""An object that is ready for `json.dumps`. Nothing reads it back."""


def json_report(report: Report, workspace: Workspace) -> Json:
    return {
        "version": 1,
        "findings": [_finding(finding, report, workspace) for finding in report.findings],
        "skipped": [{"path": relative(skipped.path), "reason": skipped.reason} for skipped in report.skipped],
        "written": [relative(path) for path in report.written],
        "notes": list(report.notes),
        "coverage": _coverage(report.coverage, workspace) if report.coverage else None,
        "diagnosis": asdict(report.diagnosis) if report.diagnosis else None,
    }


def _coverage(coverage: Coverage, workspace: Workspace) -> Json:
    return {
        **vars(coverage),
        "unfollowed": [_line(span, workspace) for span in coverage.unfollowed],
        "cut_short": [{"path": relative(each.path), "entries": each.reason} for each in coverage.cut_short],
    }


def _finding(finding: Finding, report: Report, workspace: Workspace) -> Json:
    write, conflict = finding.write, finding.conflict
    saves = conflict.saves if conflict else ()
    return {
        "code": finding.code,
        **asdict(locate(write.at, workspace)),
        "message": wording.message(finding, workspace),
        "saved_at": _line(saves[0].at if saves else None, workspace),
        "flag_at": _line(write.flag_at, workspace),
        "library_at": _line(write.library_at, workspace),
        "op": write.op,
        "module_path": write.module_path,
        "conflict": _conflict(conflict, workspace) if conflict else None,
        "clues": list(finding.clues),
        "repair": _repair(finding.repair, workspace) if finding.repair else None,
        "verdict": finding.verdict,
        "applied": is_applied(finding, report),
        "reason": finding.reason,
        "hint": finding.hint,
        "advice": list(finding.advice),
        "choices": [_choice(choice, workspace) for choice in finding.choices],
        "chosen": finding.chosen.name if finding.chosen else None,
        "training": _training(finding.training) if finding.training else None,
    }


def _line(span: Span | None, workspace: Workspace) -> Json | None:
    if span is None:
        return None
    location = locate(span, workspace)
    return {"path": location.path, "line": location.line} | ({"cell": location.cell} if location.cell else {})


def _conflict(conflict: Conflict, workspace: Workspace) -> Json:
    return {
        "harm": conflict.harm,
        "evidence": conflict.evidence,
        "conditions": list(conflict.conditions),
        "saves": [
            {"at": _line(save.at, workspace), "op": save.op, "module_path": save.module_path} for save in conflict.saves
        ],
        "backward_at": _line(conflict.backward_at, workspace),
        "hook_at": _line(conflict.hook_at, workspace),
        "tests": list(conflict.tests),
        "name": conflict.tensor.name,
        "dtype": conflict.tensor.dtype,
        "shape": conflict.tensor.shape,
    }


def _repair(repair: Repair, workspace: Workspace) -> Json:
    edits = [{**asdict(locate_edit(edit, workspace)), "text": edit.text} for edit in repair.edits]
    return {"title": repair.title, "edits": edits}


def _choice(choice: Choice, workspace: Workspace) -> Json:
    return {
        "name": choice.name,
        "title": choice.repair.title,
        "effect": choice.effect,
        "repair": _repair(choice.repair, workspace),
        "verdict": choice.verdict,
        "reason": choice.reason,
        "training": _training(choice.training) if choice.training else None,
    }


def _training(training: Training) -> Json:
    return {
        "subject": training.subject,
        "device": training.device,
        "losses": [loss if math.isfinite(loss) else None for loss in training.losses],  # JSON has no NaN
        "finite": wording.loss_is_finite(training),
        "falls": wording.loss_falls(training),
        "tests": asdict(training.tests) if training.tests else None,
    }
