"""`check --add-ignore`: suppresses today's findings, so that an old codebase can turn the check on."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import Finding, Report, TextEdit
from inplacefix.pipeline.check import check
from inplacefix.pipeline.options import Options, Progress
from inplacefix.report.locations import relative
from inplacefix.report.wording import count
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.suppressions import is_suppressed, suppressing_edit
from inplacefix.sources.workspace import Workspace
from inplacefix.sources.writing import recover, refusal, write_changes


def add_ignores(workspace: Workspace, options: Options, progress: Progress | None = None) -> Report:
    """The findings that are left, each with the reason."""
    recover(workspace.root)
    report, editable = check(workspace, options, progress), frozenset(workspace.files)
    by_file: defaultdict[Path, list[tuple[int, str]]] = defaultdict(list)
    for finding in report.findings:
        for span in [span for span in (finding.write.at, finding.write.flag_at) if span and span.path in editable][:1]:
            by_file[span.path].append((span.line, finding.code))
    edits = {path: _comments(workspace, path, places) for path, places in by_file.items()}
    problems = {path: problem for path in edits if (problem := _problem(workspace, path, edits[path]))}
    added = [edit for path in edits.keys() - problems.keys() for edit in edits[path]]
    edited = workspace.with_edits(added)

    def explained(finding: Finding) -> Finding:
        path = finding.write.at.path
        return replace(finding, reason=f"No comment was added: {relative(path)} {problems.get(path, 'was not named')}")

    left = tuple(explained(each) for each in report.findings if not is_suppressed(edited, each.write, each.code))
    written = write_changes(edited)
    note = f"Added {count(len(added), 'ignore comment')} in {count(len(written), 'file')}."
    return replace(report, findings=left, written=written, notes=(*report.notes, note))


def _comments(workspace: Workspace, path: Path, places: Sequence[tuple[int, str]]) -> list[TextEdit]:
    """One for each statement, whatever the number of its findings."""
    source = workspace.source(path)
    statements: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for line, code in places:
        statements[suppressing_edit(source, line, code).start][code] = line
    return [suppressing_edit(source, min(each.values()), ", ".join(sorted(each))) for each in statements.values()]


def _problem(workspace: Workspace, path: Path, edits: Sequence[TextEdit]) -> str | None:
    source = workspace.source(path)
    try:
        is_same = ast.dump(source.with_edits(edits).tree) == ast.dump(source.tree)
    except UnreadableSource as error:
        return f"cannot take it ({error.reason})"
    return refusal(workspace, path) if is_same else "would read differently with it"
