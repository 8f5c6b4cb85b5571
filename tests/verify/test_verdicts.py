"""Right edits are verified, and those that only silence the error are not."""

import textwrap

import pytest

from inplacefix.findings import Verdict
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from inplacefix.verify.trial import RunOptions
from tests.runner.forked import PYTHON, ForkedTrial, edited

NET = """\
import torch, torch.nn as nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
        self.register_buffer("scale", torch.ones(4)), self.register_buffer("running_mean", torch.zeros(4))
    def forward(self, x):
{forward}
net = Net()
optimizer = torch.optim.{optimizer}(net.parameters(), lr=0.01)
batch = torch.randn(8, 4)
{loop}
"""
LOOP = """\
while True:
    optimizer.zero_grad()
    net(batch).pow(2).mean().backward()
    optimizer.step()
"""
RESIDUAL = "h = self.a(x).relu()\nh += self.b(x)\nreturn h"
REPAIR = ("h += self.b(x)", "h = h + self.b(x)")
STATISTIC = "h = self.a(x) * self.scale\nself.scale.mul_(0.999)\nreturn h"


@pytest.fixture
def trial_of(project):
    def make(forward, loop=LOOP, optimizer="SGD", steps=3):
        text = NET.format(forward=textwrap.indent(forward, " " * 8), loop=textwrap.dedent(loop), optimizer=optimizer)
        return ForkedTrial(project({"main.py": text}), steps)

    return make


def attempt(trial, *replacements, **options):
    return trial.attempt(edited(trial.workspace, *replacements), **options)


def test_a_right_edit_takes_three_runs(trial_of):
    trial = trial_of(RESIDUAL)
    outcome = attempt(trial, REPAIR)
    assert (outcome.verdict, outcome.reason, trial.runs) == (Verdict.VERIFIED, None, 3)
    assert len(outcome.training.losses) == 3
    assert outcome.training.losses[-1] < outcome.training.losses[0]


SILENCING = {
    "data": (RESIDUAL, "h += self.b(x)", "h.data += self.b(x)", "h = h + self.b(x)", "gradient"),
    "detach": (RESIDUAL, "h += self.b(x)", "h = h.detach() + self.b(x)", "h = h + self.b(x)", "gradient"),
    "dropped relu_": ("h = self.a(x).tanh()\nh.relu_()\nreturn h", "h.relu_()", "h.relu()", "h = h.relu()", "loss"),
    "lost brackets": (
        "h = self.a(x).exp()\nh /= x.abs() + 1\nreturn h",
        "h /= x.abs() + 1",
        "h = h / x.abs() + 1",
        "h = h / (x.abs() + 1)",
        "loss",
    ),
    "buffer that stops updating": (
        STATISTIC,
        "self.scale.mul_(0.999)",
        "self.scale.mul(0.999)",
        "self.scale = self.scale.mul(0.999)",
        "`net.scale`",
    ),
    "other dtype": (
        "h = self.a(x).relu()\nh += x.double()\nreturn h",
        "h += x.double()",
        "h = h + x.double()",
        "h = (h + x.double()).to(h.dtype)",
        "float64",
    ),
    "alias that misses the write": (
        "h = skip = self.a(x).tanh()\nh *= 1.001\nreturn h + skip",
        "h *= 1.001",
        "h = h * 1.001",
        "h = skip = h * 1.001",
        "loss",
    ),
}


@pytest.mark.parametrize(("forward", "old", "wrong", "right", "clue"), SILENCING.values(), ids=SILENCING)
def test_rejects_an_edit_that_only_silences_the_error(trial_of, forward, old, wrong, right, clue):
    trial = trial_of(forward)
    outcome = attempt(trial, (old, wrong))
    assert (outcome.verdict, outcome.still_fails) == (Verdict.REJECTED, False)
    assert clue in outcome.reason
    assert attempt(trial, (old, right)).verdict is Verdict.VERIFIED


