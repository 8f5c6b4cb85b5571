"""After the search: runs the pieces around the edits that the analysis has approved and no run has met.

A piece lacks the callers and the other holders of a tensor, so it approves, rejects and finds nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import Conflict, Verdict
from inplacefix.repair.candidates import candidates
from inplacefix.repair.cases import Case, Cases, Doubt, Settlement
from inplacefix.repair.merging import Patch, edits_of
from inplacefix.repair.proving import Prover
from inplacefix.verify.trial import Trial
from inplacefix_rules.repairs.updates import is_initialisation
from inplacefix_rules.site import Candidate

_PARTIAL = "the rest of the program rests on the analysis"


def confirm(prover: Prover, cases: Cases, piece_for: Callable[[Conflict, Sequence[Conflict]], Trial | None]) -> Cases:
    result = dict(cases)
    approved = {key: edit for key, case in cases.items() if (edit := _approved(prover, case))}
    repaired = [cases[key].conflict for key in approved]
    for key in approved:
        case = result[key]
        trial = piece_for(case.conflict, repaired) if case.is_open and not case.traced else None
        if trial is None or not trial.baseline().failed:
            continue
        lines = {(each.write.at.path, each.write.at.line) for each in trial.baseline().conflicts}
        met = [each for each in approved if each == key or _is_among(cases[each].conflict, lines)]
        patch = Patch.of(prover.workspace, edits_of(approved[each] for each in met))
        if patch is None:
            continue
        outcome = trial.attempt(patch.workspace, ignore_arguments=True)
        doubt, hint = case.doubt or Doubt("nothing else was run")
        if outcome.verdict is not Verdict.VERIFIED:
            result[key] = replace(case, doubt=Doubt(f"{doubt}; on stand-ins alone, {outcome.reason}", hint))
            continue
        outcome = replace(outcome, reason="; ".join(filter(None, (outcome.reason, f"{_PARTIAL}, as {doubt}"))))
        for each in (each for each in met if result[each].is_open and not result[each].traced):
            if each == key or _shares_a_save(cases[each].conflict, trial):
                settlement = Settlement(cases[each].conflict, (approved[each], outcome), built_the_model=True)
                result[each] = replace(result[each], settlement=settlement)
    return result


def _approved(prover: Prover, case: Case) -> Candidate | None:
    """The edit that is written whether or not a piece runs."""
    if not case.is_open or case.proved:
        return case.proved if case.is_open else case.verified
    site = prover.resolver.site(case.conflict.write, case.conflict)
    if site and is_initialisation(site) and prover.is_always_a_leaf(case.conflict):
        return next(iter(candidates(prover.resolver, case.conflict)), None)
    return None


def _is_among(conflict: Conflict, lines: set[tuple[Path, int]]) -> bool:
    at = conflict.write.at
    return any((at.path, line) in lines for line in range(at.line, max(at.line, at.end_line) + 1))


def _shares_a_save(conflict: Conflict, trial: Trial) -> bool:
    same = [
        each for each in trial.baseline().conflicts if _is_among(conflict, {(each.write.at.path, each.write.at.line)})
    ]
    met = {(save.at.path, save.at.line) for each in same for save in each.saves}
    return not conflict.write.flag_at and (
        not conflict.saves or any((s.at.path, s.at.line) in met for s in conflict.saves)
    )
