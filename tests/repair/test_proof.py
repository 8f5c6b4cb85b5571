"""What an edit has to hold for: other settings, other callers and other dtypes than the run that is in sight."""

import contextlib
import subprocess
import sys

import pytest
import torch

from inplacefix.analysis.equivalence import judge
from inplacefix.findings import Verdict
from inplacefix.pipeline.apply import repair
from inplacefix.pipeline.options import Options
from inplacefix.report.outcome import exit_status
from inplacefix.sources.workspace import Workspace
from tests.repair.repairing import added_lines, repair_by_running, repair_statically, sources

HEAD = "import argparse\nimport torch\nfrom torch import nn\n"
OPTIONS = "parser = argparse.ArgumentParser()\nparser.add_argument('--act', default='sigmoid')\n"
OPTIONS += "args = parser.parse_args(ARGUMENTS)\n"
TRAIN = "net = Net({})\nresult = net(torch.randn(3, 4))\nresult.sum().backward()\n"


def net(init="self.act = nn.Sigmoid()", forward="out = self.act(self.fc(x))\nout += x\nreturn out", parameters=""):
    def indented(text):
        return "".join(f"        {line}\n" for line in text.splitlines())

    return (
        f"{HEAD}class Net(nn.Module):\n    def __init__(self{parameters}):\n"
        + indented(f"super().__init__()\nself.fc = nn.Linear(4, 4)\n{init}")
        + f"    def forward(self, x):\n{indented(forward)}"
    )


def result_of(text, *arguments):
    variables = {"ARGUMENTS": list(arguments)}
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        exec(text, variables)
    return variables["result"]


def repaired(project, files):
    folder = project(files)
    before = sources(folder)
    report = repair_statically(folder)
    return report, added_lines(before, sources(folder)), folder


IS_ON = "args.act == 'sigmoid'"
MAYBE_IDENTITY = {
    "an empty Sequential": f"self.act = nn.Sequential(nn.Sigmoid()) if {IS_ON} else nn.Sequential()",
    "a list of layers": f"layers = []\nif {IS_ON}:\n    layers.append(nn.Sigmoid())\nself.act = nn.Sequential(*layers)",
    "within a Sequential": f"self.act = nn.Sequential(nn.Sigmoid() if {IS_ON} else nn.Identity())",
    "a lambda": f"if {IS_ON}:\n    self.act = nn.Sigmoid()\nelse:\n    self.act = lambda t: t",
    "a function": f"self.act = torch.sigmoid if {IS_ON} else (lambda t: t)",
    "a name": "self.act = getattr(nn, args.act.capitalize())()",
}


@pytest.mark.parametrize("name", MAYBE_IDENTITY)
def test_a_layer_that_another_setting_leaves_out(project, name):
    forward = "h = self.fc(x)\nout = self.act(h)\nout += 1\nreturn out * h"
    text = net(MAYBE_IDENTITY[name], forward, ", args") + OPTIONS + TRAIN.format("args")
    report, _, folder = repaired(project, {"main.py": text})
    assert report.findings
    edited = (folder / "main.py").read_text()
    torch.testing.assert_close(result_of(edited, "--act=identity"), result_of(text, "--act=identity"))


PROBE = """class Probe:
    def __init__(self, layer):
        self.target = layer
    def attach(self):
        self.target.register_forward_hook(self.keep)
    def keep(self, module, inputs, output):
        self.kept = output.detach()
net = Net()
probe = Probe(net.act)
for step in range(200):
    if step == 150:
        probe.attach()
    net(torch.ones(3, 4)).sum().backward()
result = probe.kept
"""


def test_a_hook_that_comes_late_and_under_another_name(project):
    report, added, _ = repaired(project, {"main.py": net() + PROBE})
    assert (added, [finding.verdict for finding in report.findings]) == ([], [Verdict.ADVICE])


@pytest.mark.parametrize(
    "hook",
    [
        "def count(model):\n    model.act.register_forward_hook(lambda m, i, out: print(out.shape, out.mean()))\n",
        "def tap(other, kept):\n    other.stem.register_forward_hook(lambda m, i, out: kept.append(out))\n",
        "def build(settings):\n    return resolve(settings, 'act')\n",
    ],
    ids=["that only reads", "on another layer", "a mere string of that name"],
)
def test_a_hook_that_cannot_hold_the_tensor_leaves_the_edit_plain(project, hook):
    _, added, _ = repaired(project, {"main.py": net() + TRAIN.format(""), "tools.py": hook})
    assert added == ["out = out + x"]


