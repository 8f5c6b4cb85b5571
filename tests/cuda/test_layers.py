"""`check` reports a write to a layer's input or result exactly where CUDA's kernels make backward fail."""

PROGRAM = """
import torch
from torch import nn
from torch.nn import functional as F

layer = {layer}.cuda()
x = torch.rand({shape}, device="cuda", requires_grad=True) * 2
y = {call}
{target}.mul_(2)
y.sum().backward()
"""
IMAGE, SEQUENCE, PLAIN, FIRST = "2, 8, 8, 8", "5, 2, 8", "layer(x)", "layer(x)[0]"
LAYERS = [
    *[
        (f"nn.{layer}", IMAGE, PLAIN)
        for layer in (
            *("Conv2d(8, 8, 3)", "Conv2d(8, 8, 3, groups=8)", "ConvTranspose2d(8, 8, 3)", "Linear(8, 8)"),
            *("BatchNorm2d(8)", "BatchNorm2d(8).eval()", "InstanceNorm2d(8)", "GroupNorm(2, 8)", "LayerNorm(8)"),
            *("RMSNorm(8)", "Dropout()", "Dropout2d()", "MaxPool2d(2)", "AdaptiveAvgPool2d(2)", "Softmax(-1)"),
            *("ReLU()", "GELU()", "PReLU()", "LogSigmoid()", "Upsample(scale_factor=2, mode='bilinear')"),
        )
    ],
    *[(f"nn.{kind}(8, 8)", SEQUENCE, FIRST) for kind in ("RNN", "GRU", "LSTM")],
    *[(f"nn.{kind}(8, 8, batch_first=True)", SEQUENCE, FIRST) for kind in ("RNN", "GRU", "LSTM")],
    ("nn.GRU(8, 8)", SEQUENCE, "layer(x)[1]"),
    ("nn.LSTM(8, 8)", SEQUENCE, "layer(x)[1][0]"),
    ("nn.LSTM(8, 8)", SEQUENCE, "layer(x)[1][1]"),
    ("nn.GRUCell(8, 8)", "2, 8", PLAIN),
    ("nn.LSTMCell(8, 8)", "2, 8", FIRST),
    ("nn.LSTMCell(8, 8)", "2, 8", "layer(x)[1]"),
    ("nn.MultiheadAttention(8, 1)", SEQUENCE, "layer(x, x, x)[0]"),
    ("nn.TransformerEncoderLayer(8, 1, 8)", SEQUENCE, PLAIN),
    ("nn.Identity()", IMAGE, "F.scaled_dot_product_attention(x, x, x)"),
    ("nn.Identity()", IMAGE, "F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)"),
    ("nn.Identity()", IMAGE, "x.exp().cpu()"),
]


def fails(code):
    try:
        exec(code, {})
    except RuntimeError as error:
        if "modified by an inplace operation" not in str(error):
            raise
        return True
    return False


def test_check_agrees_with_the_kernels(project, cli):
    cases = {
        f"{layer}: {call}, then a write to {target}": PROGRAM.format(layer=layer, shape=shape, call=call, target=target)
        for layer, shape, call in LAYERS
        for target in "xy"
    }
    folder = project({f"case_{number}.py": code for number, code in enumerate(cases.values())})
    reported = {each["path"] for each in cli("check", "--format", "json", cwd=folder).json["findings"]}
    found = {name for number, name in enumerate(cases) if f"case_{number}.py" in reported}
    failing = {name for name, code in cases.items() if fails(code)}
    assert (sorted(failing - found), sorted(found - failing)) == ([], [])
