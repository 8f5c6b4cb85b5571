"""Imports, settings and evidence: what decides whether a write is reported, and how."""

import pytest

from inplacefix.analysis import finder
from inplacefix.analysis.detection.survey import Survey
from inplacefix.analysis.interpreter.project import Project
from inplacefix.findings import Evidence, Form
from inplacefix.index.layout import Layout
from inplacefix.sources.workspace import Workspace

GATE = "import torch\n\ndef gate(x):\n    return torch.sigmoid(x)\n"


def net(imports="", init="", call="gate(self.fc(x))", parameters="", write="y += 1"):
    return f"""\
import torch
from torch import nn
{imports}

class Net(nn.Module):
    def __init__(self{parameters}):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        {init}

    def forward(self, x):
        y = {call}
        {write}
        return y
"""


@pytest.fixture
def found(project):
    def analyse(files, path=".", **options):
        root = project(files)
        analysis = finder.analyse(Workspace.discover([root / path]), cache=False, **options)
        assert analysis.coverage.internal_errors == ()
        return analysis.conflicts

    return analyse


@pytest.mark.parametrize(
    ("imports", "files"),
    [
        ("from gates import gate", {"app/gates.py": GATE}),
        ("from gates import gate", {"lib/gates.py": GATE}),
        ("from gates import gate", {"app/gates.py": GATE, "other/gates.py": "def gate(x):\n    return x + 1\n"}),
        ("from lib.gates import *", {"lib/gates.py": GATE}),
        (
            "from lib import gate",
            {"lib/__init__.py": "from .gates import *", "lib/gates.py": '__all__ = ["gate"]\n' + GATE},
        ),
        ("import lib.gates as g; gate = g.gate", {"src/lib/gates.py": GATE}),
        ("from .gates import gate", {"app/__init__.py": "", "app/gates.py": GATE}),
        ("from code import gate", {"app/code.py": GATE}),
        (
            "try:\n    from fast import *\n    from gates import gate\nexcept ImportError:\n    gate = None",
            {"gates.py": GATE},
        ),
    ],
    ids=["sibling", "sys.path", "nearest", "star", "re-export", "src", "relative", "stdlib name", "guarded"],
)
def test_follows_imports(found, imports, files):
    [conflict] = found({"app/net.py": net(imports), "pyproject.toml": ""} | files)
    assert conflict.saves[0].op == "sigmoid"


def test_reads_a_dependency_and_reports_the_users_call(found, tmp_path):
    site = tmp_path / "env/lib/python3.9/site-packages"
    site.mkdir(parents=True)
    (site / "vendor.py").write_text("def centre(x):\n    x -= x.mean()\n")
    files = {"net.py": net("import vendor", call="self.fc(x).tanh()", write="vendor.centre(y)")}
    assert found(files) == ()
    [conflict] = found(files, python=tmp_path / "env/bin/python")
    assert (conflict.write.at.path.name, conflict.write.library_at.path.name) == ("net.py", "vendor.py")


@pytest.mark.parametrize(("cut", "is_harmful"), [(22, True), (23, False)])
def test_knows_the_layers_of_a_backbone_that_is_not_installed(found, cut, is_harmful):
    init = "self.features, self.side = vgg16(pretrained=True).features, nn.Conv2d(512, 3, 1)"
    write = f"y = self.side(y), self.features[{cut}:](y)"
    text = net("from torchvision.models import vgg16", init, f"self.features[:{cut}](x)", write=write)
    assert [conflict.write.form for conflict in found({"net.py": text})] == [Form.FLAG] * is_harmful


@pytest.mark.parametrize(
    ("parameters", "test", "condition"),
    [
        (", residual=False", "residual", "residual=True"),
        (", mode='concat'", "mode == 'sum'", "mode='sum'"),
        (", scale=None", "scale is not None", "scale is given"),
    ],
)
def test_names_the_setting_that_a_fault_needs(found, parameters, test, condition):
    text = net(
        init=f"self.adds = {test}", call="self.fc(x).relu()", parameters=parameters, write="if self.adds: y += x"
    )
    [conflict] = found({"net.py": text})
    assert conflict.conditions == (condition,)


