"""A smoke test differentiates every output for every weight, which the project may never do."""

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
