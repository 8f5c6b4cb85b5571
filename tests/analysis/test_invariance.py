"""Findings depend on the code, and not on its names, its neighbours or the files that are named."""

import pytest

from inplacefix.analysis import finder
from inplacefix.sources.workspace import Workspace

HEAD = "import torch\nfrom torch import nn\n"
MODULE = f"""{HEAD}
class {{0}}(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
"""
NAMED = {
    "method": MODULE + "    def {0}(self, x):\n        y = self.fc(x).exp()\n        y += 1\n        return y\n",
    "layer": MODULE + "    def forward(self, x):\n        y = x.exp()\n        y += 1\n        return self.fc(y)\n",
    "loss": HEAD + "def {0}(x):\n    y = x.exp()\n    y += 1\n    return y.mean() / 2\n",
    "step": HEAD + "def {0}():\n    y = torch.ones(2, requires_grad=True).exp()\n    y += 1\n    y.sum().backward()\n",
    "set-up": MODULE + "        self.act = nn.ReLU()\n        self.apply({0}_all)\n"
    "    def forward(self, x):\n        return self.act(self.fc(x).exp())\n"
    "def {0}_all(layer):\n    if isinstance(layer, nn.ReLU):\n        layer.inplace = True\n",
}
SHIFT = f"{HEAD}\ndef shift(x):\n    x += 1\n    return x\n"
USE = "    def forward(self, x):\n        return {}(self.fc(x).exp())\n"
TRAIN = "y = torch.ones(2, requires_grad=True).exp()\n{}(y).sum().backward()\n"
CALLERS = {
    "import": {"pkg/net.py": "from pkg.ops import shift\n" + MODULE.format("Net") + USE.format("shift")},
    "module": {"pkg/net.py": "from . import ops\n" + MODULE.format("Net") + USE.format("ops.shift")},
    "renamed and passed on": {
        "pkg/steps.py": "from .ops import shift as move\nSTEPS = [move]\n",
        "pkg/net.py": "from .steps import STEPS\n" + MODULE.format("Net") + USE.format("STEPS[0]"),
    },
    "package": {"pkg/net.py": "import pkg\n" + MODULE.format("Net") + USE.format("pkg.ops.shift")},
    "renamed module": {
        "pkg/api.py": "from . import ops as o\n",
        "pkg/net.py": "from .api import o\n" + MODULE.format("Net") + USE.format("o.shift"),
    },
    "getattr": {"pkg/net.py": "from . import ops\n" + MODULE.format("Net") + USE.format("getattr(ops, 'shift')")},
    "lambda": {
        "pkg/ops.py": f"{HEAD}\n\nshift = lambda x: x.add_(1)\n",
        "pkg/net.py": "from pkg.ops import shift\n" + MODULE.format("Net") + USE.format("shift"),
    },
    "registry": {
        "pkg/ops.py": SHIFT.replace("\ndef", "from .table import register\n@register('shift')\ndef").replace(
            "nn\n", "nn; ", 1
        ),
        "pkg/table.py": "OPS = {}\ndef register(name):\n    return lambda function: OPS.setdefault(name, function)\n",
        "pkg/net.py": "from .table import OPS\n" + MODULE.format("Net") + USE.format("OPS['shift']"),
    },
    "computed import": {
        "train.py": f"{HEAD}import importlib\nname = 'ops'\n"
        + TRAIN.format("importlib.import_module(f'pkg.{name}').shift")
    },
}


def analysed(path):
    analysis = finder.analyse(Workspace.discover([path]), cache=False)
    assert analysis.coverage.internal_errors == ()
    return analysis


@pytest.mark.parametrize("name", ["encode", "decode", "init_weights", "test_inference"])
@pytest.mark.parametrize("code", NAMED.values(), ids=NAMED)
def test_no_name_drops_a_finding(project, code, name):
    assert len(analysed(project({"model.py": code.format(name)})).conflicts) == 1


@pytest.mark.parametrize("name", ["shift", "focal_loss"])
def test_no_name_makes_a_loss_of_a_helper(project, name):
    code = NAMED["loss"].format(name).replace("y.mean() / 2", "y")
    analysis = analysed(project({"model.py": code}))
    assert (analysis.conflicts, analysis.coverage.assumed) == ((), 1)


FORWARD = "def forward(self, x):\n        y = self.fc(x).relu()\n        y += 1\n        return "
PASSES_ON = "def assert_no_grad_nan(function):\n    return function\n"
SWITCHES_OFF = "def with_no_grad(function):\n    return torch.no_grad()(function)\n"
OUTPUT = "class Output:\n    def __init__(self, y):\n        self.y, self.training = y, True\n"


