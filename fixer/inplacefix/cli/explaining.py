"""The work of `explain`: read the error, rank the writes, and lay out the answer."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inplacefix import pipeline
from inplacefix.cli.progress import TerminalProgress
from inplacefix.cli.terminal import tell
from inplacefix.errors import UsageError
from inplacefix.findings import Evidence, Finding, Report
from inplacefix.report.locations import locate, relative
from inplacefix.report.text import TextReport
from inplacefix.report.wording import count
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.clues import Clues
from inplacefix.tracebacks.diagnosis import diagnose
from inplacefix.tracebacks.logs import read_excerpts
from inplacefix.tracebacks.parsing import clues_in
from inplacefix.tracebacks.ranking import Candidate, Ranker

_MOST_SHOWN = 5


def read_clues(file: Path, output: Path | None) -> Clues:
    if str(file) == "-":
        if sys.stdin is None:
            raise UsageError("stdin is closed")
        if sys.stdin.isatty():
            tell(f"Paste the error, then press {'Ctrl-Z and Enter' if os.name == 'nt' else 'Ctrl-D'} on a new line.")
        return clues_in(read_excerpts(sys.stdin.buffer, "stdin"), "stdin")
    if os.path.isdir(file):
        raise UsageError(f"{file}: is a folder; the file with the error comes first: inplacefix explain error.txt .")
    if output and os.path.realpath(output) == os.path.realpath(file):
        raise UsageError(f"--output {output}: the report would overwrite the error")
    try:
        with file.open("rb") as stream:
            return clues_in(read_excerpts(stream, str(file)), str(file))
    except OSError as error:
        raise UsageError(f"{file}: {(error.strerror or 'cannot be read').lower()}") from None


def explanation(clues: Clues, workspace: Workspace, options: pipeline.Options, progress: TerminalProgress) -> Report:
    # The error proves that a gradient was needed, so the weakest evidence is worth weighing.
    analysis = pipeline.analyse(workspace, options, progress, evidence=Evidence.SUSPECTED)
    ranker = Ranker(clues, workspace)
    ranked = ranker.rank(analysis.conflicts)
    selected = {found.write for found in pipeline.findings(workspace, [c.conflict for c in ranked], options).findings}
    candidates = [candidate for candidate in ranked if candidate.conflict.write in selected]
    shown = candidates[:_MOST_SHOWN]
    report = pipeline.proposals(workspace, [candidate.conflict for candidate in shown], options, analysis)
    proposed = {finding.write: finding for finding in report.findings}
    diagnosis = diagnose(clues, ranker, candidates, workspace)
    return replace(
        report,
        findings=tuple(replace(proposed[found.conflict.write], clues=found.evidence) for found in shown),
        skipped=(*workspace.skipped, *analysis.skipped),
        coverage=analysis.coverage,
        notes=tuple(_notes(clues, ranked, candidates, workspace)),
        diagnosis=diagnosis,
    )


def lines(text: TextReport, report: Report, workspace: Workspace) -> Iterator[str]:
    diagnosis = report.diagnosis
    assert diagnosis
    yield from text.paragraph("Error: ", diagnosis.error)
    yield ""
    if not diagnosis.located:
        yield from text.paragraph("Not located: ", f"{diagnosis.reason}.", "bold yellow")
        yield ""
        yield from text.paragraph("Causes that are known to give this signature:", "")
        for cause in diagnosis.causes:
            yield from text.paragraph("  - ", cause, "")
        yield ""
    for rank, finding in enumerate(report.findings, 1):
        if len(report.findings) > 1 or not diagnosis.located:
            yield from text.paragraph(f"{'Candidate' if diagnosis.located else 'Guess'} {rank}", "")
        yield from text.finding(finding)
        yield ""
    yield from text.remarks()
    if diagnosis.located:
        first = report.findings[0]
        yield from text.paragraph("Most likely: ", str(locate(first.write.at, workspace)))
        yield from text.paragraph(*_next_step(first, workspace), wrap=False)
    if diagnosis.command:
        yield from text.paragraph("To name the line for certain: ", f"`{diagnosis.command}`", wrap=False)


def _next_step(finding: Finding, workspace: Workspace) -> tuple[str, str]:
    assumed = finding.conflict is not None and finding.conflict.evidence is Evidence.ASSUMED
    command = f"inplacefix apply {shlex.quote(relative(workspace.root))}"
    if finding.repair:
        return "To repair and verify it: ", f"`{command}{' --assumed' if assumed else ''}`"
    return "To try the repairs that only a run can prove: ", f"`{command} --run 'YOUR TRAINING COMMAND'`"


def _notes(
    clues: Clues, ranked: Sequence[Candidate], candidates: Sequence[Candidate], workspace: Workspace
) -> Iterator[str]:
    if clues.other_errors:
        yield f"The text also has {count(clues.other_errors, 'earlier in-place error')}; this is about the last."
    if ranked and ranked[0] not in candidates:
        where = locate(ranked[0].conflict.write.at, workspace)
        yield f"The write at {where} fits best, but it is suppressed or its rule is not selected."
    if (equals := sum(candidate.score == candidates[0].score for candidate in candidates)) > 1:
        yield f"{equals} writes fit equally well; the error does not tell them apart."
    if len(candidates) > _MOST_SHOWN:
        yield f"{count(len(candidates) - _MOST_SHOWN, 'more candidate')} not shown; `inplacefix check` has them all."
