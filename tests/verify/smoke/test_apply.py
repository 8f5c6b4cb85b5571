"""Plain `apply` on code that is awkward to run."""

import sys
import venv

import pytest
import torch

from tests.repair.repairing import sources
from tests.runner.forked import PYTHON

JSON = ("--format", "json", "--python", PYTHON)
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def model(init="", parameters="", inputs="x", start="", top="", bottom="", layer="nn.Linear(4, 4)"):
    text = f"""\
import torch
from torch import nn
{top}

class Net(nn.Module):
    def __init__(self{parameters}):
        super().__init__()
        self.layer = {layer}
        {init}

    def forward(self, {inputs}):
        {start}
        y = self.layer(x).relu()
        y += 1
        return y

{bottom}
"""
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())


AWKWARD = {
    "required sizes": model(parameters=", in_channels, width", layer="nn.Conv2d(in_channels, width, 3)"),
    "a config object": model(parameters=", config", layer="nn.Linear(config.hidden_size, config.num_labels)"),
    "tokens, a mask and a number": model(
        "self.embed = nn.Embedding(9, 4)",
        inputs="tokens, mask, repeats",
        start="x = sum(self.embed(tokens).masked_fill(mask[..., None], 0) for _ in range(repeats))",
    ),
    "a fixed image size": model(start="x = x.view(-1, 3 * 20 * 20)", layer="nn.Linear(1200, 4)"),
    "a table that calls fill": model(
        top="class Table(dict):\n    add_layer = dict.__setitem__\nLAYERS = Table()\nLAYERS.add_layer('fc', nn.Linear)",
        layer="LAYERS['fc'](4, 4)",
    ),
    "a missing import": model(top="import a_package_of_loggers", start="a_package_of_loggers.note('forward')"),
    "code for a GPU": model("self.shift = torch.ones(4).cuda()", start="x = x.cuda() + self.shift"),
    "a checkpoint loaded by keyword": model("self.load_state_dict(state_dict=torch.load(f='absent.pt'))"),
    "a script with no guard": model(bottom="open('started', 'w')\nwhile True:\n    Net()(torch.load('data.pt'))"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_verifies_with_no_flags(project, cli, name):
    folder = project({"net.py": AWKWARD[name]})
    result = cli("apply", ".", *JSON, cwd=folder)
    assert [finding["verdict"] for finding in result.json["findings"]] == ["verified"], result.stdout
    assert sources(folder) == {
        folder.joinpath("net.py").relative_to(folder): AWKWARD[name].replace("y += 1", "y = y + 1").encode()
    }
    note = "The smoke test stood in for a_package_of_loggers: not installed."
    assert (note in result.json["notes"]) == (name == "a missing import")


def test_verifies_a_flag_that_reaches_a_sequential_through_keywords(project, cli):
    text = (
        "from torch import nn\n\nclass Mlp(nn.Sequential):\n    def __init__(self, p=0.0, inplace=True):\n"
        "        options = {'inplace': inplace}\n"
        "        super().__init__(nn.Linear(4, 4), nn.ReLU(**options), nn.Dropout(p, **options))\n"
    )
    folder = project({"net.py": text})
    assert [finding["verdict"] for finding in cli("apply", ".", *JSON, cwd=folder).json["findings"]] == ["verified"]
    assert 'nn.Dropout(p, **{**options, "inplace": False})' in (folder / "net.py").read_text()


def test_finds_a_write_that_only_a_run_can_show(project, cli):
    hidden = model(top="shift = eval('lambda y: y.add_(1)')").replace("y += 1", "shift(y)")
    folder = project({"net.py": hidden})
    assert cli("check", cwd=folder).returncode == 0
    assert [finding["verdict"] for finding in cli("apply", ".", *JSON, cwd=folder).json["findings"]] == ["verified"]


@pytest.mark.parametrize(
    ("start", "flags", "words"),
    [
        ("x = absent.warp(x)", ("--input", "2x4"), ("absent", "--python")),
        ("exec('import os; os.abort()')", (), ("signal", "--model")),
        ("exec('import time; time.sleep(600)')", ("--timeout", "3"), ("--timeout",)),
    ],
    ids=["the missing import is used", "crash", "time-out"],
)
def test_a_model_that_cannot_run_is_unverified_and_the_way_on_is_named(project, cli, start, flags, words):
    text = model(top="import absent", start=start)
    folder = project({"net.py": text})
    result = cli("apply", ".", "--require-verified", "--python", PYTHON, *flags, cwd=folder)
    assert (result.returncode, (folder / "net.py").read_text()) == (1, text)
    assert all(word in result.stdout for word in ("Unverified", *words)), result.stdout
    assert "Traceback" not in result.stdout + result.stderr


def test_the_users_model_and_inputs_can_be_given_or_saved(project, cli):
    text = model(parameters=", key", init="assert hash(key) == 4711", inputs="x, n", start="assert n == 17")
    recipe = '[[tool.inplacefix.recipes]]\nmodel = "net:Net(4711)"\ninput = ["2x4", "17"]\n'
    folder = project({"net.py": text})
    for flags in (("--model", "net:Net(4711)", "--input", "2x4", "--input", "17"), ()):
        result = cli("apply", ".", "--dry-run", "--require-verified", "--python", PYTHON, *flags, cwd=folder)
        assert "+        y = y + 1" in result.stdout, result.stderr
        project({"pyproject.toml": recipe})


@pytest.mark.parametrize("spec", ["Net", "absent:Net", "net:Absent()", "net:Net(("])
def test_a_bad_model_gets_one_message(project, cli, spec):
    folder = project({"net.py": model()})
    result = cli("apply", ".", "--model", spec, cwd=folder)
    assert (result.returncode, (folder / "net.py").read_text()) == (2, model())
    assert result.stderr.splitlines()[-1].startswith("error: --model")


def test_an_interpreter_without_torch_gets_one_message(project, cli, tmp_path):
    venv.create(tmp_path / "bare")
    folder = project({"net.py": model()})
    result = cli("apply", ".", "--python", tmp_path / "bare", cwd=folder)
    assert (result.returncode, (folder / "net.py").read_text()) == (2, model())
    assert all(word in result.stderr for word in ("torch", "--python", "--no-verify"))
    assert "Traceback" not in result.stderr


def test_finds_the_projects_own_environment(project, cli):
    folder = project({"net.py": model()})
    venv.create(folder / ".venv")
    [site] = folder.glob(".venv/lib/*/site-packages")
    (site / "outer.pth").write_text("\n".join(filter(None, sys.path)))
    result = cli("apply", ".", cwd=folder, env={"VIRTUAL_ENV": "", "CONDA_PREFIX": ""})
    assert f"with {folder}/.venv/bin/python" in result.stderr
    assert "(1 verified)" in result.stdout


@NEEDS_CUDA
def test_verifies_on_cuda_with_dropout(project, cli):
    folder = project({"net.py": model(layer="nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(0.5, inplace=True))")})
    result = cli("apply", ".", "--device", "cuda", cwd=folder)
    assert "(1 verified)" in result.stdout
    assert "on cuda" in result.stdout


@NEEDS_CUDA
def test_repairs_a_command_on_cuda(corpus_case, cli):
    folder = corpus_case("sequential-relu-then-inplace-dropout")
    main = folder / "main.py"
    main.write_text("import torch\ntorch.set_default_device('cuda')\n" + main.read_text())
    result = cli("apply", ".", "--run", f"{sys.executable} main.py", "--format", "json", cwd=folder)
    assert {finding["verdict"] for finding in result.json["findings"]} == {"verified"}