def test_rejects_an_edit_that_only_a_printed_number_gives_away(trial_of):
    forward = "h = shown = self.a(x).relu()\nh += self.b(x)\nprint('mean', shown.mean().item())\nreturn h"
    outcome = attempt(trial_of(forward), REPAIR)
    assert outcome.verdict is Verdict.REJECTED
    assert "it prints `mean" in outcome.reason


def test_rejects_an_edit_that_strands_a_lasting_variable(trial_of):
    forward = "count(totals)\n" + RESIDUAL
    trial = trial_of(forward, "totals = torch.zeros(2)\ndef count(t):\n    t += 1\n" + LOOP)
    assert "`totals`" in attempt(trial, REPAIR, ("t += 1", "t = t + 1")).reason


def test_ignores_printed_numbers_that_vary_by_themselves(trial_of):
    trial = trial_of("print('token', __import__('os').getpid(), self)\n" + RESIDUAL)
    assert attempt(trial, REPAIR).verdict is Verdict.VERIFIED


def test_rejects_an_edit_that_still_fails_or_fails_anew(trial_of):
    trial = trial_of(RESIDUAL)
    useless = attempt(trial, ("h += self.b(x)", "h += self.b(x).clone()"))
    assert (useless.verdict, useless.still_fails) == (Verdict.REJECTED, True)
    broken = attempt(trial, ("h += self.b(x)", "h = h + self.c(x)"))
    assert (broken.verdict, broken.still_fails) == (Verdict.REJECTED, False)
    assert "AttributeError" in broken.reason


def test_seeds_a_program_that_does_not(trial_of):
    noise = "x = x + __import__('random').random() + __import__('numpy').random.default_rng().random()\n"
    assert attempt(trial_of(noise + RESIDUAL), REPAIR).verdict is Verdict.VERIFIED


@pytest.mark.parametrize("rank", ["-1", "none"])
def test_a_rank_that_is_no_seed_does_no_harm(project, monkeypatch, rank):
    monkeypatch.setenv("RANK", rank)
    folder = project({"main.py": "import numpy.random, torch"})
    trial = CommandTrial(Workspace.discover([folder]), [PYTHON, "main.py"], RunOptions(), cwd=folder)
    assert trial.trace()[1].error is None


def test_cannot_verify_a_program_that_disagrees_with_itself(trial_of):
    outcome = attempt(
        trial_of("torch.manual_seed(__import__('os').getpid())\nx = torch.randn(8, 4)\n" + RESIDUAL), REPAIR
    )
    assert outcome.verdict is Verdict.UNVERIFIED
    assert "not deterministic" in outcome.reason


def test_cannot_verify_what_did_not_fail_or_run(trial_of):
    outcome = attempt(trial_of(RESIDUAL.replace(".relu()", "")), REPAIR)
    assert (outcome.verdict, outcome.reason) == (Verdict.UNVERIFIED, "the original does not fail")
    outcome = attempt(trial_of("open('data.csv')\n" + RESIDUAL), REPAIR)
    assert outcome.verdict is Verdict.UNVERIFIED
    assert "data.csv" in outcome.reason


def test_cannot_verify_one_step_of_a_longer_program(trial_of):
    assert attempt(trial_of(RESIDUAL, steps=1), REPAIR).verdict is Verdict.UNVERIFIED
    outcome = attempt(trial_of(RESIDUAL, LOOP + "    raise OSError('disk full')"), REPAIR)
    assert outcome.verdict is Verdict.UNVERIFIED
    assert "disk full" in outcome.reason


def test_cannot_verify_where_no_gradient_is_a_number(trial_of):
    trial = trial_of("x = x * float('nan')\n" + RESIDUAL.replace("relu", "tanh"))
    outcome = attempt(trial, ("h += self.b(x)", "h = h - self.b(x)"))
    assert outcome.verdict is Verdict.UNVERIFIED
    assert "not finite" in outcome.reason


def test_names_the_edits_that_never_ran(trial_of):
    trial = trial_of("if not self.training: x += 1\n" + RESIDUAL)
    outcome = attempt(trial, REPAIR, ("x += 1", "x = x + 1"))
    assert (outcome.verdict, outcome.unrun) == (Verdict.VERIFIED, {(trial.folder / "main.py", 8)})


