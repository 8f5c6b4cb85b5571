"""Find, propose, verify, write: the one API behind the command line, the editor and the library.

Each stage is imported when it is first needed, because `check` has to start fast.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from inplacefix.findings import Conflict, Evidence, Finding, Form, Repair, Report, Verdict, Write
from inplacefix.sources.suppressions import is_suppressed
from inplacefix.sources.workspace import Workspace

if TYPE_CHECKING:
    from inplacefix.analysis.finder import Analysis


@dataclass(frozen=True)
class Options:
    select: tuple[str, ...] = ()  # whole codes; empty means all
    ignore: tuple[str, ...] = ()
    assumed: bool = False
    cache: bool = True
    python: Path | None = None
    device: str = "auto"
    steps: int | None = None
    timeout: float | None = None
    verify: bool = True
    require_verified: bool = False
    all: bool = False
    model: str | None = None
    inputs: tuple[str, ...] = ()
    run: str | None = None


class Progress(Protocol):
    """Raising from either method cancels the work."""

    def announce(self, text: str) -> None: ...

    def advance(self, done: int, total: int) -> None: ...


def analyse(
    workspace: Workspace,
    options: Options,
    progress: Progress | None = None,
    *,
    evidence: Evidence | None = None,
    only: Collection[Path] | None = None,
    hurried: bool = False,
    cancelled: Callable[[], bool] | None = None,
) -> Analysis:
    from inplacefix.analysis import finder

    return finder.analyse(
        workspace,
        evidence=evidence or (Evidence.ASSUMED if options.assumed else Evidence.CERTAIN),
        cache=options.cache,
        python=options.python,
        only=only,
        hurried=hurried,
        progress=progress.advance if progress else None,
        cancelled=cancelled,
    )


def check(workspace: Workspace, options: Options, progress: Progress | None = None) -> Report:
    analysis = analyse(workspace, options, progress)
    return _with_coverage(findings(workspace, analysis.conflicts, options), workspace, analysis)


def findings(workspace: Workspace, conflicts: Iterable[Conflict], options: Options) -> Report:
    """The conflicts that are selected and not suppressed, in the order given. Those about the training get advice."""
    chosen = [conflict for conflict in conflicts if _is_selected(workspace, options, conflict.write, conflict.code)]
    about_training = [conflict for conflict in chosen if conflict.write.form in (Form.STEP, Form.BROADCAST)]
    choices = {}
    if about_training:
        from inplacefix.repair.proposing import Proposer

        choices = dict(zip(about_training, map(Proposer(workspace).advice, about_training), strict=True))
    return Report(tuple(Finding(conflict.write, conflict, advice=choices.get(conflict, ())) for conflict in chosen))


def proposals(
    workspace: Workspace, conflicts: Iterable[Conflict], options: Options, analysis: Analysis | None = None
) -> Report:
    """As `findings`, with the repair that `apply` would start from, where the analysis proves one."""
    from inplacefix.repair.proposing import Proposer, as_repair
    from inplacefix.repair.proving import Prover

    report = findings(workspace, conflicts, options)
    if not report.findings:
        return report
    proposer = Proposer(workspace)
    prover = Prover(proposer, analysis or analyse(workspace, options))
    chosen = prover.choose([finding.conflict for finding in report.findings if finding.conflict])
    candidates = [chosen.get(proposer.resolver.key(finding.write)) for finding in report.findings]
    pairs = zip(report.findings, candidates, strict=True)
    return Report(tuple(replace(finding, repair=as_repair(found)) if found else finding for finding, found in pairs))


def candidates(workspace: Workspace, conflict: Conflict, analysis: Analysis) -> list[Repair]:
    """Every repair that the analysis proves for one conflict, best first."""
    from inplacefix.repair.proposing import Proposer, as_repair
    from inplacefix.repair.proving import Prover

    return [as_repair(candidate) for candidate in Prover(Proposer(workspace), analysis).proved(conflict)]


def advice(workspace: Workspace, conflict: Conflict) -> tuple[str, ...]:
    from inplacefix.repair.proposing import Proposer

    return Proposer(workspace).advice(conflict)


def repair(
    workspace: Workspace,
    options: Options,
    progress: Progress | None = None,
    *,
    conflicts: Iterable[Conflict] | None = None,
    analysis: Analysis | None = None,
) -> Report:
    """Give every finding its repair and verdict, and write nothing. With `conflicts`, only those are repaired."""
    from inplacefix.repair.plan import Plan

    editable = frozenset(workspace.files)
    given = None if conflicts is None else tuple(conflicts)
    lines = {(conflict.write.at.path, conflict.write.at.line) for conflict in given or ()}

    def wanted(conflict: Conflict) -> bool:
        write = conflict.write
        if given is None:
            spans = (write.at, write.flag_at, *write.callers, *(save.at for save in conflict.saves))
            is_ours = any(span and span.path in editable for span in spans)
        else:
            is_ours = (write.at.path, write.at.line) in lines
        return is_ours and _is_selected(workspace, options, write, conflict.code)

    with ExitStack() as stack:
        verification = None
        if options.verify:
            from inplacefix.repair.verification import Verification
            from inplacefix.verify.trial import RunOptions

            run_options = RunOptions(options.python, options.device, options.steps, options.timeout)
            run_options = replace(run_options, announce=progress.announce) if progress else run_options
            verification = Verification(workspace, run_options, options.run, options.model, options.inputs)
            stack.enter_context(verification)
        analysis = analysis or analyse(workspace, options, progress)
        static = [conflict for conflict in (analysis.conflicts if given is None else given) if wanted(conflict)]
        plan = Plan(workspace, analysis, static, wanted)
        ran = verification.run(plan, static, analysis, sweep=given is None) if verification else Report()
    advance = progress.advance if progress else None
    harmless = analysis.harmless_writes(advance) if options.all else ()
    selected = [write for write in harmless if _is_selected(workspace, options, write, write.form.value)]
    report = replace(ran, findings=tuple(plan.findings(options.require_verified, selected, advance)))
    return _with_coverage(report, workspace, analysis, plan.internal_errors)


def patched(workspace: Workspace, findings: Iterable[Finding]) -> Workspace:
    """The workspace with the findings' repairs, in memory."""
    from inplacefix.repair.merging import merged

    return workspace.with_edits(merged(edit for each in findings if each.repair for edit in each.repair.edits))


