"""What is kept of a file: which lines draw the finder's effort, and what it defines."""

from pathlib import Path

import pytest

from inplacefix.index.summary import summary_of
from inplacefix.sources.source_file import SourceFile

WRITES = [
    "x += y",
    "x += (y * 2)",
    "x[0] = y",
    "x[a: b]=y",
    "x[i:j], n = 0, 1",
    "x[1: n[0]] = 0",
    "if flag: x[0] = y",
    "x @= y",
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
    "setattr(layer, 'inplace', flag)",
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
    "'x += y, inplace'",
    "state[f'{name}.bias'] = bias",
    "states += (outputs[1],)",
]


def summary(text):
    return summary_of(SourceFile(Path("a.py"), text.encode()))


def write_lines(text):
    return summary(text).write_lines


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=repr)
@pytest.mark.parametrize("line", WRITES + LOOKALIKES)
def test_a_line_counts_if_it_can_write(line, newline):
    text = newline.join(["def forward(self, x):", f"    {line}", "    return x"])
    assert set(write_lines(text)) == ({2} if line in WRITES else set())


def test_filling_the_weights_does_not_count_where_they_are_made():
    text = "def __init__(self):\n    nn.init.zeros_(self.a)\n    self.b.data.fill_(1)\n    self.c.fill_(1)\n"
    assert write_lines(text) == [4]


@pytest.mark.parametrize("code", ["if flag: pass\nelse: x[0] = y", "pass\nx[\n  i:j] = 0"])
def test_a_write_counts_however_its_statement_is_laid_out(code):
    assert write_lines(code) == [2]


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("(a +\n b).backward()", (2,)),
        ("torch.autograd.grad(a, b)", (1,)),
        ("w.requires_grad = flag\nw.requires_grad_()", (1, 2)),
        ("w.requires_grad = False\nw.requires_grad_(False)", ()),
        ("'loss.backward()'  # loss.backward()", ()),
        ("def backward(ctx, grad): ...", ()),
        ("Trainer().fit(model)", (0,)),
        ("def training_step(self): ...", (0,)),
        ("print 'cannot be parsed'", (0,)),
    ],
)
def test_training_lines(code, lines):
    assert summary(code).training_lines == lines


def test_a_definition_knows_its_bases_parameters_and_users():
    found = summary(
        "class Block(nn.Module, metaclass=Meta):\n"
        "    def __init__(self, width, depth=f(1, 2), *, act): self.act = nn.ReLU(True)\n"
        "def stage(): return Block(1)\n"
        "def net(): return stage()\n"
        "def other(): 'No Block is used here.'\n"
    )
    block = found.definitions[0]
    assert (block.bases, block.parameters, block.required) == (("nn.Module",), ("width", "depth"), ("width", "act"))
    assert block.sets_flag
    assert found.leading_to({"Block"}) == {"Block", "stage", "net"}


def test_summarising_does_not_make_a_file_keep_its_tree():
    source = SourceFile(Path("a.py"), b"x += y")
    assert summary_of(source) is summary_of(source)
    assert not source.holds_tree
