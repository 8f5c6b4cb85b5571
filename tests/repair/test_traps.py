"""Programs on which the tempting edit is wrong. Each is repaired rightly, or left as it is."""

import shutil

import pytest

from inplacefix.analysis.equivalence import judge
from inplacefix.findings import Verdict
from tests.conftest import CORPUS
from tests.repair.repairing import repair_statically, sources
from tests.repair.running import assert_prints

TRAPS = CORPUS / "traps"
# Another holder has the very tensor that backward reads, so that no rung of the ladder serves both.
WITHOUT_A_REPAIR = {
    "checkpoint-closure-reads-decayed-gate",
    "custom-function-ctx-attribute-sees-rescale",
    "hooked-relu-output-feeds-distillation-loss",
    "patched-functional-softmax-keeps-maps",
}


def names(group):
    return sorted(path.name for path in (TRAPS / group).iterdir())


def copy(case, tmp_path):
    return shutil.copytree(case / "project", tmp_path.resolve() / "project")


@pytest.mark.parametrize("rewrites_all", [False, True])
@pytest.mark.parametrize("name", sorted(set(names("fix")) - WITHOUT_A_REPAIR))
def test_the_repair_prints_the_right_numbers(name, rewrites_all, tmp_path):
    folder = copy(TRAPS / "fix" / name, tmp_path)
    repair_statically(folder, all=rewrites_all)
    assert_prints(folder, (TRAPS / "fix" / name / "expected.txt").read_text())


@pytest.mark.parametrize("name", names("fix"))
def test_an_edit_is_right_where_no_caller_is_cheap_enough_to_watch(name, tmp_path, monkeypatch):
    monkeypatch.setattr(judge, "_QUICK_WORK", 0)
    if repair_statically(folder := copy(TRAPS / "fix" / name, tmp_path)).written or name not in WITHOUT_A_REPAIR:
        assert_prints(folder, (TRAPS / "fix" / name / "expected.txt").read_text())


@pytest.mark.parametrize("name", sorted(WITHOUT_A_REPAIR))
def test_an_edit_that_is_not_proved_is_shown_and_not_written(name, tmp_path):
    folder = copy(TRAPS / "fix" / name, tmp_path)
    before = sources(folder)
    findings = repair_statically(folder).findings
    assert sources(folder) == before
    assert findings
    assert all(each.verdict is Verdict.ADVICE and each.repair and each.reason for each in findings)


@pytest.mark.parametrize("name", names("keep"))
def test_working_code_gets_no_edit(name, tmp_path):
    folder = copy(TRAPS / "keep" / name, tmp_path)
    before = sources(folder)
    repair_statically(folder)
    assert sources(folder) == before