def test_a_finding_that_assumes_a_gradient_appears_on_request(found):
    files = {"filters.py": "def sharpen(image):\n    out = image.sigmoid()\n    out[..., 0] = 0\n    return out\n"}
    assert found(files) == ()
    assert [conflict.evidence for conflict in found(files, evidence=Evidence.ASSUMED)] == [Evidence.ASSUMED]


@pytest.mark.parametrize(
    ("script", "is_reported"),
    [
        ("with torch.no_grad():\n    Net()(torch.ones(4))", False),
        ("if __name__ == '__main__':\n    print(Net()(torch.ones(4)).shape)", True),
        (
            "import argparse\nargparse.ArgumentParser().parse_args()\nwith torch.no_grad():\n    Net()(torch.ones(4))",
            False,
        ),
        (
            "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--tune', action='store_true')\n"
            "with torch.set_grad_enabled(parser.parse_args().tune):\n    Net()(torch.ones(4))",
            True,
        ),
        (
            "import framework\nnet = Net()\nframework.run(net, framework.load())\nimport argparse\n"
            "argparse.ArgumentParser().parse_args()\nwith torch.no_grad():\n    net(torch.ones(4))",
            True,
        ),
    ],
    ids=["inference alone", "a check of shapes", "with options", "an option turns gradients on", "lent to a framework"],
)
def test_code_that_the_project_never_trains_is_not_reported(found, script, is_reported):
    assert bool(found({"main.py": net(call="self.fc(x).relu()") + script})) == is_reported


def test_an_inference_script_does_not_overrule_where_something_trains(found):
    demo = "import torch\nfrom net import Net\nwith torch.no_grad():\n    Net()(torch.ones(4))\n"
    train = "import framework\nframework.Trainer('net.Net').fit()\n"
    assert found({"net.py": net(call="self.fc(x).relu()"), "demo.py": demo, "train.py": train})


def test_a_named_file_is_judged_with_its_callers(found):
    block = net(init="self.act = act", call="self.act(self.fc(x))", parameters=", act")
    main = "import torch\nfrom block import Net\nNet(torch.nn.Tanh())(torch.ones(4)).sum().backward()\n"
    assert found({"block.py": block}, "block.py") == ()
    assert found({"block.py": block, "main.py": main}, "block.py")


@pytest.mark.parametrize(
    "code",
    [
        "while True:\n    x = [0] * 10**9",
        "x = 9**9**9; print('a' * 10**12, '%09999999999d' % 1, list(range(10**12)))",
        "def f(x):\n    return f(f(x)) + f(x)\nprint(f(1))",
        "x = []\nfor _ in range(99):\n    x.append(x); x += x\nprint(x, {1: x})",
        "import main\nfrom main import *\nclass A(A): pass\nprint(A())",
    ],
)
def test_a_program_that_would_never_end_is_followed_to_an_end(found, code):
    assert found({"main.py": code + "\n"}) == ()


def test_workers_find_what_one_process_finds(project):
    files = {f"net{n}.py": net("from gates import gate", write="y += 1" if n % 3 else "pass") for n in range(90)}
    workspace = Workspace.discover([project(files | {"gates.py": GATE})])
    forked = finder.analyse(workspace, cache=False).conflicts
    assert len(forked) == 60
    assert forked == finder.analyse(workspace, cache=False, only=workspace.files).conflicts


def test_a_constructor_that_is_named_like_a_library_initialiser_is_followed(found):
    model = net(call="self.fc(x).sigmoid()", write="pass") + (
        "\n    @classmethod\n    def from_model_config(cls, config):\n        return cls()\n"
    )
    script = (
        "import torch\nfrom net import Net\ny = Net.from_model_config({})(torch.ones(4))\ny += 1\ny.sum().backward()\n"
    )
    assert len(found({"net.py": model, "train.py": script})) == 1


