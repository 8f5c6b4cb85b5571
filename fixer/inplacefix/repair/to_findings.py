"""The last stage: gives each case its verdict and its reason, and decides whether its repair is written."""

from __future__ import annotations

import ast
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace

from inplacefix.findings import Conflict, Finding, Form, Harm, Verdict, Write
from inplacefix.repair.candidates import advice, candidates
from inplacefix.repair.cases import Case, Cases, Doubt, Settlement, source_order
from inplacefix.repair.merging import as_repair
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Resolver
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.trial import Outcome
from inplacefix_rules.repairs.updates import is_initialisation
from inplacefix_rules.site import Candidate, Kind

_KEEPS_VALUES = "the analysis shows that the edit keeps every value"
_HARMLESS = f"the write fails nowhere, and {_KEEPS_VALUES}"
_INITIALISES = "the write gives a weight its first values, which torch allows only without gradients"
_WORKS = "although it went through the save and the write, so the code may work as it is"
_A_CHOICE = "the repair is a choice about the training"
_NOT_RUN = Doubt("nothing was run")


def to_findings(
    prover: Prover, cases: Cases, rewrites: Iterable[tuple[Write, Candidate]], require_verified: bool
) -> list[Finding]:
    """In source order. `rewrites` are those of harmless writes."""
    conflicts = [case.conflict for case in cases.values()]
    settled = [_settled(prover, case, case.settlement) for case in cases.values() if case.settlement]
    unsettled = [_unsettled(prover, case, conflicts) for case in cases.values() if not case.settlement]
    harmless = [Finding(write, None, as_repair(each), Verdict.UNVERIFIED, True, _HARMLESS) for write, each in rewrites]
    findings = [*settled, *unsettled, *harmless]
    if require_verified:  # a verified edit may also remove a conflict that the run did not meet
        verified = {finding.repair for finding in settled if finding.verdict is Verdict.VERIFIED}
        allowed = [each for each in settled if each.verdict is Verdict.VERIFIED]
        allowed += [each for each in unsettled if each.repair in verified]
        findings = [each if each in allowed else replace(each, accepted=False) for each in findings]
    return sorted(findings, key=lambda finding: source_order(finding.write))


def _settled(prover: Prover, case: Case, settlement: Settlement) -> Finding:
    conflict = settlement.conflict
    if settlement.verified:
        candidate, outcome = settlement.verified
        missed = prover.misses_pickle(conflict, candidate) if settlement.built_the_model else None
        verdict = Verdict.UNVERIFIED if outcome.still_fails or missed else Verdict.VERIFIED
        reason = _joined(outcome.reason, missed, _unrun(prover.workspace, candidate, outcome))
        return Finding(conflict.write, conflict, as_repair(candidate), verdict, True, reason, training=outcome.training)
    finding = _advised(prover.resolver, case, conflict)
    if not settlement.rejected:
        return finding
    if all(candidate.kind is Kind.TRAINING for candidate, _ in settlement.rejected):
        return replace(finding, reason=f"no edit that was tried leaves the training as it is, so {_A_CHOICE}")
    candidate, outcome = settlement.rejected[0]
    return replace(finding, repair=as_repair(candidate), verdict=Verdict.REJECTED, reason=outcome.reason)


def _unsettled(prover: Prover, case: Case, neighbours: Sequence[Conflict]) -> Finding:
    conflict, (doubt, hint) = case.traced or case.conflict, case.doubt or _NOT_RUN

    def unverified(shown: Candidate | None, accepted: bool, reason: str | None) -> Finding:
        repair = as_repair(shown) if shown else None
        return Finding(conflict.write, conflict, repair, Verdict.UNVERIFIED, accepted, reason, hint)

    if case.is_refuted:
        return unverified(case.proved, False, f"{doubt}, {_WORKS}")
    if case.proved:
        missed = prover.misses_pickle(conflict, case.proved)
        return unverified(case.proved, True, _joined(f"{doubt}, but {_KEEPS_VALUES}", missed))
    possible = list(candidates(prover.resolver, conflict, neighbours))
    site = prover.resolver.site(conflict.write, conflict)
    if possible and site and is_initialisation(site) and prover.is_always_a_leaf(conflict):
        return unverified(possible[0], True, f"{doubt}, but {_INITIALISES}")
    if case.objection or any(candidate.needs_run for candidate in possible):
        hint = hint or _run_command(prover, conflict)
    if possible and possible[0].needs_run and conflict.harm is Harm.LEAF:
        return unverified(possible[0], False, f"{doubt}, and this edit is written only when a run has verified it")
    finding = _advised(prover.resolver, case, conflict)
    return replace(finding, reason=_joined(finding.reason, doubt) if case.doubt else finding.reason, hint=hint)


def _advised(resolver: Resolver, case: Case, conflict: Conflict) -> Finding:
    shown = None
    if case.objection:
        shown = as_repair(case.objection.candidate)
        reason = f"no edit is provably right. The one shown is the plainest, but {case.objection.reason}"
    elif any(candidate.needs_run for candidate in candidates(resolver, conflict)):
        reason = "only a run can show whether an edit leaves the training as it is"
    elif conflict.write.form in (Form.STEP, Form.BROADCAST):
        reason = _A_CHOICE
    else:
        reason = "no edit within the given paths separates the write from the save"
    return Finding(conflict.write, conflict, shown, Verdict.ADVICE, reason=reason, advice=advice(resolver, conflict))


def _unrun(workspace: Workspace, candidate: Candidate, outcome: Outcome) -> str | None:
    for edit in candidate.edits:
        source = workspace.source(edit.path)
        if (edit.path, line := source.line_at(edit.start)) in outcome.unrun:
            return f"the edit at {source.describe_line(line)} never ran, and rests on the analysis alone"
    return None


def _run_command(prover: Prover, conflict: Conflict) -> str:
    site = prover.resolver.site(conflict.write, conflict)
    start = site and site.frames[0]
    is_script = start and isinstance(start.scope.node, ast.Module) and start.source.path.suffix == ".py"
    script = os.path.relpath(start.source.path) if start and is_script else None
    command = shlex.join(["python", script]) if script else "YOUR TRAINING COMMAND"
    return shlex.join(["inplacefix", "apply", os.path.relpath(prover.workspace.root), "--run", command])


def _joined(*reasons: str | None) -> str | None:
    return "; ".join(reason.rstrip(".") for reason in reasons if reason) or None
