"""The line that an unverified finding suggests."""

PICKY = """
import hashlib
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.fc = nn.Linear(width, width)

    def forward(self, x):
        assert not hashlib.md5(str(x.shape).encode()).hexdigest().strip("0")
        y = self.fc(x).relu()
        self.fc.weight[0] *= y.mean()
        return y
"""


def test_it_repeats_no_argument_that_has_just_failed(project, cli):
    [finding] = cli("apply", ".", "--format", "json", cwd=project({"net.py": PICKY})).json["findings"]
    assert finding["verdict"] == "advice"
    assert finding["hint"].endswith("--model 'net.py:Net(width=VALUE)' --input x=SHAPE")