@pytest.mark.parametrize(
    ("decorator", "result", "findings"),
    [
        ("torch.set_grad_enabled(mode=False)", "y", 0),
        ("torch.inference_mode(False)", "y", 1),
        ("assert_no_grad_nan", "y", 1),
        ("with_no_grad", "y", 0),
        ("torch.enable_grad()", "Output(y)", 1),
    ],
)
def test_what_a_decorator_or_an_object_does_counts(project, decorator, result, findings):
    code = MODULE.format("Net").replace("class", f"{PASSES_ON}{SWITCHES_OFF}{OUTPUT}class", 1)
    code += f"    @{decorator}\n    {FORWARD}{result}\n"
    assert len(analysed(project({"model.py": code})).conflicts) == findings


@pytest.mark.parametrize(
    "code",
    [
        "def f(*, pred):\n    y = pred.exp()\n    y += 1\n    return y.mean()",
        "def f(x):\n    return nn.functional.relu(x.exp(), True).mean()",
        "try:\n    import fast\nexcept ImportError:\n    def f(x):\n        return x.exp().add_(1).sum()",
        "if torch.cuda.is_available():\n    pass\nelse:\n    def f(x):\n        return x.exp().add_(1).sum()",
    ],
    ids=["keywords only", "flag by position", "handler", "else"],
)
def test_how_a_definition_is_spelt_does_not_hide_it(project, code):
    assert len(analysed(project({"model.py": f"{HEAD}{code}\n"})).conflicts) == 1


@pytest.mark.parametrize("manager", ["pytest.raises", "case.assertRaises"])
def test_an_error_that_a_test_expects_is_no_finding(project, manager):
    code = NAMED["step"].format("test_it").replace("()", "(case)", 1)
    code = code.replace("    y.sum()", f"    with {manager}(RuntimeError):\n        y.sum()")
    assert analysed(project({"test_it.py": f"import pytest\n{code}"})).conflicts == ()


@pytest.mark.parametrize(("following", "findings"), [("raise AssertionError", 0), ("print('skipped')", 1)])
def test_a_handler_hides_a_finding_only_if_the_error_is_required(project, following, findings):
    handled = f"    try:\n        y.sum().backward()\n    except RuntimeError:\n        return\n    {following}\n"
    code = NAMED["step"].format("step").replace("    y.sum().backward()\n", handled)
    assert len(analysed(project({"model.py": code})).conflicts) == findings


@pytest.mark.parametrize("callers", CALLERS.values(), ids=CALLERS)
def test_a_named_file_gets_its_findings_from_the_whole_project(project, callers):
    others = {f"other/part{number}.py": f"NUMBER = {number}\n" for number in range(130)}
    root = project({"pkg/__init__.py": "", "pkg/ops.py": SHIFT, **callers, **others})
    whole = analysed(root).conflicts
    assert [each.write.at.line for each in whole] == [5]
    assert analysed(root / "pkg/ops.py").conflicts == whole


def test_a_fault_across_two_files_is_found_among_many(project):
    others = {f"other/part{number}.py": "" for number in range(1_100)}
    root = project({"pkg/__init__.py": "", "pkg/ops.py": SHIFT, **CALLERS["import"], **others})
    assert len(analysed(root).conflicts) == 1


def test_a_budget_that_runs_out_is_reported(project, cli):
    calls = "".join(f"def f{level}(x):\n    return f{level + 1}(f{level + 1}(x))\n" for level in range(14))
    root = project({"model.py": MODULE.format("Net") + USE.format("f0") + calls, "small.py": NAMED["loss"].format("f")})
    coverage = cli("check", "--format", "json", cwd=root).json["coverage"]
    assert coverage["cut_short"] == [{"path": "model.py", "entries": "Net.forward"}]
    assert "reached its budget in model.py" in cli("check", cwd=root).stdout


def test_calls_that_cannot_be_followed_are_listed(project, cli):
    root = project({"model.py": "import absent\n" + MODULE.format("Net") + USE.format("absent.mix")})
    assert cli("check", "--format", "json", cwd=root).json["coverage"]["unfollowed"] == [
        {"path": "model.py", "line": 10}
    ]
    listed = "model.py:10: not followed: return absent.mix(self.fc(x).exp())"
    assert listed in cli("check", "--show-unfollowed", cwd=root).stdout
    assert listed not in cli("check", cwd=root).stdout
