"""Faults that depend on time, on decorators, on configuration files or on what a library attaches."""

import pytest

from inplacefix.analysis import finder
from inplacefix.findings import Evidence
from inplacefix.sources.workspace import Workspace

HEAD = "import functools, os\nimport torch, yaml\nfrom torch import nn\n\n"


def net(forward, init="", decorator=""):
    body = "".join(f"        {line}\n" for line in forward.splitlines())
    return (
        f"class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"        self.fc = nn.Linear(4, 4)\n        {init}\n\n    {decorator}\n    def forward(self, x):\n{body}"
    )


def unrolled(loop, condition):
    return net(
        f"for {loop}:\n    x = self.fc(x).tanh()\n    if {condition}:\n        x *= 0.5  # write\nreturn x",
        "self.every = 40",
    )


def decorated(wrapper, use="@wrap"):
    made = (
        f"def wrap(method):\n    @functools.wraps(method)\n    def wrapper(self, given):\n{wrapper}    return wrapper\n"
    )
    factory = "def wrap_by(size):\n" + "".join(f"    {line}\n" for line in made.splitlines()) + "    return wrap\n"
    return (factory if "(" in use else made) + net("return self.fc(x).softmax(-1)", decorator=use)


ONCE = "Net()(torch.rand(3, 4)).sum().backward()"
TWICE = "net = Net()\n(net(torch.rand(3, 4)) + net(torch.rand(3, 4))).sum().backward()"
CLEANED = "        result = method(self, given)\n        result.nan_to_num_()  # write\n        return result\n"
KEPT = "if self.level is None:\n    self.level = self.fc(x)\nelse:\n    self.level {}\nreturn self.level * self.fc(x)"
BANK = """\
class Bank:
    def __init__(self):
        self.rows = torch.zeros(3, 4)

    def put(self, rows):
        self.rows[:] = rows.detach()  # write
"""
PROGRAMS = {
    "one late round": (unrolled("step in range(100)", "step == 49"), ONCE),
    "a round past the usual limit": (unrolled("step in range(500)", "step == 2 * self.every"), ONCE),
    "every fortieth round": (unrolled("step in range(100)", "(step + 1) % self.every == 0"), ONCE),
    "every fortieth round but the first": (unrolled("step in range(100)", "step and step % 40 == 0"), ONCE),
    "a listed round": (unrolled("step, _ in enumerate([0] * 100)", "step in (70, 80) and x.dim() > 1"), ONCE),
    "a round that never comes": (unrolled("step in range(100)", "step == 100").replace("# write", ""), ONCE),
    "maximum along NumPy's axis": (net("top, _ = self.fc(x).max(axis=1)\ntop[0] = 0\nreturn top"), ONCE),
    "write that two answers lead to": (
        net(
            "kept = [self.fc(x).relu() for n in range(self.size - 1) if self.wiring[n]]\n"
            "y = kept[0] if len(kept) == 1 else torch.cat(kept)\ny += 1  # write\nreturn y",
            "self.size, self.wiring = size, wiring",
        ).replace("(self):", "(self, size, wiring):"),
        ONCE.replace("Net()", "Net(2, [1])"),
    ),
    "option that only an assertion lists": (
        net(
            "y = self.fc(x).exp()\nif self.mode == 'plain':\n    y = y + 1\nelif self.mode == 'fast':\n"
            "    y += 1  # write\nreturn y",
            "assert mode in ('plain', 'fast')\n        self.mode = mode",
        ).replace("(self):", "(self, mode='plain'):"),
        ONCE.replace("Net()", "Net('fast')"),
    ),
    "layer that is added to a library": (
        "class Gate(nn.Module):\n    def forward(self, x):\n        return x.sigmoid()\n\ntorch.utils.Gate = Gate\n"
        + net("y = self.gate(self.fc(x))\ny += 1  # write\nreturn y", "self.gate = torch.utils.Gate()"),
        "net = Net()\ndel torch.utils.Gate\nnet(torch.rand(3, 4)).sum().backward()",
    ),
    "decorator that switches gradients off": (
        "def frozen(method):\n    return torch.no_grad()(method)\n\n@frozen\n"
        "def centred(h):\n    h = h.sigmoid()\n    h -= 0.5\n    return h\n\n"
        + net("return self.fc(centred(self.fc(x)))"),
        ONCE,
    ),
    "decorator": (decorated(CLEANED), ONCE),
    "decorator with arguments": (decorated(CLEANED, "@wrap_by(3)"), ONCE),
    "decorator that copies": (decorated(CLEANED.replace("given)", "given).clone()").replace("# write", "")), ONCE),
    "refilled buffer": (
        net(
            "self.draw.normal_()  # write\nreturn self.fc(x) * self.draw", "self.register_buffer('draw', torch.ones(4))"
        ),
        TWICE,
    ),
    "state that the second call adds to": (net(KEPT.format("+= self.fc(x)  # write"), "self.level = None"), TWICE),
    "state that the second call replaces": (net(KEPT.format("= self.level + 1"), "self.level = None"), TWICE),
    "bank in a plain object": (
        BANK + net("self.bank.put(x)\nreturn self.fc(x) @ self.bank.rows.T", "self.bank = Bank()"),
        TWICE,
    ),
    "method that leaves the write to a helper": (
        "def halve(p):\n    p /= 2  # write\n    return p\n\n"
        "class Objective:\n    def compute(self, model, batch):\n        return halve(model(**batch).exp()).mean()\n",
        "Objective().compute(nn.Linear(4, 4), {'input': torch.rand(3, 4)}).backward()",
    ),
    "a similarity of plain data": (
        "def cosine(x):\n    x /= x.norm(dim=1, keepdim=True)\n    return x @ x.T\n",
        "cosine(torch.rand(3, 4))",
    ),
    "prepared data with its statistic": (
        "def scaled(x):\n    size = x.norm(dim=0)\n    x /= size\n    return x, size\n",
        "scaled(torch.rand(3, 4))",
    ),
    "a layer with a backward of the project's own": (
        "class Spike(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, v):\n        return v.round()\n"
        "    @staticmethod\n    def backward(ctx, grad):\n        return grad\n\n"
        "class Fire(nn.Module):\n    def forward(self, v):\n        z = Spike.apply(v).exp()\n"
        "        z += 1  # write\n        return z\n",
        "Fire()(torch.rand(3, 4, requires_grad=True)).sum().backward()",
    ),
    "hooks on a deep tree": (
        "def attach(layer):\n    for child in layer.children():\n        attach(child)\n"
        "    if not list(layer.children()):\n        layer.register_full_backward_hook(print)\n\n"
        + net(
            "y = self.deep[0][0][0](x)\ny += 1  # write\nreturn y",
            "self.deep = nn.Sequential(nn.Sequential(nn.Sequential(nn.Linear(4, 4))))\n        attach(self)",
        ),
        ONCE,
    ),
}