@pytest.mark.parametrize(
    ("other", "edit"),
    [
        ("import numpy  # we could accelerate this\n", "out = out + x"),
        ("import torch\nscope = torch.autocast('cpu')\n", "out = (out + x).to(out.dtype)"),
    ],
    ids=["one dtype", "autocast somewhere"],
)
def test_the_edit_converts_back_only_where_dtypes_may_differ(project, other, edit):
    _, added, _ = repaired(project, {"main.py": net() + TRAIN.format(""), "other.py": other})
    assert added == [edit]


@pytest.mark.parametrize("body", ["model.act = spies.Keep(model.act)", "wrap(model, 'act')"])
def test_a_layer_that_a_helper_with_no_caller_in_sight_may_replace_can_hold_the_tensor(project, body):
    wrap = "def wrap(model, name):\n    setattr(model, name, spies.Keep(getattr(model, name)))\n"
    tools = f"import spies\n{wrap}def watch(model):\n    {body}\n"
    assert repaired(project, {"main.py": net() + TRAIN.format(""), "tools.py": tools})[1] == []


def test_a_copy_in_a_branch_keeps_its_dtype_under_autocast(project):
    forward = "out = self.fc(x).softmax(1)\nif self.training:\n    out[:, 0] = 0\nreturn out"
    files = {"model.py": net(forward=forward), "other.py": "import torch\nscope = torch.autocast('cpu')\n"}
    assert repaired(project, files)[1] == ["out = out.clone()"]


def test_a_shortcut_in_a_branch_leaves_the_edit_plain(project):
    init = "self.act = nn.ReLU()\nself.down = nn.Linear(4, 4) if wide else None"
    forward = "skip = x\nout = self.act(self.fc(x))\nif self.down is not None:\n    skip = self.down(x)\n"
    text = net(init, forward + "out += skip\nreturn out", ", wide=False")
    assert repaired(project, {"model.py": text})[1] == ["out = out + skip"]


def test_a_dtype_that_is_spelt_as_pythons(project):
    text = net(forward="out = self.act(self.fc(x))\nout += torch.tensor([1, 2, 3, 4], dtype=float)\nreturn out")
    _, added, folder = repaired(project, {"main.py": text + TRAIN.format("")})
    assert added
    assert result_of((folder / "main.py").read_text()).dtype == torch.float32


HALVE = "def halve(x):\n    x *= 0.5\n    return x\n"
USER = "import torch\nfrom {}ops import halve\nhalve(torch.ones(2, requires_grad=True).exp()).sum().backward()\n"


@pytest.mark.parametrize(
    ("files", "edit"),
    [
        ({"ops.py": HALVE}, "x = x * 0.5"),
        ({"ops.py": HALVE, "old.py": "from ops import halve\nprint halve(x)\n"}, None),
        ({"ops.py": HALVE, ".gitignore": "local.py\n", "local.py": "def f(x):\n    halve(x)\n"}, None),
        ({"ops.py": HALVE, "run.py": "import ops, sys\ngetattr(ops, sys.argv[1])(x)\n"}, None),
        ({"lib/ops.py": HALVE, "lib/__init__.py": ""}, None),
    ],
    ids=["all known", "a skipped file", "an ignored file", "getattr", "public in a package"],
)
def test_a_function_keeps_writing_unless_all_its_callers_are_known(project, files, edit):
    _, added, _ = repaired(project, files | {"main.py": USER.format("lib." * ("lib/ops.py" in files))})
    assert added == [edit or "halve(torch.ones(2, requires_grad=True).exp().clone()).sum().backward()"]


FREEZE = "net = Net()\nnet.fc.requires_grad_(False)\nhead = nn.Linear(4, 1)\nfor epoch in range(200):\n{}"
FREEZE += "    head(net(torch.ones(4))).sum().backward()\n"
DEMO = "import torch\nfrom model import Net\nwith torch.no_grad():\n    Net()(torch.ones(4))\n"
DEMO += "import argparse\nargparse.ArgumentParser().parse_args()\n"
TRAINER = "from model import Net\nNet()(x).sum().backward()\n"


