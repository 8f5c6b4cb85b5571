"""A tensor that is a leaf in the smoke test may be a computed one in the program."""

import pytest

from tests.runner.forked import PYTHON

FUNCTION = """
import torch
from torch import nn

def settle(layer, h):
    for _ in range(3):
        w = layer.weight
        w *= 0.8
        h = torch.tanh(nn.functional.linear(h, w))
    return h

layer = nn.Linear(4, 4)
forward = lambda x: settle(layer, x)
"""
MODULE = """
import torch
from torch import nn

class Settle(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, h):
        self.fc.weight.mul_(0.8)
        return torch.tanh(h + self.fc.weight.sum(0))

forward = Settle()
layer = forward.fc
"""
TRAINS = """
import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=5)
batch = parser.parse_args().batch

class Symmetric(nn.Module):
    def forward(self, w):
        return w + w.T

nn.utils.parametrize.register_parametrization(layer, "weight", Symmetric())
with nn.utils.parametrize.cached():
    forward(forward(torch.randn(batch, 4))).sum().backward()
"""


@pytest.mark.parametrize("definition", [FUNCTION, MODULE], ids=["function", "module"])
def test_a_write_to_a_computed_weight_keeps_its_gradient(project, cli, definition):
    folder = project({"main.py": definition + TRAINS})
    before = (folder / "main.py").read_text()
    result = cli("apply", ".", "--python", PYTHON, cwd=folder)
    assert "writes to a parameter" in result.stdout
    assert (folder / "main.py").read_text() == before
