"""`check`: from a workspace to the findings of the analysis. The other pipelines start with its steps."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from inplacefix.analysis import finder
from inplacefix.analysis.finder import Analysis
from inplacefix.findings import Conflict, Evidence, Finding, Form, Report, Write
from inplacefix.pipeline.options import Options, Progress
from inplacefix.sources.suppressions import is_suppressed
from inplacefix.sources.workspace import Workspace


def check(workspace: Workspace, options: Options, progress: Progress | None = None) -> Report:
    analysis = analyse(workspace, options, progress)
    return with_coverage(Report(findings(workspace, options, analysis.conflicts)), workspace, analysis)


def analyse(
    workspace: Workspace, options: Options, progress: Progress | None = None, evidence: Evidence | None = None
) -> Analysis:
    evidence, advance = evidence or options.evidence, progress.advance if progress else None
    return finder.analyse(workspace, evidence=evidence, cache=options.cache, python=options.python, progress=advance)


def findings(workspace: Workspace, options: Options, conflicts: Iterable[Conflict]) -> tuple[Finding, ...]:
    """For the conflicts that are selected, in the order given. Those about the training get advice."""
    selected = [conflict for conflict in conflicts if is_selected(workspace, options, conflict.write, conflict.code)]
    choices = {}
    if about_training := [conflict for conflict in selected if conflict.write.form in (Form.STEP, Form.BROADCAST)]:
        from inplacefix.repair.candidates import advice  # few checks need the rules
        from inplacefix.repair.resolve import Resolver

        resolver = Resolver(workspace)
        choices = {conflict: advice(resolver, conflict) for conflict in about_training}
    return tuple(Finding(conflict.write, conflict, advice=choices.get(conflict, ())) for conflict in selected)


def is_selected(workspace: Workspace, options: Options, write: Write, code: str) -> bool:
    """Whether its rule is on, and no comment suppresses it."""
    is_on = code not in options.ignore and (not options.select or code in options.select)
    return is_on and not is_suppressed(workspace, write, code)


def with_coverage(report: Report, workspace: Workspace, analysis: Analysis, errors: Iterable[str] = ()) -> Report:
    """Add what was skipped or not followed, and the internal errors: the analysis's own, and these."""
    skipped, coverage = tuple(dict.fromkeys((*workspace.skipped, *analysis.skipped))), analysis.coverage
    return replace(
        report, skipped=skipped, coverage=replace(coverage, internal_errors=(*coverage.internal_errors, *errors))
    )
