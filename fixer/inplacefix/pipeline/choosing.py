"""The choices of `apply`: propose them, run them where a trial meets the fault, and take those of `--choose`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from inplacefix.errors import UsageError
from inplacefix.findings import Choice, Finding, Verdict
from inplacefix.pipeline.options import Options
from inplacefix.repair import choices
from inplacefix.repair.cases import Cases
from inplacefix.repair.proving import Prover
from inplacefix.verify.trial import Trial
from inplacefix_rules.choices import NAMES


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in NAMES:
            raise UsageError(f"--choose {name}: expected one of {', '.join(NAMES)}")


def with_choices(
    prover: Prover, cases: Cases, findings: Sequence[Finding], trials: Sequence[Trial], options: Options
) -> tuple[list[Finding], list[str]]:
    """The findings, and notes on the run as a whole."""
    workspace, key = prover.workspace, prover.resolver.key

    def offered(finding: Finding) -> Finding:
        if finding.conflict is None:
            return finding
        found = choices.proposed(workspace, prover.resolver, finding.conflict)
        case = cases.get(key(finding.write))
        return replace(finding, choices=tuple(choices.refused_copy(prover, case) if case and not found else found))

    result = list(map(offered, findings))
    for trial in trials if any(finding.choices for finding in result) else ():
        places = {key(conflict.write)[0] for conflict in trial.baseline().conflicts}
        met = [index for index, finding in enumerate(result) if key(finding.write)[0] in places]
        # A run of the user's command is dear, so it is not spent on alternatives to a repair that changes nothing.
        worth = (result[i] for i in met if trial.builds_the_model or not result[i].accepted)
        names = dict.fromkeys(choice.name for finding in worth for choice in finding.choices)
        plans = [options.choose] if options.choose else [[name] for name in names]
        result = choices.tried(workspace, result, trial, met, plans) if trial.baseline().failed else result
    result = [replace(each, choices=tuple(map(_marked, choices.distinct(each.choices)))) for each in result]
    picks = {index: pick for index, each in enumerate(result) if (pick := choices.named(each, options.choose))}
    unused = [name for name in options.choose if not any(choices.named(each, [name]) for each in result)]
    result = choices.chosen(workspace, result, picks, options.require_verified)
    return list(map(_standing, result)), [f"No finding has the choice `{name}`." for name in unused]


def _marked(choice: Choice) -> Choice:
    return choice if choice.verdict else replace(choice, verdict=Verdict.UNVERIFIED, reason="it was not run")


def _standing(finding: Finding) -> Finding:
    """What a run has rejected is neither offered nor advised."""
    if not finding.choices:
        return finding
    standing = tuple(choice for choice in finding.choices if choice.verdict is not Verdict.REJECTED)
    advice = tuple(map(str, standing)) if finding.advice else ()
    return replace(finding, choices=standing, advice=advice)
