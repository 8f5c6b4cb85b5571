"""Calls that save or alias otherwise than their operation's usual form, held against torch."""

import pytest

SCRIPT = """
import torch
from torch import nn
from torch.nn import functional as F
x = torch.randn({shape}, requires_grad=True){start}
y = {call}
{target}.add_(1)
(y.sum() + x.sum()).backward()
"""
WRITES = [(" + 1", "x"), (" + 1", "y"), (".exp()", "y")]
CALLS = [
    "2 / x",
    "torch.div(2, x)",
    "nn.Conv2d(4, 4, 3, padding=1, padding_mode='circular')(x)",
    "nn.Conv2d(4, 4, 3, padding=1, padding_mode='reflect')(x)",
    "nn.GroupNorm(2, 4)(x.transpose(1, 2))",
    "F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)",
    "F.scaled_dot_product_attention(x[0], x[0], x[0])",
    "torch.einsum('abcd->badc', x)",
    "torch.einsum('abcd->ab', x)",
    "x[torch.tensor(0)]",
    "x[torch.tensor([0])]",
]
# By torch's derivatives.yaml. `tests/cuda` holds the same against the kernels.
ONLY_ON_CUDA = [
    ("2, 4", "nn.LSTMCell(4, 4){to}(x)[1]", "y"),
    ("2, 3, 4", "nn.GRU(4, 4, batch_first=True){to}(x)[0]", "x"),
    ("2, 3, 4", "nn.GRU(4, 4){to}(x)[0]", "y"),
    ("2, 2, 8, 8", "F.scaled_dot_product_attention(x{to}, x, x, dropout_p=0.1)", "y"),
]


def fails(code):
    try:
        exec(code, {})
    except RuntimeError as error:
        assert "inplace" in str(error)
        return True
    return False


@pytest.fixture
def conditions(project, cli):
    """For each script, those of its finding, or None if it has none."""

    def check(scripts):
        root = project({f"case_{number}.py": code for number, code in enumerate(scripts)})
        findings = cli("check", "--format", "json", cwd=root).json["findings"]
        found = {each["path"]: each["conflict"]["conditions"] for each in findings}
        return {code: found.get(f"case_{number}.py") for number, code in enumerate(scripts)}

    return check


def test_check_agrees_with_torch(conditions):
    scripts = [SCRIPT.format(shape="4, 4, 4, 4", start=s, call=call, target=t) for call in CALLS for s, t in WRITES]
    assert conditions(scripts) == {code: [] if fails(code) else None for code in scripts}


def test_a_save_of_cudas_kernels_counts_only_there_and_says_so(conditions):
    expected = {
        SCRIPT.format(shape=shape, start=f"{to} + 1", call=call.format(to=to), target=target): said
        for shape, call, target in ONLY_ON_CUDA
        for to, said in (("", None), (".cuda()", ["it runs on CUDA"]))
    }
    assert conditions(list(expected)) == expected
    assert not any(fails(code) for code, said in expected.items() if said is None)