def test_giving_back_every_syntax_tree_changes_no_finding(project, monkeypatch):
    files = {"gates.py": GATE, "base.py": net("from gates import gate", write="pass")}
    files["tables.py"] = "from base import Net\n\nclass Defaults:\n    net = Net\n\nBASES = {'net': Defaults.net}\n"
    for number in range(3):
        files[f"net{number}.py"] = (
            "from tables import BASES\n\nclass Child(BASES['net']):\n"
            "    def forward(self, x):\n        y = super().forward(x)\n        y += 1\n        return y\n"
        )
    folder = project(files)
    usual = finder.analyse(Workspace.discover([folder]), cache=False).conflicts
    for limit in (1, 250, 500):
        monkeypatch.setattr("inplacefix.analysis.interpreter.project._ALWAYS_KEPT", limit)
        monkeypatch.setattr("inplacefix.analysis.interpreter.project._MOST_KEPT", limit)
        assert finder.analyse(Workspace.discover([folder]), cache=False).conflicts == usual
    assert len(usual) == 3


def test_a_setting_of_the_caller_shows_a_write_to_an_argument(found):
    shift = "class Shift(nn.Module):\n    def forward(self, x):\n        x.add_(1)\n        return x\n"
    model = net(
        imports=shift,
        parameters=", gated=False",
        init="self.shift, self.gated = Shift(), gated",
        call="self.fc(x).sigmoid() if self.gated else self.fc(x)",
        write="y = self.shift(y)",
    )
    assert [conflict.conditions for conflict in found({"net.py": model})] == [("gated=True",)]


def optional_layers(count, last):
    """A network with many switches, of which only the last bears on its write."""
    names = [f"option_{number}" for number in range(count)]
    init = "; ".join(f"self.{name} = {name}" for name in names)
    steps = "".join(f"if self.{name}: y = y * 2\n        " for name in names[:-2])
    write = f"{steps}y = self.fc(y)\n        {last}\n        y += 1"
    return net(init=init, call="x", parameters="".join(f", {name}=False" for name in names), write=write)


@pytest.mark.parametrize(
    "last",
    [
        "if self.option_38: y = y * 2\n        if self.option_39: y = y.exp()",
        "if self.option_39: y = y.exp()\n        if self.option_38: y = y * 2",
        "if not self.option_38:\n            if self.option_39: y = y.exp()",
    ],
)
def test_the_one_harmful_switch_among_many_is_found_even_where_its_neighbour_undoes_it(found, last):
    (conflict,) = found({"net.py": optional_layers(40, last)})
    assert conflict.conditions == ("option_39=True",)


def test_switches_that_do_not_bear_on_a_write_are_cleared_together(project):
    root = project({"net.py": optional_layers(40, "pass")})
    passes = []
    own = Project(Workspace.discover([root]), Layout([root / "net.py"], ()))
    assert not Survey(own, root / "net.py", on_pass=lambda done, conflicts: passes.append(done)).run().supposed
    assert len(passes) == 4  # the defaults, all switches, and the two halves


@pytest.mark.parametrize("check", ["assert width > 0", "if width <= 0: raise ValueError(width)", "require(width)"])
def test_a_check_that_fails_on_a_placeholder_default_does_not_hide_other_settings(found, check):
    require = "def require(width):\n    if width > 0:\n        return\n    raise ValueError(width)"
    source = net(
        imports=require,
        parameters=", gated=False, width=-1",
        init=f"self.gated = gated\n        {check}",
        call="self.fc(x).exp() if self.gated else self.fc(x)",
    )
    (conflict,) = found({"net.py": source})
    assert conflict.conditions == ("gated=True",)


def test_a_setting_that_the_code_refuses_is_no_fault(found):
    source = net(
        parameters=", gated=False",
        init="self.gated = gated\n        assert not gated",
        call="self.fc(x).exp() if self.gated else self.fc(x)",
    )
    assert found({"net.py": source}) == ()


@pytest.mark.parametrize("changed", ["net.py", "gates.py"])
def test_a_glance_sees_a_change_to_whatever_a_clean_entry_used(found, changed):
    helper = "def inner(x):\n    return x + 1\n"
    own = f"from gates import inner as imported\n{helper}\ndef gate(x):\n    return imported(inner(x))"
    files = {"net.py": net(imports=own), "gates.py": "def inner(x):\n    return x\n"}
    assert found(files, "net.py", hurried=True) == ()
    files[changed] = files[changed].replace("inner(x):\n    return x", "inner(x):\n    return x.exp() #")
    assert len(found(files, "net.py", hurried=True)) == 1