@pytest.mark.parametrize(
    ("files", "is_repaired"),
    [
        ({"model.py": net() + OPTIONS + FREEZE.format("")}, False),
        ({"model.py": net() + OPTIONS + FREEZE.format("    if epoch == 99:\n        net.requires_grad_()\n")}, True),
        ({"model.py": net(), "demo.py": DEMO}, False),
        ({"model.py": net(), "demo.py": DEMO, "train.py": TRAINER, ".gitignore": "train.py"}, True),
        ({"model.py": net(), "demo.py": DEMO, "train.py": TRAINER + "print 'done'\n"}, True),
    ],
    ids=["frozen", "unfrozen later", "inference alone", "an ignored trainer", "a skipped trainer"],
)
def test_code_is_left_alone_only_if_nothing_can_train_it(project, files, is_repaired):
    assert bool(repaired(project, files)[1]) == is_repaired


def test_a_crash_while_judging_is_an_internal_error(project, monkeypatch):
    monkeypatch.setattr(judge, "compare", lambda *outcomes: 1 / 0)
    workspace = Workspace.discover([project({"main.py": net()})])
    report = repair(workspace, Options(verify=False, cache=False))
    [error] = report.coverage.internal_errors
    assert "judging an edit: ZeroDivisionError" in error
    assert exit_status(report) != 0
    assert not any(finding.accepted for finding in report.findings)


GAN = """import torch
from torch import nn
torch.manual_seed(0)
gen, critic = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), nn.Linear(4, 1)
opt_g, opt_d = (torch.optim.SGD(each.parameters(), lr=0.1) for each in (gen, critic))
for step in range(60):
    fake = gen(torch.randn(8, 4))
    {}
    (-critic(fake).mean()).backward(retain_graph=True)
    opt_g.step()
    opt_d.zero_grad()
    ({} * critic(fake).square().mean()).backward()
    opt_d.step()
    {}
"""


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (GAN.format("opt_g.zero_grad()", 1, "pass"), None),
        (GAN.format("opt_g.zero_grad()", 1, "if step > 50:\n        opt_g.step()"), "never reached line 15"),
        (GAN.format("pass", "(step > 50)", "pass"), "adds nothing"),
        (GAN.format("opt_g.zero_grad()", 1, "pass").replace(".square()", ""), None),
        (
            GAN.format("pass", "opt_g.zero_grad(False) or (step > 50)", "pass")
            .replace("(opt_g.z", "((opt_g.z")
            .replace("50)", "50))"),
            "adds nothing",
        ),
    ],
    ids=["all in sight", "a later phase", "a warm-up", "gradients that cancel", "a warm-up after zeroing"],
)
def test_a_run_approves_a_training_edit_only_for_what_it_executed(project, text, why):
    folder = project({"main.py": text})
    [finding] = repair_by_running(folder, steps=4).findings
    assert ((folder / "main.py").read_text() == text) == bool(why)
    assert why in finding.reason if why else finding.verdict is Verdict.VERIFIED


def test_a_smoke_test_that_cannot_run_does_not_replace_what_the_command_showed(project):
    text = GAN.format("pass", "(step > 50)", "pass").replace("range(60)", "range(20 * int(sys.argv[1]))")
    recipe = '[[tool.inplacefix.recipes]]\npath = "main.py"\nrun = "python main.py 3"\n'
    folder = project({"main.py": "import sys\n" + text, "pyproject.toml": recipe})
    with contextlib.chdir(folder):
        [finding] = repair(Workspace.discover([folder]), Options(steps=4, cache=False)).findings
    assert "adds nothing" in finding.reason and finding.conflict.evidence == "traced"


def test_repairs_that_are_left_after_a_refusal_are_no_longer_called_verified(project):
    main = GAN.format("opt_g.zero_grad()", 1, "Net()(torch.ones(4)).sum().backward()")
    folder = project({"model.py": net(), "main.py": "from model import Net\n" + main})
    (folder / "model.py").chmod(0o444)
    findings = {finding.write.at.path.name: finding for finding in repair_by_running(folder, steps=4).findings}
    assert (findings["main.py"].accepted, findings["main.py"].verdict) == (True, Verdict.UNVERIFIED)
    assert not findings["model.py"].accepted


def test_a_flag_is_not_repaired_for_a_pickled_model(project, cli):
    model = net("self.body = nn.Sequential(nn.ReLU(), nn.Dropout(inplace=True))", "return self.body(self.fc(x))")
    main = "import torch\nmodel = torch.load('net.pt', weights_only=False)\nmodel(torch.ones(4)).sum().backward()\n"
    folder = project({"model.py": model, "main.py": main})
    result = cli("apply", ".", "--format", "json", "--python", sys.executable, cwd=folder)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["applied"]) == (1, False)
    assert "main.py:2" in finding["reason"]


