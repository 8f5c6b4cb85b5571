"""Programs in which the obvious edit changes a number, through code that one pass does not reach."""

import pytest
import torch

from tests.analysis.detection.patterns import HEAD
from tests.analysis.detection.test_patterns import repaired

START = "fc = nn.Linear(4, 4)\nx = torch.randn(4, 4)\n"
HELPER = "def double(v):\n    v *= 2\n    return v\n\ndouble(fc(x).exp()).sum().backward()\n"
PROGRAMS = {
    "a caller that is no entry": HELPER
    + "class Data:\n    def __getitem__(self, i):\n        v = torch.ones(2)\n        double(v)\n        return v\n"
    "# driver\nresult = Data()[0]",
    "a helper that is passed on": HELPER + "from concurrent.futures import ThreadPoolExecutor\nresult = torch.ones(2)\n"
    "ThreadPoolExecutor(1).submit(double, result).result()",
    "an array": HELPER + "table = np.ones((2, 2))\ndouble(table[0])\nresult = torch.tensor(table)",
    "a late round": "step = 0\nwhile step < 40:\n    kept = fc(x).sigmoid()\n    out = kept\n    out *= 2\n"
    "    result = fc(out).sum()\n    if step >= 30:\n        result = result + kept.sum()\n"
    "    result.backward()\n    step += 1",
    "a late holder": "total = torch.zeros(2)\nfor step in range(200):\n    if step == 150:\n        result = total\n"
    "    total += 1",
    "a handler": "kept = fc(x).sigmoid()\nout = kept\nout *= 2\ntry:\n    torch.linalg.cholesky(-torch.eye(2))\n"
    "    result = out.sum()\nexcept RuntimeError:\n    result = kept.sum()\nresult.backward()",
    "half precision": "fc = fc.bfloat16()\nh = fc(x.bfloat16()).relu()\nh *= (x > 0).float()\n"
    "result = fc(h).sum()\nresult.backward()",
    "a retained gradient": "h = fc(x) * 2\nh.retain_grad()\nh += 1\nfc(h).sum().backward()\nresult = h.grad",
    "a decorator": "def record(f):\n    def wrapped(v):\n        record.last = f(v)\n        return record.last\n"
    "    return wrapped\n\n@record\ndef gate(v):\n    return v.sigmoid()\n\n"
    "h = gate(fc(x))\nh *= 2\nh.sum().backward()\nresult = record.last",
}
COUNTER = """class Tally:
    def __init__(self):
        self.n = torch.zeros(2)
class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.totals, self.late = torch.zeros(2), [torch.zeros(2)], None
        self.tally = Tally()
    def handed_out(self):
        return [self.total, self.totals[0], self.late, self.tally.n]
    def forward(self, x):
        if self.late is None:
            self.late = torch.zeros(2)
        {}
        return x
# driver
counter = Counter()
counter(x)
result = counter.handed_out()
counter(x)"""
PROGRAMS |= {
    f"state that is handed out: {write}": COUNTER.format(f"self.{write}")
    for write in ("total += 1", "total.add_(1)", "totals[0].add_(1)", "late.add_(1)", "tally.n.add_(1)")
}


def result_of(text):
    variables = {}
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        exec(text, variables)
    return variables["result"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_numbers_stay(project, name):
    seen, _, driver = (HEAD + START + PROGRAMS[name] + "\n").partition("# driver\n")
    _, text = repaired(project, seen, all=True)
    torch.testing.assert_close(result_of(text + driver), result_of(seen + driver))
