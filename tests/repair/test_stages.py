"""Each stage by itself: cases go in, and new cases come out."""

from dataclasses import replace

import pytest

from inplacefix.findings import Verdict
from inplacefix.pipeline.check import analyse
from inplacefix.pipeline.options import Options
from inplacefix.repair.cases import Settlement, cases_for
from inplacefix.repair.choose import choose, is_overruled
from inplacefix.repair.proving import Prover
from inplacefix.repair.to_findings import to_findings
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.trial import Outcome
from inplacefix_rules.site import Candidate, Kind, combined
from tests.sources.forms import BROKEN


@pytest.fixture
def prover(project):
    workspace = Workspace.discover([project({"net.py": BROKEN})])
    return Prover(workspace, analyse(workspace, Options(cache=False)))


@pytest.fixture
def cases(prover):
    return cases_for(prover.resolver, prover.analysis.conflicts)


def with_first(cases, **changes):
    key = next(iter(cases))
    return {**cases, key: replace(cases[key], **changes)}


def results(prover, cases, require_verified=False):
    return [(finding.verdict, finding.accepted) for finding in to_findings(prover, cases, (), require_verified)]


def test_choosing_leaves_its_input_as_it_was(prover, cases):
    chosen = choose(prover, cases)
    assert [case.proved.kind for case in chosen.values()] == [Kind.OUT_OF_PLACE, Kind.COPY_BEFORE]
    assert [case.proved for case in cases.values()] == [None, None]
    assert not is_overruled(chosen)


@pytest.mark.parametrize("require_verified", [False, True])
def test_a_run_speaks_only_for_the_case_that_it_settled(prover, cases, require_verified):
    first = next(iter((chosen := choose(prover, cases)).values()))
    ran = with_first(chosen, settlement=Settlement(first.conflict, (first.proved, Outcome(Verdict.VERIFIED))))
    assert not is_overruled(ran)
    expected = [(Verdict.VERIFIED, True), (Verdict.UNVERIFIED, not require_verified)]
    assert results(prover, ran, require_verified) == expected


def test_a_repair_that_a_run_rejects_is_not_written_and_the_rest_is_chosen_again(prover, cases):
    first = next(iter((chosen := choose(prover, cases)).values()))
    rejected = ((first.proved, Outcome(Verdict.REJECTED, "the loss differs")),)
    ran = with_first(chosen, settlement=Settlement(first.conflict, rejected=rejected))
    assert is_overruled(ran)
    assert results(prover, choose(prover, ran)) == [(Verdict.REJECTED, False), (Verdict.UNVERIFIED, True)]


def test_an_edit_to_the_training_is_still_one_when_a_copy_is_added_to_it():
    no_grad, copy = Candidate(Kind.TRAINING, "a", (), needs_run=True), Candidate(Kind.COPY_AT_SAVE, "b", ())
    both = combined([combined([no_grad, copy]), copy])
    assert (both.kind, both.changes_training, combined([copy]).changes_training) == (Kind.COPY_AT_SAVE, True, False)
