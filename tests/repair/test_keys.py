"""A flag that a YAML or JSON file sets is switched off there, if that is right for every reader of the key."""

import json
import sys

import pytest

from inplacefix.findings import Verdict
from inplacefix.pipeline.apply import repair
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from tests.repair.repairing import repair_statically, sources
from tests.repair.running import run

MAIN = """import json, torch, yaml
from torch import nn

class Net(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.thin = nn.Dropout(0.5, **cfg["drop"])

    def forward(self, x):
        return self.thin(self.fc(x).exp())

if __name__ == "__main__":
    torch.manual_seed(0)
    with open("conf/net.yaml", encoding="utf-8-sig") as file:
        cfg = yaml.safe_load(file)
    net = Net(cfg)
    for _ in range(3):
        net(torch.ones(3, 4)).sum().backward()
    print(net.fc.bias.grad)
"""
FROM_JSON = MAIN.replace("net.yaml", "net.json").replace("yaml.safe_load", "json.load")
ON = "drop:\n  inplace: true\n"


def changed(folder, paths=(".",)):
    before = sources(folder)
    repair_statically(folder, paths)
    return {path.as_posix(): data for path, data in sources(folder).items() if data != before[path]}


@pytest.mark.parametrize(
    ("template", "flag", "off"),
    [
        ("\ufeff# größe 🙂\r\ndrop:   # ours\r\n\r\n    inplace:  FLAG # saves memory\r\n", "true", "false"),
        ("{größe: 1, drop: {'inplace': FLAG}}", "True", "False"),
        ("drop:\n  inplace: !!bool FLAG", "yes", "false"),
        ("drop:\n  inplace: &unused FLAG\n", "on", "false"),
        ("fast: &fast true\ndrop:\n  inplace: FLAG\n", "*fast", "false"),
        ('\ufeff{\r\n\t"a": [true, "true"],\r\n\t"drop": {"inplace" :FLAG}\r\n}', "true", "false"),
    ],
)
def test_only_the_value_changes(project, template, flag, off):
    name, main = ("conf/net.json", FROM_JSON) if "\t" in template else ("conf/net.yaml", MAIN)
    folder = project({"main.py": main, name: template.replace("FLAG", flag).encode()})
    assert run(folder).fails_in_place
    assert changed(folder) == {name: template.replace("FLAG", off).encode()}
    ran = run(folder)
    (folder / "main.py").write_text(main.replace(', **cfg["drop"]', ""))
    assert (ran.status, ran.output) == (0, run(folder).output)


RELIES = "h = net.fc(torch.ones(3, 4))\n    nn.ReLU({})(h)\n    print(h.sum().item())\n    for _ in"
OTHER_READERS = {
    "an alias": {
        "main.py": MAIN.replace("for _ in", RELIES.format('**cfg["act"]')),
        "conf/net.yaml": "drop:\n  inplace: &fast true\nact:\n  inplace: *fast\n",
    },
    "a merged table": {
        "main.py": MAIN.replace("for _ in", RELIES.format('**cfg["act"]')),
        "conf/net.yaml": "drop: &drop\n  inplace: true\nact:\n  <<: *drop\n",
    },
    "a test": {"main.py": MAIN.replace("for _ in", "print(1 if cfg['drop']['inplace'] else 2)\n    for _ in")},
    "a variable": {
        "main.py": MAIN.replace("net = Net", "kept = cfg['drop']\n    if len(input()): nn.ReLU(**kept)\n    net = Net")
    },
    "another script": {"serve.py": "import sys, yaml\nprint(yaml.safe_load(open(sys.argv[1]))['drop']['inplace'])\n"},
    "a script that loads any file": {
        "show.py": "import sys, yaml\nprint(*yaml.safe_load(open(sys.argv[1])).values())\n"
    },
    "an alias that no Python reads": {"conf/net.yaml": "drop:\n  inplace: &on true\nloader:\n  shuffle: *on\n"},
    "a base that is merged": {"conf/net.yaml": "base: &base\n  inplace: true\ndrop:\n  <<: *base\n"},
    "an alias as a key": {"conf/net.yaml": "drop:\n  inplace: &on TRUE\n*on : 3\n"},
    "another file": {"conf/more.yaml": "fused: ${drop.inplace}\n"},
    "a library": {"main.py": MAIN.replace("net = Net", "import zoo\n    zoo.build(cfg)\n    net = Net")},
}


@pytest.mark.parametrize("reader", OTHER_READERS)
def test_a_key_with_another_reader_stays(project, reader):
    folder = project({"main.py": MAIN, "conf/net.yaml": ON} | OTHER_READERS[reader])
    assert changed(folder).keys() == {"main.py"}


