"""The write is in an installed package, and the repair goes into the user's file."""

import os
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY

SCRIPT = """
    import torch
    from zoo import Block, network

    torch.manual_seed(0)
    model = {build}
    seen = []
    {hook}
    model(torch.ones(3, 4).cumsum(0).requires_grad_() * 1).sum().backward()
    print(len(seen))
"""
HOOK = "model{}.register_full_backward_hook(lambda layer, inputs, outputs: seen.append(outputs))"


@pytest.fixture
def repaired(cli, project, tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    plain = "def network():\n    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4))\n"
    (site / "zoo.py").write_text(library := (REPOSITORY / "tests/live/models.py").read_text() + plain)
    env = {"PYTHONPATH": os.pathsep.join((str(site), os.environ.get("PYTHONPATH", "")))}

    def repair(build, hook, *options):
        root = project({"main.py": SCRIPT.format(build=build, hook=hook)})
        [finding] = cli("apply", ".", *options, "--format", "json", cwd=root, env=env).json["findings"]
        if finding["applied"]:
            assert cli("check", cwd=root, env=env).returncode == 0
            assert subprocess.check_output([sys.executable, "main.py"], cwd=root, env=os.environ | env) == b"1\n"
        assert (site / "zoo.py").read_text() == library
        return finding, (root / "main.py").read_text()

    return repair


def test_a_residual_add_gets_the_call_and_the_dependency_is_said(repaired):
    """As SHAP does, the hooks keep a layer's output, and change the gradient by it."""
    hooks = (
        "model.norm.register_full_backward_hook(lambda layer, given, outputs: (given[0] * seen[0],))\n    "
        "model.norm.register_forward_hook(lambda layer, inputs, output: seen.append(output.detach()))"
    )
    finding, text = repaired("Block().eval()", hooks, "--run", f"{sys.executable} main.py")
    assert "the hooks are meant to see each tensor as it was before the write" in finding["reason"]
    assert "import inplacefix\n\ntorch.manual_seed(0)\nmodel = inplacefix.out_of_place(Block()).eval()\n" in text
    assert (finding["verdict"], finding["conflict"]["hook_at"]["line"]) == ("verified", 7)
    assert "run-time dependency" in finding["repair"]["title"]


def test_without_a_run_the_call_is_only_advised(repaired):
    finding, text = repaired("Block()", HOOK.format(".norm"), "--no-verify")
    assert ("inplacefix" in text, finding["conflict"]["hook_at"]["line"]) == (False, 7)
    assert "`inplacefix.out_of_place`" in finding["advice"][0]
    assert "--run 'python main.py'" in finding["hint"]


def test_one_flag_is_switched_off_after_construction(repaired):
    _, text = repaired("network()", HOOK.format("[0]"), "--no-verify")
    assert "model = network()\nmodel[1].inplace = False\n" in text


def test_a_hook_that_saves_the_tensor_gets_a_copy(repaired):
    hook = "model[0].register_forward_hook(lambda layer, inputs, output: seen.append(output.sin()))"
    finding, text = repaired(
        "network()", f"{hook}\n    model.register_forward_hook(lambda m, i, out: out + seen[0])", "--no-verify"
    )
    assert (finding["applied"], "output.clone().sin()" in text, "inplacefix" in text) == (True, True, False)
