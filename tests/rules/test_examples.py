"""The example in each rule's page fails as shown, and the tool makes the edit that is shown."""

import pytest
from tools.generate_rule_docs import PAGE, render

from inplacefix_rules.catalog import RULES
from tests.repair.repairing import repair_by_running, repair_statically
from tests.repair.running import run


def side(rule, sign):
    return "".join(f"{line[1:]}\n" for line in rule.diff.splitlines() if line[:1] in ("", " ", sign))


@pytest.mark.parametrize("code", sorted(RULES.keys() - {"IPF008"}))
def test_the_tool_makes_the_edit_of_the_example(project, code):
    folder = project({"main.py": side(RULES[code], "-")})
    assert run(folder).fails_in_place == (code != "IPF009")
    needs_run = code in ("IPF006", "IPF009")
    report = repair_by_running(folder) if needs_run else repair_statically(folder)
    assert {finding.code for finding in report.findings} == {code}
    assert (folder / "main.py").read_text() == side(RULES[code], "+")
    assert run(folder).status == 0


def test_the_broadcast_example_is_only_noted_where_torch_runs_it(project):
    folder = project({"main.py": side(RULES["IPF008"], "-")})
    report, fails = repair_statically(folder), run(folder).fails_in_place
    assert (bool(report.findings), any("IPF008" in note for note in report.notes)) == (fails, not fails)


def test_the_broadcast_example_gets_advice_and_its_way_out_is_clean(project, tmp_path, monkeypatch):
    older = tmp_path / "site/torch/nn/parallel/distributed.py"
    older.parent.mkdir(parents=True)
    older.write_text("def _sync_buffers(self):\n    self._sync_module_buffers(0)\n")
    monkeypatch.setattr("inplacefix.pipeline.check.site_folders", lambda python, root: [tmp_path / "site"])
    broken, mended = (side(RULES["IPF008"], sign) for sign in "-+")
    [finding] = repair_statically(project({"main.py": broken})).findings
    assert (finding.code, finding.repair) == ("IPF008", None)
    assert any("broadcast_buffers=False" in choice for choice in finding.advice)
    folder = project({"main.py": broken})
    repair_statically(folder, choose=["local-buffers"])
    assert (folder / "main.py").read_text() == mended
    assert (repair_statically(folder).findings, run(folder).status) == ((), 0)


def test_the_reference_is_up_to_date():
    assert PAGE.read_text() == render()
