"""The examples of the release's manual that run the user's code."""

import subprocess
import sys

import pytest

from tests.released.release import BROKEN, PYTHON, RELEASE, REPAIRED, files

SEQUENCES = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(29, 4)

    def forward(self, tokens, skip, mode, maps, flat, data, leaf, sparse, *, mask):
        assert (tokens.shape, tokens.dtype, mask.shape, mask.dtype) == ((2, 40), torch.int64, (2, 40), torch.bool)
        assert (skip, mode, [each.shape for each in maps]) == (0, "train", [(2, 8, 4, 4), (2, 8, 2, 2)])
        assert flat.shape == (8,) and flat.requires_grad and not flat.is_leaf and not data.requires_grad
        assert leaf.requires_grad and leaf.is_leaf and (sparse == 0).float().mean() > 0.5
        out = self.embed(tokens).relu()
        out += 1
        return out
"""
API = """
import torch

import inplacefix

def step():
    y = torch.randn(3, requires_grad=True).exp()
    y += 1
    y.sum().backward()

with inplacefix.trace(quiet=True) as traced:
    step()
[finding] = traced.findings
assert (finding.code, str(finding.write.at.path), finding.write.at.line) == ("IPF001", __file__, 7)
assert "use.py:7:5" in str(traced) and "IPF001" in str(traced)

with inplacefix.trace(quiet=True) as traced:
    torch.nn.Linear(2, 2)(torch.randn(2)).sum().backward()
assert not traced.findings

with inplacefix.trace():
    step()
"""


def test_the_readmes_example(stored, run):
    root = stored("readme")
    result = run("apply .", root)
    assert result.returncode == 0
    for words in ("main.py:29:9: IPF001", "out = out + shortcut", "Verified: DecoderBlock(", "(1 verified)"):
        assert words in result.stdout
    before = (RELEASE / "readme/main.py").read_bytes()
    assert files(root) == {"main.py": before.replace(b"out += shortcut", b"out = out + shortcut")}


def test_a_model_by_its_module_with_a_number_of_steps(stored, run):
    root = stored("configured")
    (root / "pyproject.toml").unlink()
    options = "--model 'models.unet:UNet(3, residual=True)' --input 2x3x64x64 --steps 5 --timeout 250 --device auto"
    result = run(f"apply models {options} --require-verified --format json", root)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["verdict"], len(finding["training"]["losses"])) == (0, "verified", 5)
    assert "2x3x64x64" in finding["training"]["subject"]


def test_a_model_by_its_file_with_every_form_of_input(project, run):
    inputs = ["2x40:int64:0..29", "mask=2x40:bool", "0", "'train'", "[2x8x4x4, 2x8x2x2]", "8:float"]
    inputs += ["2x5:nograd", "2x5:leaf", "20x20:sparse"]
    options = " ".join(f'--input "{each}"' for each in inputs)
    root = project({"model/net.py": SEQUENCES, "pyproject.toml": "[tool.inplacefix]\nsteps = 4\ndevice = 'cpu'\n"})
    result = run(f"apply . --model model/net.py:Net {options} --format json", root)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["verdict"], finding["reason"]) == (0, "verified", None)
    assert (finding["training"]["device"], len(finding["training"]["losses"])) == ("cpu", 4)


def test_require_verified_leaves_what_could_not_be_run(project, run):
    root = project({"net.py": BROKEN})
    result = run(f'apply . --require-verified --run "{PYTHON} -c pass" --format json', root)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["verdict"], files(root)) == (1, "unverified", {"net.py": BROKEN.encode()})


def test_trace_shows_the_commands_output_until_its_last_step(stored, run):
    root = stored("reported")
    (root / "pyproject.toml").write_text("[tool.inplacefix]\nsteps = 15\n")
    result = run(f"trace --steps 2 -- {PYTHON} train.py --config small.yaml", root)
    shown = result.stdout + result.stderr
    assert (result.returncode, "step 1\n" in shown, "step 4\n" in shown) == (1, True, False)
    assert "net.py:12:9: IPF001" in result.stdout


@pytest.mark.parametrize(("option", "table"), [("--timeout 0.5", ""), ("", "timeout = 0.5")])
def test_a_command_that_hangs_is_stopped(project, run, option, table):
    root = project({"pyproject.toml": f"[tool.inplacefix]\n{table}\n", "train.py": "import time\ntime.sleep(1000)\n"})
    result = run(f"trace {option} -- {PYTHON} train.py", root)
    assert "0.5" in result.stdout + result.stderr


def test_trace_of_healthy_code_is_quiet_and_leaves_the_files(project, run):
    root = project({"train.py": REPAIRED + "print('chatter', file=open('log', 'w'))\nprint('chatter')\n", "log": ""})
    before = files(root)
    result = run(f"trace --quiet -- {PYTHON} -m train", root, env={"INPLACEFIX_ISOLATION": "guards"})
    assert (result.returncode, "chatter" in result.stdout + result.stderr, files(root)) == (0, False, before)
    assert "guards" in result.stderr


@pytest.mark.parametrize("level", ["overlay", "landlock", "guards"])
def test_a_command_that_fails_for_another_reason_gives_status_2(project, run, level):
    root = project({"train.py": "open('last.pt', 'w')\nraise KeyError('no data')\n", "last.pt": "weights"})
    result = run(f"trace -q -- {PYTHON} train.py", root, env={"INPLACEFIX_ISOLATION": level})
    assert (result.returncode, (root / "last.pt").read_text()) == (2, "weights")
    assert "no data" in result.stdout + result.stderr


def test_the_python_api(project):
    root = project({"use.py": API})
    done = subprocess.run([sys.executable, root / "use.py"], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("use.py:7:5") == 1