def conflicts(folder, **options):
    analysis = finder.analyse(Workspace.discover([folder]), cache=False, **options)
    assert analysis.coverage.internal_errors == ()
    return analysis.conflicts


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_finder_agrees_with_torch(project, name):
    definitions, driver = PROGRAMS[name]
    text = HEAD + definitions
    marked = {number for number, line in enumerate(text.splitlines(), 1) if line.endswith("# write")}
    if marked:
        with pytest.raises(RuntimeError, match=r"in-?place"):
            exec(f"{text}\n{driver}", {})
    else:
        exec(f"{text}\n{driver}", {})

    assert {each.write.at.line for each in conflicts(project({"model.py": text}))} == marked


def test_a_script_that_only_prints_a_loss_does_not_clear_it(project):
    script = "\nif __name__ == '__main__':\n    print(Net()(torch.rand(3, 4)))\n"
    loss = net("p = x.sigmoid()\np *= 0.5\nreturn p.mean()").replace("nn.Linear(4, 4)", "None")
    assert len(conflicts(project({"loss.py": HEAD + loss + script}))) == 1


@pytest.mark.parametrize("call", ["self.graph(x)", "self.rnn(x)[0]"])
def test_a_layer_makes_a_tensor_of_a_librarys_batch(project, call):
    model = net(f"y = {call}.relu()\ny *= 0.5\nreturn y", "self.graph, self.rnn = graphs.Conv(4), nn.LSTM(4, 4)")
    script = "\nNet()(graphs.Data('cora').x).sum().backward()\n"
    [conflict] = conflicts(project({"train.py": "import graphs\n" + HEAD + model + script}))
    assert conflict.backward_at


def test_a_second_call_is_no_fault_where_the_project_makes_one(project):
    options = "import argparse\nargparse.ArgumentParser().parse_args()\n"
    folder = project({"train.py": HEAD + PROGRAMS["refilled buffer"][0] + options + ONCE})
    assert conflicts(folder) == ()
    assert [each.evidence for each in conflicts(folder, evidence=Evidence.ASSUMED)] == [Evidence.ASSUMED]


BLOCK = """\
class Block(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), getattr(nn, settings["block"]["act"])()

    def forward(self, x):
        y = self.act(self.fc(x))
        y += x
        return y

def build():
    with open(os.path.join("conf", "net.yaml")) as file:
        return Block(yaml.safe_load(file))
"""


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("block:\n  act: Tanh\n", 1),
        ("\ufeffbase: &base\r\n  act: 'Tanh'  # saves its result\r\nblock:\r\n  <<: *base\r\n", 1),
        ("name: Tanh\nblock:\n  act: ${name}\n", 1),
        ("a: &a\n  act: Tanh\nb: &b\n  act: GELU\nblock:\n  <<: [*a, *b]\n", 1),
        ("block:\n  act: GELU\n", 0),
        ("block: &self\n  act: *self\n", 0),
        ("block: [unclosed\n", 0),
    ],
)
def test_a_layer_named_in_yaml(project, content, count):
    assert len(conflicts(project({"model.py": HEAD + BLOCK, "conf/net.yaml": content}))) == count


