"""Notebooks in a real ipykernel."""

import json
import os
import sys
import venv

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from inplacefix.findings import Verdict
from inplacefix.report.styles import plain
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.trial import RunOptions
from tests.runner.forked import edited
from tests.sources.notebooks import notebook

IMPORTS = "%env SOME=thing\nimport torch\nfrom torch import nn\ntorch.manual_seed(0)"
NET = """\

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), getattr(nn, "Tanh")()

    def forward(self, x):
        h = self.act(self.fc(x))
        h += x
        return h"""
BUILD = "model = Net()\noptimizer = torch.optim.SGD(model.parameters(), 0.1)"
STEP = "model(torch.ones(2, 4)).square().mean().backward()"
MAGICS = """\
%%capture
!echo a shell
gate = torch.ones(2, requires_grad=True).exp()
%time gate.mul_(2)
gate.sum().backward()"""
LOOP = """\
%%time

for step in range(1000):
    optimizer.zero_grad()
    scale = model.fc.weight.sigmoid()
    scale *= 2
    (model(torch.ones(2, 4)) @ scale).square().mean().backward()
    optimizer.step()"""
CELLS = ("# Title", IMPORTS, NET, BUILD, MAGICS, LOOP, "raise SystemError('past the limit on steps')")


def places(result):
    return [(each["path"], each["cell"], each["line"], each["column"]) for each in result.json["findings"]]


def test_trace_names_cell_and_line_also_inside_magics(cli, project):
    root = project({"sub dir/exp.ipynb": notebook(*CELLS)})
    done = cli("trace", "--format", "json", "sub dir/exp.ipynb", cwd=root)
    assert places(done) == [("sub dir/exp.ipynb", *place) for place in ((3, 9, 9), (5, 4, 7), (6, 6, 5))]
    assert (done.returncode, "env: SOME=thing" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert (root / "sub dir/exp.ipynb").read_bytes() == notebook(*CELLS)


def test_apply_verifies_the_edited_cells_under_jupyters_own_runner(cli, project):
    cells = [each for each in CELLS if each is not MAGICS]
    root = project({"exp.ipynb": notebook(*cells).replace(b'"metadata": {},', b'"metadata": {}, "id": "a",')})
    command = f"{os.path.dirname(sys.executable)}/jupyter-execute --inplace exp.ipynb"
    before = (root / "exp.ipynb").read_bytes()
    done = cli("apply", ".", "--run", command, "--steps", "3", "--format", "json", cwd=root)
    assert [(each["verdict"], each["training"]["falls"]) for each in done.json["findings"]] == [("verified", True)] * 2
    assert (root / "exp.ipynb").read_bytes() == before.replace(b"h += x", b"h = h + x").replace(b"*= 2", b"= scale * 2")


def test_a_skipped_cell_is_not_taken_for_its_twin_and_odd_metadata_is_no_obstacle(cli, project):
    saving = "import torch\nh = torch.ones(2, requires_grad=True).tanh()"
    stored = json.loads(notebook(saving, "h += 1", "h += 1", "h.sum().backward()"))
    stored["cells"][1]["metadata"]["tags"] = ["skip-execution", "old, slow"]
    stored["metadata"]["kernelspec"] = {"name": None}
    done = cli("trace", "--format", "json", "exp.ipynb", cwd=project({"exp.ipynb": json.dumps(stored)}))
    assert places(done) == [("exp.ipynb", 3, 1, 1)]


@pytest.mark.parametrize("isolation", ["overlay", "guards"])
def test_no_repair_is_verified_in_a_file_that_a_cell_writes_anew(cli, project, isolation):
    ops = "def gate(x):\n    p = x.sigmoid()\n    p *= 2\n    return p\n"
    using = "import torch, ops\nops.gate(torch.ones(2, requires_grad=True)).sum().backward()"
    root = project({"ops.py": ops, "exp.ipynb": notebook(f"%%writefile ops.py\n{ops}", using)})
    trial = CommandTrial(workspace := Workspace.discover([root]), str(root / "exp.ipynb"), RunOptions(), cwd=root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INPLACEFIX_ISOLATION", isolation)
        assert trial.attempt(edited(workspace, ("p *= 2", "p = p * 2"), name="ops.py")).verdict is Verdict.REJECTED


def test_a_cell_that_fails_for_another_reason_is_named(cli, project):
    done = cli("trace", "exp.ipynb", cwd=project({"exp.ipynb": notebook("# Title", "x = 1", "{}['key']")}))
    assert (done.returncode, "KeyError: 'key' (in cell 3 of exp.ipynb)" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "it cannot be read"), (b"{", "it is not a valid notebook"), (notebook("# Text"), "it has no Python code")],
)
def test_what_cannot_be_run_is_refused(cli, project, content, cause):
    done = cli("trace", "exp.ipynb", cwd=project({"exp.ipynb": content} if content else {}))
    assert (done.returncode, done.stderr.startswith(f"error: cannot run exp.ipynb: {cause}")) == (2, True)