def test_judges_one_edit_while_another_write_remains(trial_of):
    trial = trial_of("x = x * self.scale * self.a.bias\nself.a.bias.detach().mul_(1)\nx = x.exp()\nx += 1\n" + RESIDUAL)
    assert attempt(trial, REPAIR).verdict is Verdict.REJECTED
    right = attempt(trial, REPAIR, partial=True)
    assert (right.verdict, right.still_fails) == (Verdict.VERIFIED, True)
    assert attempt(trial, ("h += self.b(x)", "h = h.detach() + self.b(x)"), partial=True).verdict is Verdict.REJECTED
    assert attempt(trial, ("h += self.b(x)", "h += self.b(x) * 1"), partial=True).verdict is Verdict.REJECTED


def test_a_silent_write_is_held_against_the_saved_values(trial_of):
    trial = trial_of("h = self.a(x) * self.scale\nself.scale.data.mul_(0.5)\nreturn h")
    outcome = attempt(trial, ("* self.scale", "* self.scale.clone()"))
    assert outcome.verdict is Verdict.VERIFIED
    assert "changes the gradients" in outcome.reason
    assert attempt(trial, ("self.a(x)", "self.a(x.clone())")).verdict is Verdict.REJECTED


def test_a_moved_statement_must_still_happen_once_a_step(trial_of):
    update = "    net.scale.mul_(0.9)\n"
    loop = "while True:\n    loss = net(batch).pow(2).mean()\n" + update + "    loss.backward()\n    optimizer.step()\n"
    loop += "    optimizer.zero_grad()\n"
    trial = trial_of("return self.a(x) * self.scale", loop, steps=4)
    later = attempt(trial, (update, ""), ("zero_grad()\n", "zero_grad()\n" + update))
    assert later.verdict is Verdict.VERIFIED
    assert attempt(trial, (update, ""), ("while True:\n", "while True:\n" + update)).verdict is Verdict.REJECTED


def test_cutting_a_gradient_is_right_only_if_no_step_consumes_it(trial_of):
    loop = """
        critic = nn.Linear(4, 1)
        second = torch.optim.SGD(critic.parameters(), lr=0.1)
        while True:
            fake = net(batch)
            optimizer.zero_grad()
            critic(fake).mean().backward(retain_graph=True)
            optimizer.step()
            second.zero_grad()
            critic(fake).pow(2).mean().backward()
            second.step()"""
    cut = ("critic(fake).pow", "critic(fake.detach()).pow")
    assert attempt(trial_of("return self.b(self.a(x))", loop), cut).verdict is Verdict.VERIFIED
    misplaced = loop.replace("optimizer.zero_grad()", "pass").replace("second.zero", "optimizer.zero")
    outcome = attempt(trial_of("return self.b(self.a(x))", misplaced), cut)
    assert outcome.verdict is Verdict.REJECTED
    assert "optimizer step 2" in outcome.reason


def test_rounding_that_adam_amplifies_is_no_difference(trial_of):
    forward = """\
n = nn.functional.batch_norm(self.a(x), self.running_mean, torch.ones(4), training=True)
h = n.tanh()
h += n.sin()
return h * h + h * n"""
    trial = trial_of(forward, optimizer="Adam", steps=8)
    reordered = attempt(trial, ("h += n.sin()", "h = h + n.sin()"), ("h * h + h * n", "h * (h + n)"))
    assert reordered.verdict is Verdict.VERIFIED, reordered.reason


def test_states_what_it_assumed_about_a_leaf(trial_of):
    trial = trial_of("p = self.a.bias\np += self.b(x).mean(0)\nreturn x * p")
    outcome = attempt(trial, ("p += self", "p = p + self"))
    assert outcome.verdict is Verdict.VERIFIED
    assert "main.py:9 only computes a new value" in outcome.reason
    assert attempt(trial, ("p += self", "with torch.no_grad(): p += self")).verdict is Verdict.REJECTED
