"""Every case of the corpus: the tracer names its culprits, and its known repair is verified."""

import tomllib

import pytest

from inplacefix.findings import Form, TextEdit, Verdict
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.trial import RunOptions
from tests.conftest import CORPUS
from tests.runner.forked import IS_OLD, PYTHON, ForkedTrial

CASES = sorted(path.parent for path in CORPUS.glob("*/*/case.toml"))


def needs_own_process(case):
    return any(word in path.read_text() for path in case.glob("project/*.py") for word in ("torch.compile", "gloo"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_case(case, corpus_case):
    label = tomllib.loads((case / "case.toml").read_text())
    if case.parent.name == "older-torch" and not IS_OLD:
        pytest.skip("fails only on older torch")
    folder = corpus_case(f"{case.parent.name}/{case.name}")
    trial = ForkedTrial(folder)
    if needs_own_process(case):
        trial = CommandTrial(trial.workspace, [PYTHON, "main.py"], RunOptions(), cwd=folder)

    baseline = trial.baseline()

    if IS_OLD and baseline.problem and "has no attribute" in baseline.problem:
        pytest.skip("uses a newer torch")
    named = {f"{each.write.at.path.relative_to(folder)}:{each.write.at.line}" for each in baseline.conflicts}
    assert baseline.problem is None
    assert set(label["culprit"]) <= named <= {*label["culprit"], *label.get("repair_at", ())}
    assert baseline.failed == (label["expect"] != "keep")
    assert all(each.write.at.column >= 0 for each in baseline.conflicts)
    if case.parent.name == "older-torch":
        assert {each.write.form for each in baseline.conflicts} == {Form.BROADCAST}
    if label["expect"] == "fix":
        repaired = {folder / path.relative_to(case / "fixed"): path.read_text() for path in case.glob("fixed/**/*.py")}
        edits = [TextEdit(path, 0, len(trial.workspace.source(path).text), text) for path, text in repaired.items()]
        outcome = trial.attempt(trial.workspace.with_edits(edits))
        assert outcome.verdict is Verdict.VERIFIED, outcome.reason
