"""pytest as the command: each test is judged on its own."""

import sys

import pytest

from inplacefix.findings import Verdict
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.trial import RunOptions
from tests.runner.forked import edited

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider -p no:hypothesispytest"
OPS = """
    def gate(x):
        p = x.sigmoid()
        p *= 2
        return p
"""
TESTS = """
    import os

    import pytest
    import torch

    from ops import gate


    @pytest.mark.parametrize("size", [1, 3])
    def test_gate(size):
        x = torch.zeros(size, requires_grad=True)
        gate(x).sum().backward()
        assert torch.allclose(x.grad, torch.full((size,), 0.5))


    def test_wrong_expectation():
        gate(torch.randn(2, requires_grad=True)).sum().backward()
        assert False


    def test_that_ends_in_a_skip():
        gate(torch.randn(2, requires_grad=True)).sum().backward()
        pytest.skip()


    def test_known_failure():
        assert 1 == 2


    def test_with_other_numbers_each_time():
        torch.tensor(float(os.getpid()), requires_grad=True).square().backward()


    def test_that_torch_refuses():
        y = torch.ones(2, requires_grad=True).exp()
        y += 1
        with pytest.raises(Exception):
            y.sum().backward()
"""


def test_the_verdict_names_the_tests_and_other_failures_do_not_block_it(cli, project):
    root = project({"ops.py": OPS, "test_ops.py": TESTS})
    done = cli("apply", "ops.py", "--run", PYTEST, cwd=root)
    assert (done.returncode, "p = p * 2" in (root / "ops.py").read_text()) == (0, True), done.stdout
    assert (
        "Verified: 2 tests failed with this error and pass now: test_ops.py::test_gate[1], test_ops.py::test_gate[3]. "
        "1 test failed with this error and still fails: test_ops.py::test_wrong_expectation. "
        "1 test fails for another reason, before and after: test_ops.py::test_known_failure. "
        "Each test's values and gradients match the reference on cpu.\n"
    ) in done.stdout
    assert "loss" not in done.stdout


@pytest.mark.parametrize("option", ["", " -x"])
def test_an_edit_that_breaks_a_passing_test_is_rejected(project, option):
    other = "\n    def test_source():\n        assert 'clone' not in gate.__code__.co_names\n"
    root = project({"ops.py": OPS, "test_ops.py": TESTS.partition("    def test_wrong")[0] + other})
    trial = CommandTrial(workspace := Workspace.discover([root]), PYTEST + option, RunOptions(), cwd=root)
    [conflict] = trial.baseline().conflicts
    assert conflict.tests == ("test_ops.py::test_gate[1]", "test_ops.py::test_gate[3]")

    outcome = trial.attempt(edited(workspace, ("sigmoid()", "sigmoid().clone()"), name="ops.py"))
    assert outcome.verdict is Verdict.REJECTED
    assert outcome.reason.startswith("with the edit, test_ops.py::test_source fails: AssertionError")
