"""`check`: from a workspace to the findings of the analysis. The other pipelines start with its steps."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from inplacefix.analysis import finder
from inplacefix.analysis.finder import Analysis
from inplacefix.findings import Conflict, Evidence, Finding, Form, Report, Write
from inplacefix.index.layout import site_folders
from inplacefix.pipeline.options import Options, Progress
from inplacefix.report.locations import locate
from inplacefix.sources.suppressions import is_suppressed
from inplacefix.sources.workspace import Workspace


def check(workspace: Workspace, options: Options, progress: Progress | None = None) -> Report:
    analysis = analyse(workspace, options, progress)
    reported = [conflict for conflict in analysis.conflicts if is_reported(workspace, options, conflict)]
    notes = broadcast_notes(workspace, options, analysis.conflicts)
    return with_coverage(Report(findings(workspace, options, reported), notes=notes), workspace, analysis)


def analyse(
    workspace: Workspace, options: Options, progress: Progress | None = None, evidence: Evidence | None = None
) -> Analysis:
    evidence, advance = evidence or options.evidence, progress.advance if progress else None
    return finder.analyse(workspace, evidence=evidence, cache=options.cache, python=options.python, progress=advance)


def findings(workspace: Workspace, options: Options, conflicts: Iterable[Conflict]) -> tuple[Finding, ...]:
    """For the conflicts that are selected, in the order given. Those about the training get choices."""
    selected = [conflict for conflict in conflicts if is_selected(workspace, options, conflict.write, conflict.code)]
    found = {conflict: Finding(conflict.write, conflict) for conflict in selected}
    if about_training := [conflict for conflict in selected if conflict.write.form in (Form.STEP, Form.BROADCAST)]:
        from inplacefix.repair.candidates import advice  # few checks need the rules
        from inplacefix.repair.choices import distinct, proposed
        from inplacefix.repair.resolve import Resolver

        resolver = Resolver(workspace)
        for conflict in about_training:
            choices = distinct(proposed(workspace, resolver, conflict))
            words = tuple(map(str, choices)) or advice(resolver, conflict)
            found[conflict] = replace(found[conflict], advice=words, choices=choices)
    return tuple(found[conflict] for conflict in selected)


def is_reported(workspace: Workspace, options: Options, conflict: Conflict) -> bool:
    """Whether it is selected, and fails with the installed torch. A pasted error may come from another."""
    return is_selected(workspace, options, conflict.write, conflict.code) and not _is_spared(
        workspace, options, conflict
    )


def broadcast_notes(workspace: Workspace, options: Options, conflicts: Iterable[Conflict]) -> tuple[str, ...]:
    """For the IPF008 findings that the installed torch does not fail on."""
    spared = (each for each in conflicts if _is_spared(workspace, options, each))
    writes = (each.write for each in spared if is_selected(workspace, options, each.write, each.code))
    return tuple(
        f"{locate(write.at, workspace)}: a second forward under DistributedDataParallel works with the installed "
        "torch, but fails with older ones, such as 2.5 (IPF008)."
        for write in writes
    )


def _is_spared(workspace: Workspace, options: Options, conflict: Conflict) -> bool:
    if conflict.write.form is not Form.BROADCAST or conflict.evidence is Evidence.TRACED:
        return False
    sites = site_folders(options.python, workspace.root)
    return _broadcast_keeps_versions(next((site for site in sites if (site / "torch").is_dir()), None))


@cache
def _broadcast_keeps_versions(site: Path | None) -> bool:
    """Read from torch's own source, which is surer than a table of releases. Without a torch, the fault stands."""
    try:
        tree = ast.parse((site / "torch/nn/parallel/distributed.py").read_bytes() if site else "")
    except (OSError, SyntaxError):
        return False
    syncs = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "_sync_buffers")
    return any(getattr(n, "attr", "") == "_unsafe_preserve_version_counter" for sync in syncs for n in ast.walk(sync))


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
