"""Runs that go on until the fault, and runs that repeat without the program's help."""

import pytest

from inplacefix.findings import Verdict
from inplacefix.probe.limits import EARLY_PASSES
from tests.repair.repairing import repair_by_running, runs_of
from tests.repair.running import run
from tests.repair.training_loops import ACTOR_CRITIC, program
from tests.runner.forked import ForkedTrial, edited

SCRIPT = """\
import itertools, os, random, numpy, torch
net = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(net.parameters(), 0.01)
source = {source}
for step in itertools.count():
    batch = torch.full((2,), float(source()))
    out = net(batch).sigmoid()
    if step >= {fault}:
        out += 1
    optimizer.zero_grad()
    out.sum().backward()
    optimizer.step()
"""
REPAIR = ("out += 1", "out = out + 1")


@pytest.mark.parametrize(("fault", "runs"), [(40, 3), (EARLY_PASSES + 50, 4)])
def test_a_late_fault_is_found_and_its_edit_is_judged_there(project, fault, runs):
    trial = ForkedTrial(project({"main.py": SCRIPT.format(source="random.random", fault=fault)}))
    outcome = trial.attempt(edited(trial.workspace, REPAIR))
    assert (outcome.verdict, trial.runs) == (Verdict.VERIFIED, runs)
    assert len(outcome.training.losses) <= 48
    assert trial.attempt(edited(trial.workspace, ("out += 1", "out = out * 2"))).verdict is Verdict.REJECTED


@pytest.mark.parametrize(
    "source",
    [
        "random.Random().random",
        "numpy.random.RandomState().rand",
        "numpy.random.default_rng(numpy.random.SeedSequence(None)).random",
    ],
    ids=["python", "numpy", "as gymnasium does"],
)
def test_generators_without_a_seed_repeat(project, source):
    trial = ForkedTrial(project({"main.py": SCRIPT.format(source=source, fault=0)}))
    assert trial.attempt(edited(trial.workspace, REPAIR)).verdict is Verdict.VERIFIED


def test_runs_that_still_differ_name_the_line(project):
    trial = ForkedTrial(project({"main.py": SCRIPT.format(source="random.SystemRandom().random", fault=0)}))
    outcome = trial.attempt(edited(trial.workspace, REPAIR))
    assert outcome.verdict is Verdict.UNVERIFIED and "first part at line 6 of main.py" in outcome.reason


@pytest.mark.parametrize(("late", "is_repaired"), [("opt_g.zero_grad()", True), ("opt_d.step()", False)])
def test_a_branch_that_the_first_steps_miss_is_waited_for(project, late, is_repaired):
    text = program(ACTOR_CRITIC).replace("range(3)", "range(100)") + f"    if epoch == 20:\n        {late}\n"
    folder = project({"main.py": text})
    report = repair_by_running(folder)
    assert ("advantage.detach()" in (folder / "main.py").read_text()) == is_repaired
    if is_repaired:
        assert (runs_of(report), run(folder).status) == (3, 0)
