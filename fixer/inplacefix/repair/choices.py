"""Decisions that are the user's: offers each as an edit, runs it, and takes the ones that the user names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from inplacefix.findings import Choice, Conflict, Finding, Harm, Repair, TextEdit, Verdict
from inplacefix.repair.cases import Case
from inplacefix.repair.merging import Patch, as_repair, merged
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Resolver
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.trial import Outcome, Trial
from inplacefix_rules.catalog import RULES
from inplacefix_rules.site import Kind

_CLASH = Outcome(Verdict.REJECTED, "it does not fit together with another repair")
# `functional_call` leaves its copies in a module that has two names.
_NOT_A_COPY = Outcome(Verdict.REJECTED, "with it, the gradients are not those at the weights that the forward used")
_NOT_AS_RUN = "it was run together with other edits than those that are written"


def proposed(workspace: Workspace, resolver: Resolver, conflict: Conflict) -> list[Choice]:
    """The usual one first. Those of one name are guesses at one edit, the likeliest first."""
    site = resolver.site(conflict.write, conflict)
    found = []
    for each in RULES[conflict.code].choices(site) if site else ():
        edits = merged(TextEdit(edit.path, edit.start, edit.end, edit.text) for edit in each.edits)
        if all(edit.path in resolver.editable for edit in edits) and Patch.of(workspace, edits):
            found.append(Choice(each.name, each.effect, Repair(each.title, tuple(edits))))
    return found


def refused_copy(prover: Prover, case: Case) -> Iterator[Choice]:
    """Other code may see the write today. Only its author knows whether it is meant to."""
    refused, repair = case.objection and case.objection.candidate, case.verified or case.proved
    is_needed = case.conflict.harm is Harm.SAVED and not (repair and repair.kind is Kind.OUT_OF_PLACE)
    if is_needed and refused and refused.kind < Kind.COPY_AT_SAVE and not prover.misses_pickle(case.conflict, refused):
        effect = (
            "Other holders of the tensor keep its old values, so results and gradients change wherever they read it."
        )
        yield Choice("private-write", effect, as_repair(refused))


def distinct(choices: Iterable[Choice]) -> tuple[Choice, ...]:
    """One of each name: the first that no run has rejected."""
    by_name: dict[str, Choice] = {}
    for choice in choices:
        if choice.name not in by_name or by_name[choice.name].verdict is Verdict.REJECTED:
            by_name[choice.name] = choice
    return tuple(by_name.values())


def named(finding: Finding, names: Sequence[str]) -> Choice | None:
    """The first of the names that the finding offers."""
    return next((choice for name in names for choice in finding.choices if choice.name == name), None)


def tried(
    workspace: Workspace,
    findings: Sequence[Finding],
    trial: Trial,
    met: Sequence[int],
    plans: Iterable[Sequence[str]],
) -> list[Finding]:
    """Run what `--choose` would write for each plan's names. `met` indexes the findings that the trial meets."""
    result = list(findings)
    for names in plans:
        while True:  # again, while a rejected guess has another behind it
            offers = (replace(finding, choices=distinct(finding.choices)) for finding in result)
            picks = {index: pick for index, offer in enumerate(offers) if (pick := named(offer, names))}
            untried = {index: pick for index, pick in picks.items() if index in met and pick.verdict is None}
            if not untried:
                break
            taken, edits = _fitting(
                workspace, result, {i: p for i, p in picks.items() if p.verdict is not Verdict.REJECTED}
            )
            patch = Patch.of(workspace, edits) if untried.keys() & taken.keys() else None
            left = len(trial.baseline().conflicts) - sum(i in taken or result[i].accepted for i in met)
            delays = all(pick.name == "step-later" for pick in taken.values())
            outcome = trial.attempt_choice(patch.workspace, max(left, 0), delays) if patch else _CLASH
            copies = {edit for pick in taken.values() if pick.name == "old-weights" for edit in pick.repair.edits}
            if outcome.differs and edits == copies and trial.builds_the_model:  # a command may not repeat itself
                outcome = _NOT_A_COPY
            for index, pick in untried.items():
                now = _judged(workspace, pick, outcome if index in taken else _CLASH, edits)
                choices = tuple(now if each is pick else each for each in result[index].choices)
                result[index] = replace(result[index], choices=choices)
    return result


def _judged(workspace: Workspace, choice: Choice, outcome: Outcome, edits: frozenset[TextEdit]) -> Choice:
    lines = {(edit.path, workspace.source(edit.path).line_at(edit.start)) for edit in choice.repair.edits}
    if outcome.verdict is Verdict.VERIFIED and lines & outcome.unrun:
        outcome = Outcome(Verdict.UNVERIFIED, "the run does not reach all of the edit")
    return replace(choice, verdict=outcome.verdict, reason=outcome.reason, training=outcome.training, run_with=edits)


def chosen(
    workspace: Workspace, findings: Sequence[Finding], picks: Mapping[int, Choice], require_verified: bool
) -> list[Finding]:
    """Each pick, by its finding's index, takes the place of that finding's repair."""
    refused = (Verdict.REJECTED, Verdict.UNVERIFIED) if require_verified else (Verdict.REJECTED,)
    taken, edits = _fitting(workspace, findings, {i: pick for i, pick in picks.items() if pick.verdict not in refused})
    result = list(findings)
    for index, pick in picks.items():
        verdict, reason, training = pick.verdict or Verdict.UNVERIFIED, pick.reason, pick.training
        if index not in taken and verdict not in refused:
            verdict, reason, training = _CLASH.verdict, _CLASH.reason, None
        elif index in taken and verdict is Verdict.VERIFIED and pick.run_with != edits:
            verdict, reason, training = Verdict.UNVERIFIED, _NOT_AS_RUN, None
        accepted = index in taken and verdict not in refused
        result[index] = replace(
            findings[index],
            repair=pick.repair,
            chosen=pick,
            verdict=verdict,
            accepted=accepted,
            reason=reason,
            training=training,
            hint=None if verdict is Verdict.VERIFIED else findings[index].hint,
        )
    return result


def _fitting(
    workspace: Workspace, findings: Sequence[Finding], picks: Mapping[int, Choice]
) -> tuple[dict[int, Choice], frozenset[TextEdit]]:
    """The picks that can be written beside the other findings' repairs, and all the edits."""
    repairs = (each.repair for index, each in enumerate(findings) if each.accepted and index not in picks)
    edits = frozenset(edit for repair in repairs if repair for edit in repair.edits)
    taken = {}
    for index, pick in picks.items():
        if Patch.of(workspace, together := edits.union(pick.repair.edits)):
            taken[index], edits = pick, together
    return taken, edits