def test_a_recurrent_state_is_carried_through_several_calls(project, cli):
    forward = "    def forward(self, x, h):\n        h += self.fc(h) * x\n        return h.tanh()\n"
    folder = project({"model.py": net(forward="pass").rpartition("    def forward")[0] + forward})
    [finding] = cli("apply", ".", "--format", "json", "--python", sys.executable, cwd=folder).json["findings"]
    assert finding["verdict"] == "verified"
    assert "called 3 times" in finding["training"]["subject"]
    loop = "import torch, model\ncell, h = model.Net(), torch.zeros(4)\nfor x in torch.ones(3, 4): h = cell(x, h)\n"
    subprocess.run([sys.executable, "-Bc", loop + "h.sum().backward()"], cwd=folder, check=True)


def test_a_finding_that_a_run_goes_through_without_an_error_gets_no_edit(project, cli):
    copying = "def by_value(f):\n    return lambda x: f(x.clone())\n@by_value\n" + HALVE
    folder = project({"model.py": net(forward="return halve(self.act(self.fc(x)))") + copying})
    before = sources(folder)
    [finding] = cli("apply", ".", "--format", "json", "--python", sys.executable, cwd=folder).json["findings"]
    assert sources(folder) == before
    assert "may work as it is" in finding["reason"]


def test_a_set_of_unknown_values_is_gone_through_in_one_order(project):
    init = "self.signs = torch.tensor([each for each in {len(sys.argv), len(sys.path), len(sys.modules), sys.maxsize}])"
    text = "import sys\n" + net(init, "out = self.fc(x).exp()\nout *= self.signs > 0\nreturn out")
    [finding] = repair_statically(project({"model.py": text})).findings
    assert finding.accepted


def test_a_constructors_write_to_its_weight_goes_without_gradients_and_stays(project):
    init = "bias = self.fc.bias.view(2, 2)\nbias[:, 0] += 5\nbias[:, 1] -= 5"
    folder = project({"model.py": net(init, "return self.fc(x)") + TRAIN.format("")})
    assert all(each.accepted for each in repair_statically(folder).findings)
    exec((folder / "model.py").read_text(), variables := {})
    bias = variables["net"].fc.bias
    assert (bias.detach() / 5).round().tolist() == [1, -1, 1, -1]
    assert bias.grad is not None


STACK = f"""{HEAD}class Stack(nn.Sequential):
    def __init__(self, norm=None):
        layers = [nn.Linear(4, 4)]
        if norm is not None:
            layers.append(norm(4))
        super().__init__(*layers, nn.ReLU(True), nn.Dropout(0.5, True), nn.Linear(4, 1))
"""


def test_a_flag_behind_a_layer_that_no_one_is_seen_to_give(project):
    _, _, folder = repaired(project, {"stack.py": STACK})
    script = "result = Stack(nn.LayerNorm)(torch.randn(3, 4))\nresult.sum().backward()\n"
    edited = (folder / "stack.py").read_text()
    assert torch.equal(result_of(edited + script), result_of(STACK + script))
    exec(edited + script, {})


@pytest.mark.parametrize("call", ["Stack(kind)", "Stack(norm=kind)", "Stack(**kind)", "map(Stack, kind)"])
def test_a_layer_that_the_project_gives_may_keep_its_output(project, call):
    other = f"from stack import Stack\n\ndef _build(kind):\n    return {call}\n"
    assert repaired(project, {"stack.py": STACK, "other.py": other})[1] == []


def test_a_product_by_einsum_in_another_arm_is_no_view(project):
    forward = "hot = x.sign()\nif self.training:\n    out = torch.einsum('ab,cb->ac', hot, self.fc.weight)\n"
    forward += "else:\n    out = self.fc(x)\nspy.note(hot)\nhot[0] = 0\nreturn out"
    _, added, _ = repaired(project, {"net.py": "import spy\n" + net(forward=forward)})
    assert added == ["out = torch.einsum('ab,cb->ac', hot.clone(), self.fc.weight)"]


def test_a_function_that_is_imported_from_the_module_of_its_name_is_known(project):
    text = "from torch.nn.utils.spectral_norm import spectral_norm\n"
    text += net("self.act = spectral_norm(self.fc)", "out = self.act(x)\nx += 1\nreturn out")
    report = repair_statically(project({"model.py": text}))
    assert (report.coverage.unfollowed_calls, len(report.findings)) == (0, 1)
