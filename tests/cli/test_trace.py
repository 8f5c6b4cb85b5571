"""`trace` and `apply --run` on the commands that people train with."""

import os
import shlex
from pathlib import Path

import pytest

from tests.repair.repairing import sources
from tests.runner.forked import IS_OLD, PYTHON

STEP = """\
import torch

def step(*rank):
    weight = torch.ones(3, requires_grad=True)
    gate = weight.sigmoid()
    gate += 1
    gate.sum().backward()
"""
MAIN = STEP + "\nif __name__ == '__main__':\n    step()\n"
BIN = Path(PYTHON).parent
LAUNCHES = {
    "script": ({"train.py": MAIN}, [PYTHON, "train.py"]),
    "module": ({"train.py": MAIN}, [PYTHON, "-m", "train"]),
    "shell": ({"train.py": MAIN, "go.sh": "PYTHONPATH=. python train.py\n"}, ["sh", "go.sh"]),
    "torchrun": ({"train.py": MAIN}, [BIN / "torchrun", "--standalone", "--nproc_per_node=2", "train.py"]),
    "pytest": ({"train.py": STEP, "test_it.py": "from train import step as test_step\n"}, [BIN / "pytest"]),
    "spawn": ({"train.py": MAIN.replace("    step()", "    torch.multiprocessing.spawn(step)")}, [PYTHON, "train.py"]),
}
ENDLESS = """\
import os, shutil, torch
from torch import nn

shutil.rmtree("runs", ignore_errors=True)
os.makedirs("runs")
log = open("train.log", "w")

class Net(nn.Linear):
    def forward(self, x):
        y = super().forward(x).relu()
        y += x
        return y

net = Net(4, 4)
optimizer = torch.optim.SGD(net.parameters(), 0.01)
while True:
    optimizer.zero_grad()
    net(torch.randn(2, 4)).pow(2).mean().backward()
    optimizer.step()
    print("step", file=log, flush=True)
    torch.save(net.state_dict(), "last.pt")
"""


@pytest.mark.parametrize("launch", LAUNCHES)
def test_names_the_write_under_each_launcher(project, cli, launch):
    if IS_OLD and launch == "pytest":
        pytest.skip("the old environment has no pytest")
    files, command = LAUNCHES[launch]
    env = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    result = cli("trace", "--format", "json", "--", *command, cwd=project(files), env=env)
    assert result.returncode == 1, result.stderr
    assert [(found["path"], found["line"], found["saved_at"]["line"]) for found in result.json["findings"]] == [
        ("train.py", 6, 5)
    ]


@pytest.mark.parametrize("isolation", ["", "guards"])
def test_an_endless_script_is_repaired_and_its_files_are_intact(project, cli, isolation):
    folder = project({"train.py": ENDLESS, "runs/old/best.pt": "best", "train.log": "history", "last.pt": "last"})
    before, env = sources(folder), {"INPLACEFIX_ISOLATION": isolation}

    assert "train.py:11" in cli("trace", "--", PYTHON, "train.py", cwd=folder, env=env).stdout
    assert (
        "y = y + x"
        in cli("apply", ".", "--require-verified", "--dry-run", "--python", PYTHON, cwd=folder, env=env).stdout
    )
    assert sources(folder) == before

    result = cli("apply", ".", "--run", shlex.join([PYTHON, "train.py"]), cwd=folder, env=env)
    assert "(1 verified)" in result.stdout
    assert "3 times" in result.stdout
    assert "raise --steps" in result.stdout
    assert sources(folder) == before | {Path("train.py"): ENDLESS.replace("y += x", "y = y + x").encode()}


def test_a_command_that_fails_for_another_reason_is_no_clean_bill(project, cli):
    result = cli("trace", "--", PYTHON, "train.py", cwd=project({"train.py": "import torch\nopen('data.csv')\n"}))
    assert result.returncode == 2
    assert "data.csv" in result.stderr.splitlines()[-1]


HEALTHY = """\
import time, torch

def test_training(passes=100):
    for _ in range(passes):
        torch.ones(1, requires_grad=True).sigmoid().backward()
"""
TRAIN = [PYTHON, "train.py"]
STOPS = {
    "steps": ("test_training()", ["--steps", "2"], {}, "after 2 backward passes. To let it go on, raise --steps."),
    "time": ("time.sleep(300)", ["--timeout", "0.5"], {}, "after 0.5 s. To let it go on, raise --timeout."),
    "memory": ("time.sleep(300)", [], {"INPLACEFIX_MEMORY": "0.05"}, "To let it go on, raise INPLACEFIX_MEMORY."),
}


@pytest.mark.parametrize("mode", ["trace", "apply"])
@pytest.mark.parametrize("limit", STOPS)
def test_a_stopped_command_is_noted_with_the_way_to_go_on(project, cli, limit, mode):
    ending, options, env, note = STOPS[limit]
    command = ["--", *TRAIN] if mode == "trace" else [".", "--run", shlex.join(TRAIN)]
    result = cli(mode, "--format", "json", *options, *command, cwd=project({"train.py": HEALTHY + ending}), env=env)
    assert sum(each.endswith(note) for each in result.json["notes"]) == 1
    assert result.returncode == (0 if limit == "steps" else 2 if mode == "trace" else 1)


@pytest.mark.parametrize("options", [[], ["--steps", "64"]])
def test_only_a_command_that_ran_to_its_end_gets_a_clean_headline(project, cli, options):
    result = cli("trace", *options, "--", *TRAIN, cwd=project({"train.py": f"{HEALTHY}test_training(100)"}))
    gap = ", but the command did not run to its end" if options else ""
    assert result.stdout.splitlines()[-1] == f"No harmful in-place write found{gap}."


@pytest.mark.skipif(IS_OLD, reason="the old environment has no pytest")
def test_a_test_that_was_cut_short_is_noted(project, cli):
    result = cli("trace", "--steps", "64", "--", BIN / "pytest", cwd=project({"test_it.py": HEALTHY}))
    assert "one test was stopped after 64 backward passes. To let it go on, raise --steps." in result.stdout
