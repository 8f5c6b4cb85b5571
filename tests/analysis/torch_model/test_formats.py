"""The lists of operations that keep a dtype or strides, held against torch."""

import pytest
import torch
from torch.nn import functional as F

from inplacefix.analysis.torch_model import formats

BINARY = formats.words(
    """add sub mul div remainder fmod floor_divide eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor logical_and
    logical_or logical_xor maximum minimum pow"""
)
CALLS = {
    "clamp": lambda x, y: x.clamp(0, 1),
    "clamp_min": lambda x, y: x.clamp_min(y),
    "clamp_max": lambda x, y: x.clamp_max(y),
    "lerp": lambda x, y: x.lerp(y, 0.5),
    "addcmul": lambda x, y: x.addcmul(y, y),
    "addcdiv": lambda x, y: x.addcdiv(y, y),
    "threshold": lambda x, y: F.threshold(x, 0.1, 0),
    "dropout1d": lambda x, y: F.dropout1d(x[0])[None],
    "linear": lambda x, y: F.linear(x, torch.ones(5, 5)),
    "bmm": lambda x, y: x[0].bmm(x[0].mT),
    "softmax": lambda x, y: x.softmax(1),
    "log_softmax": lambda x, y: x.log_softmax(1),
    "cumsum": lambda x, y: x.cumsum(1),
    "embedding": lambda x, y: F.embedding(x.long(), torch.ones(3, 2)),
    "masked_fill": lambda x, y: x.masked_fill(y > 1, 0),
}


def call(name, x, y):
    if name in CALLS:
        return CALLS[name](x, y)
    x, y = (x.long(), y.long()) if name.startswith("bitwise") else (x, y)
    function = getattr(F, name, None) or getattr(torch, name)
    return function(x, y) if name in BINARY else function(x, training=True) if "dropout" in name else function(x)


def permuted():
    return torch.rand(2, 4, 5, 3).permute(0, 3, 1, 2) + 1, torch.rand(2, 3, 4, 5) + 1


@pytest.mark.parametrize("name", sorted(formats.KEEP_STRIDES))
def test_the_result_is_laid_out_as_the_first_operand(name):
    x, y = permuted()
    assert call(name, x, y).stride()[1:] == x.stride()[1:]
    assert call(name, y, x).is_contiguous()


@pytest.mark.parametrize("name", sorted(formats.GIVE_CONTIGUOUS))
def test_the_result_is_contiguous(name):
    assert call(name, *permuted()).is_contiguous()


@pytest.mark.parametrize("device", ["CPU", "CUDA"])
def test_autocast_changes_none_of_those_that_keep_their_dtype(device):
    cast = {name.removeprefix("aten::").partition(".")[0] for name in registered(f"Autocast{device}")}
    assert "linear" in cast
    assert cast & formats.KEEP_DTYPE_UNDER_AUTOCAST <= {"cat"}  # which it promotes, as torch does anyway


def registered(key):
    return torch._C._dispatch_get_registrations_for_dispatch_key(key)
