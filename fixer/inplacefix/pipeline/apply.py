"""`apply`: analyse, choose, run, choose again, report, write."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from inplacefix.analysis.finder import Analysis
from inplacefix.findings import Choice, Conflict, Finding, Report, Verdict
from inplacefix.pipeline.check import analyse, broadcast_notes, is_reported, is_selected, with_coverage
from inplacefix.pipeline.choosing import check_names, with_choices
from inplacefix.pipeline.options import Options, Progress
from inplacefix.repair.candidates import advice
from inplacefix.repair.cases import cases_for, source_order
from inplacefix.repair.choices import chosen
from inplacefix.repair.choose import choose, is_overruled
from inplacefix.repair.harmless import rewrite_harmless
from inplacefix.repair.merging import as_repair, merged
from inplacefix.repair.proving import Prover
from inplacefix.repair.to_findings import to_findings
from inplacefix.report.locations import relative
from inplacefix.sources.patches import patch_base, unified_patch
from inplacefix.sources.workspace import Workspace
from inplacefix.sources.writing import recover, refusal, write_changes


class Destination(Enum):
    """Where the repaired code goes."""

    FILES = auto()
    PATCH = auto()
    STDOUT = auto()  # of a filter, whose one file came from stdin


def apply(
    workspace: Workspace,
    options: Options,
    destination: Destination = Destination.FILES,
    progress: AbstractContextManager[Progress] | None = None,
    review: Callable[[Report, Workspace], tuple[Report, Mapping[int, Choice]]] | None = None,
) -> tuple[Report, bytes]:
    """The report, and the bytes for stdout. `progress` is open until `review` says what to keep and choose."""
    with progress or nullcontext() as shown:
        for path in recover(workspace.root) if destination is Destination.FILES else ():
            if shown:
                shown.announce(f"Restored {relative(path)}, which a killed run had left with part of a repair.")
        whole = repair(workspace, options, shown)
    agreed, picks = review(whole, workspace) if review else (whole, {})
    report = _narrowed(workspace, options, whole, agreed)
    report = replace(report, findings=tuple(chosen(workspace, report.findings, picks, options.require_verified)))
    report, output = _delivered(workspace, options, report, destination)
    if review:  # it has shown the findings, but not what kept one from being written
        asked = (index for index, finding in enumerate(agreed.findings) if finding.accepted or index in picks)
        reasons = dict.fromkeys(report.findings[i].reason for i in asked if not report.findings[i].accepted)
        report = replace(report, notes=(*report.notes, *(f"Not written: {reason}." for reason in reasons)))
    return report, output


def repair(
    workspace: Workspace,
    options: Options,
    progress: Progress | None = None,
    *,
    only: Sequence[Conflict] | None = None,
    analysis: Analysis | None = None,
) -> Report:
    """Give every finding, or `only` these conflicts, a repair and a verdict. Writes nothing."""
    check_names(options.choose)
    wanted, advance = _concern(workspace, options, only), progress.advance if progress else None
    with ExitStack() as stack:
        runs = None
        if options.verify:
            from inplacefix.pipeline.runs import Runs  # slow to import, and hooks and editors run nothing

            runs = Runs(workspace, options, progress, stack)
        analysis = analysis or analyse(workspace, options, progress)
        conflicts = list(filter(wanted, analysis.conflicts if only is None else only))
        prover = Prover(workspace, analysis)
        cases = choose(prover, cases_for(prover.resolver, sorted(conflicts, key=source_order)))
        cases, ran = runs.verify(prover, cases, conflicts, wanted, sweep=only is None) if runs else (cases, Report())
        if is_overruled(cases):
            cases = choose(prover, cases)
        writes = analysis.harmless_writes(advance) if options.all else ()
        harmless = [write for write in writes if is_selected(workspace, options, write, write.form.value)]
        findings = to_findings(
            prover, cases, rewrite_harmless(prover, cases, harmless, advance), options.require_verified
        )
        unchosen = Report(tuple(findings))
        findings, notes = with_choices(prover, cases, findings, runs.trials if runs else (), options)
        notes += broadcast_notes(workspace, options, analysis.conflicts if only is None else ())
        ran = replace(ran, notes=(*notes, *ran.notes, *(runs.tally() if runs else ())))
    report = with_coverage(replace(ran, findings=tuple(findings)), workspace, analysis, prover.errors)
    return _narrowed(workspace, options, unchosen, report) if options.choose else report


def with_repairs(prover: Prover, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """The findings, with the repair that `apply` would start from wherever the analysis proves one."""
    cases = choose(prover, cases_for(prover.resolver, (finding.conflict for finding in findings if finding.conflict)))
    proved = ((finding, cases[prover.resolver.key(finding.write)].proved) for finding in findings)

    def advised(finding: Finding) -> Finding:
        conflict = finding.conflict
        return (
            replace(finding, advice=advice(prover.resolver, conflict))
            if conflict and conflict.write.built_at
            else finding
        )

    return tuple(replace(finding, repair=as_repair(found)) if found else advised(finding) for finding, found in proved)


def patched(workspace: Workspace, findings: Iterable[Finding]) -> Workspace:
    """The workspace with the accepted repairs, in memory."""
    repairs = (finding.repair for finding in findings if finding.accepted and finding.repair)
    return workspace.with_edits(merged(edit for each in repairs for edit in each.edits))


def _concern(workspace: Workspace, options: Options, only: Sequence[Conflict] | None) -> Callable[[Conflict], bool]:
    """Tells whether a conflict is one that the user asked about. A run may bring up others."""
    editable = frozenset(workspace.files)
    lines = {(conflict.write.at.path, conflict.write.at.line) for conflict in only or ()}

    def wanted(conflict: Conflict) -> bool:
        write = conflict.write
        if only is None:
            spans = (write.at, write.flag_at, *write.callers, *(save.at for save in conflict.saves))
            is_ours = any(span and span.path in editable for span in spans)
        else:
            is_ours = (write.at.path, write.at.line) in lines
        return is_ours and is_reported(workspace, options, conflict)

    return wanted


def _narrowed(workspace: Workspace, options: Options, whole: Report, part: Report) -> Report:
    """Repairs are judged and run together. Where only a part of them is left accepted, that part is judged again."""
    before, after = ([finding for finding in report.findings if finding.accepted] for report in (whole, part))
    if not after or Counter(each.repair for each in before) <= Counter(each.repair for each in after):
        return part
    prover = Prover(workspace, analyse(workspace, options))

    def keeps_values(some: list[Finding]) -> bool:
        judgement = prover.analysis.judge(patched(workspace, some))
        prover.errors |= {judgement.error: None} if judgement.error else {}
        return judgement.keeps_values

    def is_proved(some: list[Finding]) -> bool:
        return not some or prover.insist(lambda: keeps_values(some))

    by_run = {each.repair for each in before if not each.chosen and each.training and not is_proved([each])}
    copies_hold = is_proved([finding for finding in after if finding.repair not in by_run and not finding.chosen])

    def rejudged(finding: Finding) -> Finding:
        holds = copies_hold and (finding.repair not in by_run or by_run <= {each.repair for each in after})
        if not finding.accepted or finding.chosen or (holds and finding.verdict is not Verdict.VERIFIED):
            return finding
        reason = f"it was {'run' if holds else 'proved only'} together with a repair that is not written"
        return replace(finding, verdict=Verdict.UNVERIFIED, accepted=holds, reason=reason, training=None)

    coverage = part.coverage and replace(
        part.coverage, internal_errors=(*part.coverage.internal_errors, *prover.errors)
    )
    findings = list(map(rejudged, part.findings))
    picks = {index: each.chosen for index, each in enumerate(findings) if each.chosen and each.accepted}
    return replace(
        part, findings=tuple(chosen(workspace, findings, picks, options.require_verified)), coverage=coverage
    )


def _delivered(workspace: Workspace, options: Options, report: Report, to: Destination) -> tuple[Report, bytes]:
    if to is Destination.FILES:
        writable = replace(report, findings=tuple(_if_writable(workspace, finding) for finding in report.findings))
        report = _narrowed(workspace, options, report, writable)
        return replace(report, written=write_changes(patched(workspace, report.findings))), b""
    edited = patched(workspace, report.findings)
    if to is Destination.STDOUT:
        [(path, given)] = workspace.overlay.items()
        assert isinstance(given, bytes)
        return replace(report, written=tuple(edited.changed)), edited.changed[path].data if edited.changed else given
    if edited.changed and (base := patch_base(edited)) != Path.cwd():
        report = replace(report, notes=(*report.notes, f"Apply the patch from {shlex.quote(str(base))}."))
    return report, unified_patch(edited)


def _if_writable(workspace: Workspace, finding: Finding) -> Finding:
    """A repair that touches a file which must not be written is left out whole."""
    paths = {edit.path for edit in finding.repair.edits} if finding.accepted and finding.repair else ()
    for path in sorted(paths):
        if reason := refusal(workspace, path):
            return replace(finding, accepted=False, reason=f"{os.path.relpath(path)} {reason}")
    return finding
