"""A smoke test differentiates every output for every weight, which the project may never do."""

import json

import pytest

from tests.runner.forked import PYTHON

PROGRAM = """
import argparse
import torch
from torch import nn

class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        h = self.body(x).sigmoid()
        h -= 0.5
        return self.head({head_input}), h

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=5)
model = Probe()
model(torch.randn(parser.parse_args().batch, 4))[0].sum().backward({inputs})
"""


@pytest.mark.parametrize(
    ("head_input", "inputs"), [("h.detach()", ""), ("h", "inputs=[model.head.weight]")], ids=["outputs", "weights"]
)
def test_a_write_that_the_script_never_differentiates_gets_no_edit(project, cli, head_input, inputs):
    folder = project({"main.py": PROGRAM.format(head_input=head_input, inputs=inputs)})
    before = (folder / "main.py").read_text()
    cli("apply", ".", "--python", PYTHON, cwd=folder)
    assert (folder / "main.py").read_text() == before


TAKES_A_PAIR = """
from torch import nn

class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        current, previous = x
        current += self.fc(previous.tanh())
        return current, previous
"""


def test_a_tensor_that_is_guessed_in_place_of_a_pair_shows_no_fault(project, cli):
    folder = project({"cell.py": TAKES_A_PAIR})
    assert json.loads(cli("apply", ".", "--python", PYTHON, "--format", "json", cwd=folder).stdout)["findings"] == []