def narrowed(workspace: Workspace, options: Options, whole: Report, part: Report) -> Report:
    """Repairs are judged and run together. Where only a part of them is left accepted, that part is judged again."""
    before, after = ([finding for finding in report.findings if finding.accepted] for report in (whole, part))
    if len(after) in (0, len(before)):
        return part
    analysis = analyse(workspace, options)
    errors: list[str] = []

    def is_proved(some: list[Finding]) -> bool:
        judgement = analysis.judge(patched(workspace, some)) if some else None
        errors.extend([judgement.error] if judgement and judgement.error else [])
        return judgement is None or judgement.keeps_values

    by_run = [finding for finding in before if finding.training and not is_proved([finding])]
    copies_hold = is_proved([finding for finding in after if finding not in by_run])

    def rejudged(finding: Finding) -> Finding:
        holds = copies_hold and (finding not in by_run or all(each in after for each in by_run))
        if not finding.accepted or (holds and finding.verdict is not Verdict.VERIFIED):
            return finding
        reason = f"it was {'run' if holds else 'proved only'} together with a repair that is not written"
        return replace(finding, verdict=Verdict.UNVERIFIED, accepted=holds, reason=reason, training=None)

    coverage = part.coverage and replace(part.coverage, internal_errors=(*part.coverage.internal_errors, *errors))
    return replace(part, findings=tuple(map(rejudged, part.findings)), coverage=coverage)


def apply(workspace: Workspace, options: Options, report: Report) -> Report:
    """Write the accepted repairs. One that touches a file which must not be written is left out whole."""
    from inplacefix.sources.writing import refusal, write_changes

    def checked(finding: Finding) -> Finding:
        paths = {edit.path for edit in finding.repair.edits} if finding.accepted and finding.repair else ()
        for path in sorted(paths):
            if reason := refusal(workspace, path):
                return replace(finding, accepted=False, reason=f"{os.path.relpath(path)} {reason}")
        return finding

    part = replace(report, findings=tuple(map(checked, report.findings)))
    report = narrowed(workspace, options, report, part)
    written = write_changes(patched(workspace, [finding for finding in report.findings if finding.accepted]))
    return replace(report, written=written)


def _is_selected(workspace: Workspace, options: Options, write: Write, code: str) -> bool:
    is_on = code not in options.ignore and (not options.select or code in options.select)
    return is_on and not is_suppressed(workspace, write, code)


def _with_coverage(report: Report, workspace: Workspace, analysis: Analysis, errors: tuple[str, ...] = ()) -> Report:
    skipped = tuple(dict.fromkeys((*workspace.skipped, *analysis.skipped)))
    coverage = replace(analysis.coverage, internal_errors=(*analysis.coverage.internal_errors, *errors))
    return replace(report, skipped=skipped, coverage=coverage)
