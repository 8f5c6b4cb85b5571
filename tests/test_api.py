"""The public Python names."""

import subprocess
import sys

import pytest
import torch

import inplacefix
from tests.cli.test_trace import STEP


def test_importing_the_package_loads_nothing_else_of_it():
    code = "import sys, inplacefix; print(*(name for name in sys.modules if name.startswith(('inplacefix', 'torch'))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["inplacefix"]


def test_the_context_manager_names_the_write_and_then_steps_aside(project, capsys):
    path = project({"train.py": STEP}) / "train.py"
    variables = {}
    exec(compile(STEP, path, "exec"), variables)
    with inplacefix.trace() as traced:
        variables["step"]()
    assert [(finding.code, finding.write.at.path, finding.write.at.line) for finding in traced.findings] == [
        ("IPF001", path, 6)
    ]
    printed = capsys.readouterr().err
    assert "gate += 1" in printed and "\x1b" not in printed and printed == f"{traced}\n"
    with pytest.raises(RuntimeError, match="inplace operation"):
        variables["step"]()
    with inplacefix.trace(quiet=True) as traced:
        torch.ones(1, requires_grad=True).sigmoid().backward()
    assert traced.findings == ()