HYDRA = {
    "train.py": "import hydra, lightning\n\n@hydra.main(config_path='conf', config_name='config')\ndef main(cfg):\n"
    "    lightning.Trainer().fit(hydra.utils.instantiate(cfg.model))\n\nif __name__ == '__main__':\n    main()\n",
    "lit.py": "import lightning\nfrom torch import nn\n\nclass Lit(lightning.LightningModule):\n"
    "    def __init__(self, drop):\n        super().__init__()\n"
    "        self.net = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), drop)\n\n"
    "    def training_step(self, batch, index):\n        return self.net(batch[0]).sum()\n",
    "conf/experiment/safe.yaml": "# @package _global_\nmodel:\n  drop:\n    inplace: false\n",
    "conf/model/mlp.yaml": "_target_: lit.Lit\ndrop:\n  _target_: torch.nn.Dropout\n  inplace: true\n",
}


@pytest.mark.parametrize(
    ("config", "conditions"),
    [
        ("defaults:\n  - model: mlp\n", [("conf/model/mlp.yaml:4 sets model.drop.inplace",)]),
        ("defaults:\n  - model: mlp\nmodel:\n  drop:\n    inplace: off\n", []),
        ("defaults:\n  - model: mlp\n  - experiment: safe\n", []),
        ("defaults:\n  - model: mlp\n  - override model: other\n", []),
        (
            "defaults:\n  - _self_\n  - model/mlp\nmodel:\n  drop:\n    inplace: false\n",
            [("conf/model/mlp.yaml:4 sets model.drop.inplace",)],
        ),
    ],
)
def test_a_flag_that_hydra_sets_is_named_with_its_line(project, config, conditions):
    assert [each.conditions for each in conflicts(project(HYDRA | {"conf/config.yaml": config}))] == conditions


@pytest.mark.parametrize(
    "change", ["cfg.model.drop.inplace = False", "OmegaConf.update(cfg, 'model.drop.inplace', False)"]
)
def test_a_flag_that_the_code_switches_off_again(project, change):
    script = "from omegaconf import OmegaConf\n" + HYDRA["train.py"].replace("(cfg):\n", f"(cfg):\n    {change}\n")
    assert conflicts(project(HYDRA | {"train.py": script, "conf/config.yaml": "defaults:\n  - model: mlp\n"})) == ()


@pytest.mark.parametrize(
    "text",
    [
        "Path('c.json').read_text()",
        "(Path(__file__).resolve().parent / 'c.json').read_text()",
        "Path(__file__).with_name('c.json').open().read()",
        "open(Path('.', 'c.json')).read()",
    ],
)
@pytest.mark.parametrize(("flag", "conditions"), [("false", []), ("true", [("c.json:1 sets inplace",)])])
def test_a_flag_from_a_file_that_pathlib_reads(project, text, flag, conditions):
    model = net("return self.tail(x.exp())", "self.tail = nn.Dropout(inplace=cfg['inplace'])")
    model = model.replace("__init__(self)", "__init__(self, cfg)")
    script = f"Net(json.loads({text}))(torch.ones(2, requires_grad=True)).sum().backward()\n"
    files = {"model.py": f"import json\nfrom pathlib import Path\n{HEAD}{model}\n{script}"}
    found = conflicts(project(files | {"c.json": f'{{"inplace": {flag}}}'}))
    assert [each.conditions for each in found] == conditions


FROZEN = """import lightning

class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(4, 4), nn.Linear(4, 1)

    def setup(self, stage):
        self.LAYER.requires_grad_(False)

    def forward(self, x):
        h = self.encoder(x).sigmoid()
        h += 1
        return self.head(h)

    def training_step(self, batch, index):
        return self(batch).sum()
"""


@pytest.mark.parametrize(("layer", "count"), [("encoder", 0), ("head", 1)])
def test_a_layer_that_lightnings_setup_freezes(project, layer, count):
    assert len(conflicts(project({"lit.py": HEAD + FROZEN.replace("LAYER", layer)}))) == count


def test_aliases_that_multiply_come_to_an_end(project):
    levels = "".join(f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 11))
    folder = project(HYDRA | {"conf/config.yaml": f"model:\n  a0: &a0 [1]\n{levels}"})
    assert finder.analyse(Workspace.discover([folder]), cache=False).coverage.internal_errors == ()


@pytest.mark.parametrize(("call", "count"), [("model.keep_inputs_alive()", 1), ("model.describe()", 0)])
def test_a_hook_that_an_installed_base_class_attaches(project, tmp_path, monkeypatch, call, count):
    package = tmp_path / "site" / "transformers"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        "from torch import nn\nclass Base(nn.Module):\n    def describe(self):\n        print(self)\n"
        "    def keep_inputs_alive(self):\n"
        "        self.words.register_forward_hook(lambda layer, given, output: output.requires_grad_(True))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    model = net("h = self.words(x)\nh += 1\nreturn self.fc(h)", "self.words = nn.Embedding(9, 4)")
    script = f"model = peft.get_peft_model(Net(), None)\n{call}\nmodel(torch.arange(3)).sum().backward()\n"
    text = f"{HEAD}import peft, transformers\n{model.replace('nn.Module', 'transformers.Base')}{script}"
    assert len(conflicts(project({"main.py": text}))) == count
