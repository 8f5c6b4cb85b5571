"""The settings, recipes, suppression comments and write journal of the release open with their effect."""

import json
import shutil
import sys

import pytest

from tests.released.release import BROKEN, RELEASE, REPAIRED, STORED_ROOT, files, found


@pytest.fixture(scope="module")
def configured(tmp_path_factory, run):
    """The project with the manual's settings, and the report of `apply .` on it."""
    root = shutil.copytree(RELEASE / "configured", tmp_path_factory.mktemp("configured") / "project")
    (root / ".venv").symlink_to(sys.prefix)
    return root, run("apply . --format json", root)


def test_the_manuals_settings_and_recipes(configured):
    _, result = configured
    assert found(result) == ["models/unet.py:13 IPF001", "train.py:18 IPF006"]
    model = result.json["findings"][0]
    assert (model["verdict"], model["applied"]) == ("verified", True)
    assert "UNet(3, residual=True)" in model["training"]["subject"] and "2x3x64x64" in model["training"]["subject"]
    assert "train.py --epochs 1" in result.stderr


def test_the_run_recipe_repairs_the_manuals_early_step(configured):
    root, result = configured
    assert (result.returncode, result.json["findings"][1]["verdict"]) == (0, "verified")
    assert "critic(fake.detach()).mean().backward()" in (root / "train.py").read_text()


def test_the_python_setting_is_not_passed_over_where_it_is_missing(stored, run):
    result = run("apply .", stored("configured"))
    assert result.returncode == 2 and ".venv" in result.stderr


@pytest.mark.parametrize(
    ("table", "options", "codes"),
    [
        ("", "", "124"),
        ('select = ["IPF002", "IPF004"]', "", "24"),
        ('select = ["IPF"]\nignore = ["IPF002"]', "", "14"),
        ('exclude = ["*.ipynb"]', "", "12"),
        ('select = ["IPF004"]\nignore = ["IPF002"]', "--select IPF002", "2"),
        ('ignore = ["IPF002"]', "--ignore IPF001", "4"),
        ('device = "cuda"\nsteps = 3\ntimeout = 2.5', "", "124"),
    ],
)
def test_a_table_above_the_folder_chooses_the_findings(stored, run, table, options, codes):
    root = stored("reported")
    (root.parent / "pyproject.toml").write_text(f"[tool.inplacefix]\n{table}\n")
    result = run(f"check --format json {options}", root)
    assert [each["code"] for each in result.json["findings"]] == [f"IPF00{digit}" for digit in codes]


def test_an_unknown_key_is_an_error_that_names_the_nearest(project, run):
    result = run("check", project({"pyproject.toml": "[tool.inplacefix]\nexlude = []\n", "net.py": BROKEN}))
    assert result.returncode == 2
    assert "pyproject.toml: [tool.inplacefix]: unknown key 'exlude'; did you mean 'exclude'?" in result.stderr


def test_suppressed_writes_are_neither_reported_nor_edited(stored, run):
    root = stored("suppressed")
    result = run("apply . --no-verify --format json", root)
    assert found(result) == ["one_code.py:7 IPF003", "statements.py:43 IPF004"]
    assert result.json["written"] == ["one_code.py", "statements.py"]
    for path in (RELEASE / "suppressed").iterdir():
        lost = set(path.read_text().splitlines()) - set((root / path.name).read_text().splitlines())
        assert lost == ({"z.mul_(2)"} if path.name == "one_code.py" else set())


def test_it_is_the_comments_that_suppress_them(stored, run):
    root = stored("suppressed")
    for path in root.iterdir():
        path.write_text(path.read_text().replace("inplacefix: ", ""))
    assert len(found(run("check --format json", root))) == 10


def test_the_next_apply_undoes_a_killed_write_and_keeps_later_edits(stored, run, tmp_path):
    root = stored("interrupted/project")
    [saved] = (RELEASE / "interrupted/journal").iterdir()
    journal = tmp_path / "home/.local/state/inplacefix/journal" / saved.name
    journal.parent.mkdir(parents=True)
    journal.write_text(saved.read_text().replace(STORED_ROOT, json.dumps(str(root))[1:-1]))
    (root / "b.py").write_text(edited := REPAIRED + "print(y)\n")
    home = {"HOME": str(tmp_path / "home"), "XDG_STATE_HOME": ""}
    assert run("apply . --no-verify --ignore IPF001", root, env=home).returncode == 0
    assert files(root) == {"a.py": BROKEN.encode(), "b.py": edited.encode(), "c.py": BROKEN.encode()}
    assert not journal.exists()