@pytest.mark.parametrize(
    ("paths", "settings", "edited"),
    [
        (["main.py"], "", "main.py"),
        (["main.py", "conf/net.yaml"], "", "conf/net.yaml"),
        (["."], "exclude = ['conf/']", "main.py"),
    ],
)
def test_no_file_outside_the_given_paths_is_edited(project, paths, settings, edited):
    folder = project({"main.py": MAIN, "conf/net.yaml": ON, "pyproject.toml": f"[tool.inplacefix]\n{settings}"})
    assert changed(folder, paths).keys() == {edited}


LIT = """import lightning
from torch import nn

class Lit(lightning.LightningModule):
    def __init__(self, act, drop, last=None):
        super().__init__()
        self.fc, self.act, self.drop = nn.Linear(4, 4), act, drop

    def training_step(self, batch, index):
        h = self.fc(batch)
        return self.drop(self.act(h)).sum()
"""
LAYERS = "_target_: lit.Lit\nact: {_target_: torch.nn.ReLU, inplace: ACT}\n"
LAYERS += "drop: {_target_: torch.nn.Dropout, inplace: DROP}\n"
HYDRA = {
    "train.py": "import hydra, lightning\n\n@hydra.main(config_path='conf', config_name='config')\ndef main(cfg):\n"
    "    lightning.Trainer().fit(hydra.utils.instantiate(cfg.model))\n\nif __name__ == '__main__':\n    main()\n",
    "lit.py": LIT,
    "conf/config.yaml": "defaults:\n  - model: mlp\nfast: true\n",
    "conf/model/mlp.yaml": LAYERS.replace("ACT", "false").replace("DROP", "true"),
}


@pytest.mark.parametrize(("act", "drop"), [("true", "true"), ("'${fast}'", '"${fast}"')])
def test_a_layer_that_hydra_builds(project, act, drop):
    layers = LAYERS.replace("ACT", act)
    folder = project(HYDRA | {"conf/model/mlp.yaml": layers.replace("DROP", drop)})
    assert changed(folder) == {"conf/model/mlp.yaml": layers.replace("DROP", "false").encode()}


@pytest.mark.parametrize(
    "files",
    [
        {"lit.py": LIT.replace(".sum()", ".sum() + h.sum()")},  # with `model.act` an identity, `h` sees the dropout
        {"other.py": "class Other:\n    def __init__(self, act, drop):\n        self.layers = [drop]\n"},
        {"conf/teacher.yaml": "teacher: ${model}\n"},
    ],
)
def test_a_layer_that_another_composition_may_use_otherwise(project, files):
    assert "conf/model/mlp.yaml" not in changed(project(HYDRA | files))


def test_a_run_reads_the_edited_file(project, cli):
    folder = project({"main.py": MAIN, "conf/net.yaml": ON})
    result = cli("apply", ".", "--run", f"{sys.executable} main.py", "--format", "json", cwd=folder)
    [finding] = json.loads(result.stdout)["findings"]
    assert (finding["verdict"], finding["applied"]) == ("verified", True)
    assert (folder / "conf/net.yaml").read_text() == ON.replace("true", "false")


def test_a_smoke_test_takes_the_flag_from_the_edited_file(project):
    folder = project({"main.py": MAIN, "conf/net.yaml": ON})
    [finding] = repair(Workspace.discover([folder]), Options(cache=False)).findings
    assert (finding.verdict, finding.repair.edits[0].path.name) == (Verdict.VERIFIED, "net.yaml")


SHARED_LAYER = """import argparse, torch, yaml
from torch import nn

class Gated(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), act

    def forward(self, x):
        return self.act(self.fc(x).tanh())

class PreAct(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), act

    def forward(self, x):
        x = x - 2
        return self.fc(self.act(x)) + x

parser = argparse.ArgumentParser()
parser.add_argument("--arch", default="Gated")
args = parser.parse_args()
torch.manual_seed(0)
act = nn.ReLU(inplace=yaml.safe_load(open("net.yaml"))["inplace"])
BUILD
out = net(torch.randn(4))
out.sum().backward()
print(out)
"""


@pytest.mark.parametrize(
    "build",
    [
        'if args.arch == "Gated":\n    net = Gated(act)\nelse:\n    net = PreAct(act)',
        'net = Gated(act) if args.arch == "Gated" else PreAct(act)',
        'net = (Gated if args.arch == "Gated" else PreAct)(act)',
        'net = {"Gated": Gated, "PreAct": PreAct}[args.arch](act)',
        "net = globals()[args.arch](act)",
    ],
)
def test_a_layer_that_another_model_may_be_given_still_writes_there(project, build):
    text = SHARED_LAYER.replace("BUILD", build)
    folder = project({"main.py": text, "net.yaml": "inplace: true\n"})
    other = folder / "main.py"
    other.write_text(text.replace('default="Gated"', 'default="PreAct"'))
    before = run(folder).output
    other.write_text(text)
    changed(folder)
    assert run(folder).status == 0
    other.write_text(other.read_text().replace('default="Gated"', 'default="PreAct"'))
    assert run(folder).output == before
