"""Every case of the corpus, through the analysis alone. The repaired programs are run, and their numbers compared."""

import tomllib

import pytest

from inplacefix.findings import Verdict
from tests.conftest import CORPUS
from tests.repair.repairing import repair_by_running, repair_statically, sources
from tests.repair.running import assert_prints

CASES = sorted(path.parent for path in CORPUS.glob("*/*/case.toml"))
# Their repairs move a statement or cut a gradient, which only a run may approve.
NEED_A_RUN = [
    "ddp-norm-statistics-averaged-before-backward",
    "ema-teacher-updated-before-backward",
    "gan-discriminator-loss-reaches-stepped-generator",
    "hand-written-sgd-on-leaves",
    "maddpg-joint-action-shared-by-all-agents",
    "projected-gradient-steps-on-leaf-input",
    "sac-critics-step-before-actor-backward",
]


def name_of(case):
    return f"{case.parent.name}/{case.name}"


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_without_running(case, corpus_case):
    label, folder = tomllib.loads((case / "case.toml").read_text()), corpus_case(name_of(case))
    before = sources(folder)

    report = repair_statically(folder)

    named = {f"{finding.write.at.path.relative_to(folder)}:{finding.write.at.line}" for finding in report.findings}
    named |= {line for line in label["culprit"] for note in report.notes if f"{line}: a second forward" in note}
    assert set(label["culprit"]) <= named <= {*label["culprit"], *label.get("repair_at", ())}
    assert report.coverage.internal_errors == ()
    after = sources(folder)
    if label["expect"] == "keep" or case.name in NEED_A_RUN or case.parent.name == "older-torch":
        assert after == before
    elif label["expect"] == "fix" or after != before:
        assert_prints(folder, (case / "expected.txt").read_text())
        assert repair_statically(folder).findings == ()
    else:
        assert all(finding.advice for finding in report.findings)


@pytest.mark.parametrize("case", [case for case in CASES if case.parent.name == "keep"], ids=name_of)
def test_rewriting_all_writes_keeps_the_numbers(case, corpus_case):
    folder = corpus_case(name_of(case))
    repair_statically(folder, all=True)
    assert_prints(folder, (case / "expected.txt").read_text())


@pytest.mark.parametrize("name", NEED_A_RUN)
def test_with_the_users_command(name, corpus_case):
    folder = corpus_case(name)
    report = repair_by_running(folder)
    assert {finding.verdict for finding in report.findings} == {Verdict.VERIFIED}
    assert_prints(folder, (CORPUS / "training" / name / "expected.txt").read_text())