def test_a_missing_jupyter_is_said_plainly(cli, project, tmp_path):
    root = project(
        {"exp.ipynb": notebook("x = 1"), "hide/sitecustomize.py": "import sys; sys.modules['nbclient'] = None"}
    )
    hidden = {"PYTHONPATH": os.pathsep.join((str(root / "hide"), os.environ.get("PYTHONPATH", "")))}
    assert "Jupyter is not installed beside inplacefix" in cli("trace", "exp.ipynb", cwd=root, env=hidden).stderr
    venv.create(bare := tmp_path / "bare")
    assert "has no ipykernel; install it there" in cli("trace", "--python", bare, "exp.ipynb", cwd=root).stderr


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """What each cell of one running notebook shows, by a name for the cell."""
    cells = {
        "imports": IMPORTS,
        "old": NET.replace("h += x", "h *= x"),
        "net": NET,
        "build": BUILD,
        "load": "%load_ext inplacefix",
        "error": STEP,
        "other": "1 / 0",
        "traced": f"%%inplacefix\n{STEP}\nkept = 7\nkept * 6",
        "nested": "%%inplacefix\n%%time\ny = torch.ones(2, requires_grad=True).exp()\ny += 1\ny.sum().backward()",
        "hidden": "y = torch.ones(2, requires_grad=True).exp()\nexec('y += 1')\ny.sum().backward()",
        "raises": "%%inplacefix\nprint(kept)\n{}['key']",
        "unload": "%unload_ext inplacefix",
        "after": STEP,
        "live": f"import inplacefix\ninplacefix.out_of_place(model)\n{STEP}\nprint('trains')",
    }
    folder = tmp_path_factory.mktemp("session")
    (folder / "saved.ipynb").write_bytes(notebook(*cells.values()))
    document = new_notebook(cells=list(map(new_code_cell, cells.values())))
    NotebookClient(document, kernel_name="python3", allow_errors=True, startup_timeout=300).execute(cwd=folder)
    shown = (
        [each.get("text") or each.get("ename") or json.dumps(each["data"]) for each in cell.outputs]
        for cell in document.cells
    )
    return {name: plain("".join(parts)) for name, parts in zip(cells, shown, strict=True)}


def test_the_extension_explains_the_next_error_with_the_line_and_the_patch(session):
    assert "RuntimeError" in session["error"]
    assert "In[3]:9:9: IPF001 `h += x` overwrites the result of tanh in In[3], line 8" in session["error"]
    assert "9 + h = h + x" in session["error"]
    assert "put `%%inplacefix` on the first line" in session["hidden"]
    assert (session["other"], session["after"]) == ("ZeroDivisionError", "RuntimeError")


def test_the_cell_magic_traces_one_cell_in_the_users_namespace(session):
    assert "In[3]:9:9: IPF001" in session["traced"]
    assert "9 + h = h + x" in session["traced"]
    assert '"42"' in session["traced"]
    assert "In[9]:4:1: IPF001 `y += 1`" in session["nested"]
    assert session["raises"] == "7\nKeyError"


def test_out_of_place_reads_a_class_that_a_cell_has_defined(session):
    assert session["live"] == "trains\n"
