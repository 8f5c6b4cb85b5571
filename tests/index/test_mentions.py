"""What an edit rests on. A file that cannot be parsed counts against it."""

import pytest

from inplacefix.index.mentions import Mentions, Precision
from inplacefix.sources.workspace import Workspace

PRECISIONS = {
    "x = torch.zeros(1, dtype=torch.float32).to(dtype=y.dtype)": Precision.SINGLE,
    "import numpy as np\nnp.random.seed(0)": Precision.SINGLE,
    "'''No autocast, no half.'''\nx = sample.clamp(0) # amp": Precision.SINGLE,
    "x.half()": Precision.MIXED,
    "x.int()": Precision.MIXED,
    "x.to(float)": Precision.MIXED,
    "torch.tensor(np.ones(1))": Precision.MIXED,
    "from numpy import ones": Precision.MIXED,
    "torch.load(path)": Precision.MIXED,
    "getattr(torch, name)": Precision.MIXED,
    "torch.zeros(1, dtype=chosen)": Precision.MIXED,
    "x.type('torch.DoubleTensor')": Precision.MIXED,
    "print 'cannot be parsed'": Precision.MIXED,
    "from torch.cuda import amp": Precision.AUTOCAST,
    "import pytorch_lightning as pl": Precision.AUTOCAST,
    "with autocast(): print 'cannot be parsed'": Precision.AUTOCAST,
}


def mentions_in(project, code):
    root = project({"train.py": "loss.backward()", "other.py": code})
    return root, Mentions(Workspace.discover([root]))


@pytest.mark.parametrize("code", PRECISIONS)
def test_precision(project, code):
    root, mentions = mentions_in(project, code)
    assert mentions.precision(root / "train.py") is PRECISIONS[code]


def test_a_layer_is_replaced_only_from_outside(project):
    _, mentions = mentions_in(project, "self.act = mine\nnet.act   = other\nnet.action = 1")
    assert list(map(str, mentions.replacing("act"))) == ["other.py:2"]


def test_a_file_that_cannot_be_parsed_may_do_all_that_it_spells(project):
    _, mentions = mentions_in(project, "print 'old'\nnet.act = Block()\nnet.register_forward_hook(keep)")
    found = [*mentions.of("Block"), *mentions.replacing("act"), *(site.at for site in mentions.hooks)]
    assert list(map(str, found)) == ["other.py"] * 3
    assert not mentions.of("Blo")


REPLACES_ACT = {
    "model.act = spy": True,
    "model.act=spy": True,
    "model.act, model.norm = spy, other": True,
    "model.act: Callable = spy": True,
    "myself.act = spy": True,
    "setattr(model, 'act', spy)": True,
    'patch("net.Model.act")': True,
    "self.act = spy": False,
    "y = model.act(x, scale=1)": False,
    "model.action = spy": False,
    "setattr(model, 'react', spy)": False,
}


@pytest.mark.parametrize(("code", "replaces"), REPLACES_ACT.items())
def test_every_way_to_replace_an_attribute_from_outside_is_found(project, code, replaces):
    assert bool(mentions_in(project, code)[1].replacing("act")) == replaces
