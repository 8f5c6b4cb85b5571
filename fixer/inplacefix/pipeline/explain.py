"""`explain`: from the clues of a pasted error to the writes that fit it, best first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from inplacefix.findings import Evidence, Report
from inplacefix.pipeline.apply import with_repairs
from inplacefix.pipeline.check import analyse, findings, is_selected, with_coverage
from inplacefix.pipeline.options import Options, Progress
from inplacefix.repair.proving import Prover
from inplacefix.report.locations import locate
from inplacefix.report.wording import count
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.clues import Clues
from inplacefix.tracebacks.diagnosis import diagnose
from inplacefix.tracebacks.logs import read_excerpts
from inplacefix.tracebacks.parsing import clues_in
from inplacefix.tracebacks.ranking import RankedConflict, Ranker

_MOST_SHOWN = 5


def read_clues(stream: BinaryIO, name: str) -> Clues:
    return clues_in(read_excerpts(stream, name), name)


def explain(clues: Clues, workspace: Workspace, options: Options, progress: Progress | None = None) -> Report:
    # The error proves that a gradient was needed, so the weakest evidence is worth weighing.
    analysis = analyse(workspace, options, progress, Evidence.SUSPECTED)
    ranker, prover = Ranker(clues, workspace), Prover(workspace, analysis)
    ranked = ranker.rank(analysis.conflicts)
    selected = [each for each in ranked if is_selected(workspace, options, each.conflict.write, each.conflict.code)]
    shown = selected[:_MOST_SHOWN]
    found = with_repairs(prover, findings(workspace, options, [each.conflict for each in shown]))
    report = Report(
        tuple(replace(finding, clues=each.evidence) for finding, each in zip(found, shown, strict=True)),
        notes=tuple(_notes(clues, ranked, selected, workspace)),
        diagnosis=diagnose(clues, ranker, selected, workspace),
    )
    return with_coverage(report, workspace, analysis, prover.errors)


def _notes(
    clues: Clues, ranked: Sequence[RankedConflict], selected: Sequence[RankedConflict], workspace: Workspace
) -> Iterator[str]:
    if clues.other_errors:
        yield f"The text also has {count(clues.other_errors, 'earlier in-place error')}; this is about the last."
    if ranked and ranked[0] not in selected:
        where = locate(ranked[0].conflict.write.at, workspace)
        yield f"The write at {where} fits best, but it is suppressed or its rule is not selected."
    if (equals := sum(candidate.score == selected[0].score for candidate in selected)) > 1:
        yield f"{equals} writes fit equally well; the error does not tell them apart."
    if len(selected) > _MOST_SHOWN:
        yield f"{count(len(selected) - _MOST_SHOWN, 'more candidate')} not shown; `inplacefix check` has them all."
