"""Where no model can be built, the code from the save to the write runs on stand-ins."""

import subprocess
from dataclasses import replace

import pytest

from inplacefix.findings import TextEdit, Verdict
from inplacefix.pipeline.check import analyse
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.session import SmokeSession
from inplacefix.verify.trial import RunOptions
from tests.runner.forked import PYTHON

HEAD = "import json\nimport torch\nfrom torch import nn\n\n"
LOCKED = "width = json.load(open(spec.folder + '/sizes.json'))['width']"
TOWER = f"""{HEAD}
class Unit(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(width, width), nn.Tanh())

    def forward(self, x):
        return self.body(x)

class Tower(nn.Module):
    def __init__(self, spec):
        super().__init__()
        {LOCKED}
        self.units = nn.ModuleList([Unit(width) for _ in range(2)])
        self.skips = spec.skips

    def forward(self, x):
        if x.shape[0] != 7:
            raise ValueError("seven rows")
        for unit in self.units:
            y = unit(x)
            if self.skips:
                y += x
            x = y
        return x
"""
FLAGGED = f"""{HEAD}
class Gate(nn.Module):
    def __init__(self, spec):
        super().__init__()
        {LOCKED}
        self.fc, self.squash = nn.Linear(width, width), nn.Sigmoid()
        self.cut = nn.ReLU(inplace=True)

    def forward(self, x):
        return self.cut(self.squash(self.fc(x)))
"""
NOISY = f"""{HEAD}
class Noisy(nn.Module):
    def __init__(self, spec):
        super().__init__()
        {LOCKED}
        self.gain = nn.Parameter(torch.ones(width))
        self.register_buffer("noise", torch.empty(width))

    def shake(self):
        self.noise.normal_()

    def forward(self, x):
        return x + self.gain * self.noise

class Learner:
    def __init__(self, spec):
        self.net = Noisy(spec)

    def learn(self, memory):
        now, later = memory.draw()
        self.net.shake()
        value = self.net(now)
        self.net.shake()
        (value - self.net(later).detach()).pow(2).mean().backward()
"""
USE = """
import json, types, torch, net
json.dump({{"width": 3}}, open("sizes.json", "w"))
spec = types.SimpleNamespace(folder=".", skips=True)
torch.manual_seed(0)
x = torch.randn(7, 3)
with {context}:
    {use}
print([each.grad.tolist() for each in model.parameters()])
"""
FORWARD = "model = net.{}(spec); model(x).sum().backward()"
LEARN = "one = net.Learner(spec); model = one.net; one.learn(types.SimpleNamespace(draw=lambda: (x, -x)))"
PROGRAMS = {
    "a save in another class": (TOWER, FORWARD.format("Tower"), "`Tower.forward`"),
    "a flag": (FLAGGED, FORWARD.format("Gate"), "`Gate.forward`"),
    "a buffer that another method refills": (NOISY, LEARN, "`Learner.learn`"),
}


def gradients(folder, use, context):
    code = USE.format(use=use, context=context)
    return subprocess.run([PYTHON, "-c", code], cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_repair_is_verified_and_the_report_says_what_ran(project, cli, name):
    text, use, function = PROGRAMS[name]
    folder = project({"net.py": text})
    copying = "torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)"
    expected = gradients(folder, use, copying)
    (folder / "sizes.json").unlink()
    [finding] = cli("apply", ".", "--format", "json", "--python", PYTHON, cwd=folder).json["findings"]
    assert finding["verdict"] == "verified", finding["reason"]
    assert finding["training"]["subject"].startswith(f"One path through {function}, with stand-ins for `")
    assert "the rest of the program rests on the analysis" in finding["reason"]
    assert gradients(folder, use, "torch.enable_grad()") == expected


def test_a_wrong_edit_does_not_pass(project):
    folder = project({"net.py": TOWER})
    workspace = Workspace.discover([folder])
    [conflict] = analyse(workspace, Options(), None).conflicts
    start = TOWER.index("y += x")
    edit = TextEdit(conflict.write.at.path, start, start + len("y += x"), "")
    wrong = ("y = y - x", "y = y.detach() + x", "y.data += x", "y = y + x.absent", "y += x.clone()", "pass")
    with SmokeSession(workspace, RunOptions(PYTHON)) as session:
        trial = session.piece(conflict, [conflict])
        verdicts = {
            text: trial.attempt(workspace.with_edits([replace(edit, text=text)])).verdict
            for text in ("y = y + x", *wrong)
        }
    assert verdicts == {"y = y + x": Verdict.VERIFIED, **dict.fromkeys(wrong, Verdict.REJECTED)}


def test_it_approves_no_edit_that_the_analysis_refuses(project, cli):
    text = FLAGGED.replace(
        "return self.cut(self.squash(self.fc(x)))",
        "self.fc.weight[0] *= x.mean()\n        return self.fc(x)",
    )
    folder = project({"net.py": text})
    [finding] = cli("apply", ".", "--format", "json", "--python", PYTHON, cwd=folder).json["findings"]
    assert (finding["verdict"], (folder / "net.py").read_text()) == ("advice", text)
