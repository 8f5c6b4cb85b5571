"""Each rule keeps its code and name, and its example in the release's manual gets the edit shown there."""

import re

import pytest

from tests.released.release import PYTHON, RELEASE

_SECTION = re.compile(r"^## (IPF\d+): (\S+)$.*?```diff\n(.*?)```", re.MULTILINE | re.DOTALL)
RULES = {code: (name, diff) for code, name, diff in _SECTION.findall((RELEASE / "rules.md").read_text())}


def side(code, without):
    return "".join(f"{line[1:]}\n" for line in RULES[code][1].splitlines() if not line.startswith(without))


def test_the_rules_are_listed_and_explained(run, tmp_path):
    listed = run("rule", tmp_path)
    assert (listed.returncode, len(RULES)) == (0, 9)
    for code, (name, _) in RULES.items():
        assert re.search(f"{code}.*{name}", listed.stdout)
    explained = run("rule IPF004", tmp_path)
    assert explained.returncode == 0
    assert "item-assignment" in explained.stdout and "IPF001" not in explained.stdout


@pytest.mark.parametrize("code", ["IPF001", "IPF002", "IPF003", "IPF004", "IPF005", "IPF007"])
def test_an_example_is_repaired_from_its_source(project, run, code):
    root = project({"main.py": side(code, "+")})
    result = run("apply . --no-verify --format json", root)
    assert (result.returncode, [each["code"] for each in result.json["findings"]]) == (0, [code])
    assert (root / "main.py").read_text() == side(code, "-")


@pytest.mark.parametrize("code", ["IPF006", "IPF008"])
def test_a_choice_about_the_training_is_reported_and_not_made_without_a_run(project, run, code):
    root = project({"main.py": side(code, "+")})
    result = run("apply . --no-verify --format json", root)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["code"], finding["applied"]) == (1, code, False)
    assert (root / "main.py").read_text() == side(code, "+")


def test_a_silent_write_is_repaired_with_the_users_command(project, run):
    root = project({"train.py": side("IPF009", "+"), "small.yaml": ""})
    result = run(f'apply . --run "{PYTHON} train.py --config small.yaml" --format json', root)
    [finding] = result.json["findings"]
    assert (finding["code"], finding["conflict"]["harm"], finding["verdict"]) == ("IPF009", "silent", "verified")
    assert (result.returncode, (root / "train.py").read_text()) == (0, side("IPF009", "-"))
