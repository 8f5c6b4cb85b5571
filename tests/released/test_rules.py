"""Each rule keeps its code and name, and its example in the release's manual gets the edit shown there."""

import re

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


def test_the_examples_are_repaired_from_their_source_unless_that_is_a_choice_about_the_training(project, run):
    codes = [code for code in RULES if code != "IPF009"]
    root = project({f"{code}.py": side(code, "+") for code in codes})
    report = run("apply . --no-verify --format json", root).json
    noted = [{"path": "IPF008.py", "code": "IPF008"} for note in report["notes"] if note.startswith("IPF008.py:")]
    findings = report["findings"] + noted  # a note, where the installed torch does not fail
    assert [(each["path"], each["code"]) for each in findings] == [(f"{code}.py", code) for code in codes]
    for code in codes:
        assert (root / f"{code}.py").read_text() == side(code, "+" if code in ("IPF006", "IPF008") else "-")


def test_a_silent_write_is_repaired_with_the_users_command(project, run):
    root = project({"train.py": side("IPF009", "+"), "small.yaml": ""})
    result = run(f'apply . --run "{PYTHON} train.py --config small.yaml" --format json', root)
    [finding] = result.json["findings"]
    assert (finding["code"], finding["conflict"]["harm"], finding["verdict"]) == ("IPF009", "silent", "verified")
    assert (result.returncode, (root / "train.py").read_text()) == (0, side("IPF009", "-"))
