"""Which lines draw the finder's effort."""

import pytest

from inplacefix.index.spellings import write_lines

WRITES = [
    "x += y",
    "x += (y * 2)",
    "x[0] = y",
    "x[a: b]=y",
    "i:j] = 0",
    "1: n[0]] = 0",
    "if flag: x[0] = y",
    "else: x[0] = y",
    "n: int = 0; x[n] = y",
    "def fill(x): x[0] = 1",
    "batch['x'] += y",
    "batch['x'][0] = y",
    "x.add_(y)",
    "torch.add(x, y, out=x)",
    "layers += [nn.ReLU(True)]",
    "act = nn.LeakyReLU(getattr(cfg, 'slope', 0.2), True)",
    "def act(x, rate: Optional[int] = 0, inplace=True): ...",
    "nn.init.normal_(self.noise)",
    "self.weight.data.clamp_(0, 1)",
]
LOOKALIKES = [
    "sizes: Tuple[int, ...] = (1, 2)",
    "self.head: Optional[nn.Module] = None",
    "def reset(self, pool: Optional[str] = None) -> None: ...",
    "kwargs['depth'] = 3",
    "layers += [layer]",
    "states += (x,)",
    "name += f'{size}'",
    "bias = getattr(config, 'bias', True)",
    "# x -= y",
    "same = x[0] == y",
]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=repr)
@pytest.mark.parametrize("line", WRITES + LOOKALIKES)
def test_a_line_counts_if_it_can_write(line, newline):
    text = newline.join(["def forward(self, x):", f"    {line}", "    return x"])
    assert set(write_lines(text)) == ({2} if line in WRITES else set())


def test_filling_the_weights_does_not_count_where_they_are_made():
    text = "def __init__(self):\n    nn.init.zeros_(self.a)\n    self.b.data.fill_(1)\n    self.c.fill_(1)\n"
    assert write_lines(text) == [4]
