import pytest

from inplacefix.analysis import finder
from inplacefix.findings import Evidence
from inplacefix.sources.workspace import Workspace
from tests.analysis.test_finder import GATE, net

FILES = {"net.py": net("from gates import gate"), "gates.py": GATE, "other.py": "x = 1\n"}


@pytest.fixture
def check(project, tmp_path, monkeypatch):
    """Writes the files and gives the conflicts, with the number of files that had to be followed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(files, **options):
        totals = [0]
        workspace = Workspace.discover([project(files)])
        analysis = finder.analyse(workspace, progress=lambda done, total: totals.append(total), **options)
        return analysis.conflicts, totals[-1]

    return run


def test_a_second_run_follows_nothing_and_gives_the_same(check):
    conflicts, followed = check(FILES)
    assert (len(conflicts), followed) == (1, 3)
    again, followed = check({})
    assert (again, followed) == (conflicts, 0)
    assert again[0].subjects[0].arguments == conflicts[0].subjects[0].arguments


def test_a_change_renews_the_files_that_depend_on_it_and_no_others(check):
    check(FILES)
    assert check({"gates.py": GATE.replace("sigmoid", "sin")}) == ((), 2)
    assert check({"other.py": "x = 2\n"}) == ((), 1)


def test_a_new_file_can_change_what_an_import_means(check):
    assert check({"net.py": FILES["net.py"]})[0] == ()
    assert check({"gates.py": GATE})[0]


def test_other_settings_have_results_of_their_own(check):
    check(FILES)
    assert check({}, evidence=Evidence.SUSPECTED)[1] == 3


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"\xff\0", lambda data: data.replace(b"sigmoid", b"sigmoie")]
)
def test_a_damaged_cache_is_ignored(check, tmp_path, damage):
    first = check(FILES)
    [file] = (tmp_path / "cache" / "inplacefix").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert check({}) == first


def test_a_cache_folder_that_cannot_be_made_is_no_error(check, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert check(FILES) == check({})


LAYERS = """
import torch
from gates import Gate
class Plain(torch.nn.Module):
    def forward(self, x):
        return Gate()(x)
class Late(Gate):
    pass
TABLE = {"gate": Gate}
def table():
    return {"gate": Gate}
MADE = table()
"""
GATE_CLASS = "import torch\nclass Gate(torch.nn.Module):\n    def forward(self, x):\n        return x.sigmoid()\n"


@pytest.mark.parametrize(("name", "layer"), [("Late", "Late"), ("TABLE", "TABLE['gate']"), ("MADE", "MADE['gate']")])
def test_a_global_depends_on_what_an_earlier_pass_had_loaded_for_it(check, name, layer):
    first = f"from layers import Plain, {name}\nimport torch\nPlain()(torch.ones(2))\n{layer}\n"
    files = {
        "a_script.py": first,
        "gates.py": GATE_CLASS,
        "layers.py": LAYERS,
        "net.py": net(f"from layers import {name}\ndef gate(x):\n    return {layer}()(x)"),
    }
    assert len(check(files)[0]) == 1
    assert check({"gates.py": GATE_CLASS.replace("sigmoid", "sin")})[0] == ()
