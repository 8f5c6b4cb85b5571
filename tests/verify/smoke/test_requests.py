"""From the user's flags, or from what the analysis saw, to a plan."""

from pathlib import Path

import pytest

from inplacefix.errors import UsageError
from inplacefix.findings import Subject
from inplacefix.probe.wire.plans import InputFacts
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.flags import model_request, parse_inputs
from inplacefix.verify.smoke.recipes import requests_for


@pytest.mark.parametrize(
    ("expression", "model", "member"),
    [
        ("Net", "Net()", ""),
        ("Net(3, mask=2x5:bool)", "Net(3, mask=2x5:bool)", ""),
        ("Net(act=nn.ReLU()).blocks[-1].step", "Net(act=nn.ReLU())", ".blocks[-1].step"),
        ("Net(3).double()", "Net(3).double()", ""),
        ("zoo()['a)']", "zoo()['a)']", ""),
        ("Scale.apply", "Scale.apply", ""),
    ],
)
def test_a_model_and_what_is_called_on_it(project, expression, model, member):
    root = project({"net.py": ""})
    plan = model_request(f"{root / 'net.py'}:{expression}", Workspace.discover([root])).plan
    assert (plan.model, plan.member) == (model, member)


def test_inputs_by_position_and_by_name():
    inputs = parse_inputs(["2x3", " mask = 2x5:bool", "a == b", "dict(a=1)"])
    assert inputs == {"*0": "2x3", "mask": "2x5:bool", "*2": "a == b", "*3": "dict(a=1)"}
    with pytest.raises(UsageError, match="given twice"):
        parse_inputs(["x=1", "x=2"])


def unknown(truthy=None, **attributes):
    return {"unknown": {"attrs": attributes, "items": [], "truthy": truthy}}


def tensor(shape, grad):
    return {"tensor": {"dtype": None, "shape": shape, "grad": grad, "leaf": False}}


def test_recipes_become_expressions_fields_and_facts():
    constructor = {
        "sizes": {"tuple": [{"dict": [["a", float("inf")]]}]},
        "act": {"new": {"ref": "torch.nn.ReLU"}, "args": [True], "kwargs": {}},
        "block": {"ref": "Block", "path": "/project/layers.py"},
        "cfg": unknown(width=8, use_skip=unknown(True), depth=unknown()),
        "head": unknown(True),
        "other": unknown(),
    }
    arguments = {"x": tensor([2, 4], False), "h": tensor(None, True)}
    [request] = requests_for(Subject(Path("/project/net.py"), "Net", "step", constructor, arguments), Path("/project"))
    assert str(request.plan) == (
        "Net(sizes=({'a': float('inf')},), act=nn.ReLU(True), block=from_file('layers.py').Block, "
        "cfg=AnyConfig(width=8, use_skip=True)).step on x=2x4:nograd"
    )
    assert (request.wanted_settings, request.wanted_inputs) == (("head",), {"h": InputFacts(grad=True)})
