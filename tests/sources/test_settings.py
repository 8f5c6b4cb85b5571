from pathlib import Path

import pytest

from inplacefix.errors import UsageError
from inplacefix.sources.settings import CODES, RunRecipe, Settings, expand_codes


def test_every_key_is_read(project):
    text = """
        [tool.inplacefix]
        select = ["IPF001", "ipf002"]
        ignore = "IPF002"
        exclude = ["vendor/"]
        assumed = true
        python = ".venv/bin/python"
        device = "cpu"
        steps = 5
        timeout = 1.5
        recipes = [{path = "nets", model = "nets:Net()", input = "2x3"}, {run = "python train.py"}]
    """
    root = project({"pyproject.toml": text, "nets/pyproject.toml": "[tool.ruff]"})
    assert Settings.find(root / "nets") == Settings(
        select=("IPF001", "IPF002"),
        ignore=("IPF002",),
        exclude=("vendor/",),
        assumed=True,
        python=root / ".venv/bin/python",
        device="cpu",
        steps=5,
        timeout=1.5,
        recipes=(RunRecipe("nets:Net()", ("2x3",), path=root / "nets"), RunRecipe(run="python train.py")),
        file=root / "pyproject.toml",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exlude = []", "unknown key 'exlude'; did you mean 'exclude'?"),
        ("extend-exclude = []", "did you mean 'exclude'?"),
        ("Select = []", "did you mean 'select'?"),
        ("zzz = 1", "choose from select, ignore"),
        ("recipes = [{modle = 'a'}]", "recipes: unknown key 'modle'; did you mean 'model'?"),
        ("recipes = [{model = 'a', run = 'b'}]", "either `run`, or `model` and `input`"),
        ("select = ['E501']", "select: unknown rule code 'E501'"),
        ("exclude = [1]", "exclude: expected a string, not 1"),
        ("steps = true", "steps: expected a whole number above 0"),
        ("timeout = inf", "timeout: expected a number of seconds"),
        ("device = 'gpu'", "device: expected 'auto' or 'cpu' or 'cuda', not 'gpu'"),
        ("select = [", "not valid TOML"),
        ("[tool.inplace-fix]", "did you mean [tool.inplacefix]?"),
    ],
)
def test_a_mistake_names_the_file_and_the_cure(project, text, message):
    root = project({"pyproject.toml": f"[tool.inplacefix]\n{text}\n"})
    with pytest.raises(UsageError) as error:
        Settings.find(root)
    assert message in str(error.value)
    assert str(root / "pyproject.toml") in str(error.value)


def test_settings_saved_on_windows_are_read(project):
    root = project({"pyproject.toml": b"\xef\xbb\xbf[tool.inplacefix]\r\npython = 'python3' # \xb2\xd0\r\n"})
    assert Settings.find(root).python == Path("python3")


def test_another_tools_broken_settings_do_not_stop_the_run(project):
    assert Settings.find(project({"pyproject.toml": "[tool.black"})) == Settings()


def test_an_environment_is_sought_beside_the_settings_and_a_program_on_the_path(project):
    root = project({"pyproject.toml": "[tool.inplacefix]\npython = '.venv'", ".venv/pyvenv.cfg": "", "python/a.py": ""})
    assert Settings.find(root).python == root / ".venv"
    project({"pyproject.toml": "[tool.inplacefix]\npython = 'python'"})
    assert Settings.find(root).python == Path("python")


def test_the_search_ends_at_the_repository(project):
    root = project({"pyproject.toml": "[tool.inplacefix]\nsteps = 3", "clone/.git/HEAD": ""})
    assert Settings.find(root / "clone") == Settings()


def test_codes_may_be_lists_and_prefixes():
    assert expand_codes(["ipf003, IPF001", "IPF001"]) == ("IPF003", "IPF001")
    assert expand_codes(["IPF"]) == expand_codes(["ALL"]) == CODES
