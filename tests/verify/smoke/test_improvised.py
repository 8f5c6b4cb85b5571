"""A loop without its data, simulator or packages still has its choices run."""

import pytest

from inplacefix.findings import TextEdit, Verdict
from inplacefix.pipeline.check import analyse
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.improvised import ImprovisedTrial
from inplacefix.verify.smoke.session import SmokeSession
from inplacefix.verify.smoke.wiring import wiring
from inplacefix.verify.trial import RunOptions
from tests.runner.forked import PYTHON

AGENT = """\
import torch
from torch import nn

class Critic(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.memory = nn.LSTM(width, 300)
        self.head = nn.Sequential(nn.Linear(300, 300), nn.Tanh(), nn.Linear(300, 1))

    def forward(self, state, action):
        out, self.carried = self.memory(torch.cat([state, action], -1))
        return self.head(out)

class Agent:
    def __init__(self, space, settings):
        self.actor = nn.Sequential(nn.Conv2d(space.shape[0], 64, 3), nn.Flatten(), nn.Linear(6400, space.n))
        self.critic = Critic(space.shape[0] + space.n)
        self.opt_a = torch.optim.Adam(params=self.actor.parameters(), lr=settings.rate)
        self.opt_c = torch.optim.Adam([{"params": self.critic.parameters(), "lr": settings.rate}])

    def learn(self, replay):
        if len(replay) < 10_000:
            return
        state, action, reward = replay.sample(256)
        value_loss = (self.critic(state, action) - reward).square().mean()
        policy_loss = -self.critic(state, self.actor(state)).mean()
        self.opt_c.zero_grad()
        value_loss.backward()
        self.opt_c.step()
        self.opt_a.zero_grad()
        policy_loss.backward()
        self.opt_a.step()
"""
MAIN = """\
import os
import absent_simulator
from agent import Agent

os.mkdir("started")
world = absent_simulator.make("maze")
agent, replay = Agent(world.space, absent_simulator.settings()), absent_simulator.Replay()
for episode in range(10**6):
    while not world.is_over():
        replay.add(world.step())
        if episode > 1000:
            agent.learn(replay)
"""
VALUE_UPDATE = "        self.opt_c.zero_grad()\n        value_loss.backward()\n        self.opt_c.step()\n"
SWAPPED = AGENT.replace(VALUE_UPDATE, "") + VALUE_UPDATE


def test_plain_apply_runs_each_choice_and_writes_none(project, cli):
    folder = project({"agent.py": AGENT, "main.py": MAIN})
    [finding] = cli("apply", ".", "--format", "json", cwd=folder).json["findings"]
    assert (finding["verdict"], finding["applied"], (folder / "agent.py").read_text()) == ("advice", False, AGENT)
    assert "only on stand-ins" in finding["reason"] and not (folder / "started").exists()
    choices = {each["name"]: each for each in finding["choices"]}
    assert {"forward-again", "step-later", "swap-updates"} <= choices.keys()
    assert {each["verdict"] for each in choices.values()} == {"verified"}
    assert "stand-ins for the data, absent_simulator" in choices["step-later"]["reason"]
    assert "match" in choices["step-later"]["reason"] and "differ" in choices["forward-again"]["reason"]


STEP = """\
def update(policy, critic, policy_optimizer, critic_optimizer, batch):
    value_loss = (critic(batch.state, batch.action) - batch.reward).square().mean()
    policy_loss = -critic(batch.state, policy(batch.state)).mean()
    critic_optimizer.zero_grad()
    value_loss.backward()
    critic_optimizer.step()
    policy_optimizer.zero_grad()
    policy_loss.backward()
    policy_optimizer.step()
"""


def test_networks_that_are_built_elsewhere_get_stand_ins_and_the_guess_is_told(project, cli):
    result = cli(
        "apply", ".", "--choose", "swap-updates", "--format", "json", cwd=project({"step.py": "import torch\n" + STEP})
    )
    [finding] = result.json["findings"]
    assert (finding["verdict"], finding["applied"]) == ("verified", True)
    assert "stand-in networks" in finding["reason"] and "`critic_optimizer` steps `critic`" in finding["reason"]


LEARNER = """\
import torch
class Learner:
    def __init__(self, build):
        self.actor, self.critic = build("actor"), build("critic")
        self.actor_optim = torch.optim.Adam(self.actor.parameters())
        self.critic_optim = torch.optim.Adam(self.critic.parameters())
    def update(self, state):
        loss = self.actor(state).mean() + self.critic(state).square().mean()
        self.critic_optim.zero_grad()
        loss.backward(retain_graph=True)
        self.critic_optim.step()
        self.actor_optim.zero_grad()
        loss.backward()
        self.actor_optim.step()
"""


def test_a_constructors_optimizers_do_not_take_the_stand_in_networks(project):
    workspace = Workspace.discover([project({"learner.py": LEARNER})])
    conflicts = analyse(workspace, Options(cache=False)).conflicts
    restricted = LEARNER.replace("loss.backward()", "loss.backward(inputs=list(self.actor.parameters()))")
    edited = workspace.with_edits([TextEdit(workspace.root / "learner.py", 0, len(LEARNER), restricted)])
    with SmokeSession(workspace, RunOptions(python=PYTHON, device="cpu")) as session:
        step = conflicts[0].write.at
        trial = ImprovisedTrial(session._bench, [step], conflicts, wiring(workspace, step, conflicts))
        outcome = trial.attempt_choice(edited, 0, False)
    assert (outcome.verdict, outcome.differs) == (Verdict.VERIFIED, False)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Of the method alone, with no script that calls it."""
    folder = tmp_path_factory.mktemp("improvised")
    (folder / "agent.py").write_text(AGENT)
    workspace = Workspace.discover([folder])
    with SmokeSession(workspace, RunOptions(python=PYTHON, device="cpu")) as session:
        yield session.improvised(analyse(workspace, Options(cache=False)).conflicts)


@pytest.mark.parametrize(
    ("text", "verdict", "why"),
    [
        (SWAPPED, Verdict.VERIFIED, "stand-ins"),
        (AGENT.replace("policy_loss.backward()", "(2 * policy_loss).backward()"), Verdict.REJECTED, "overwritten"),
        (SWAPPED.replace("self.actor(state)", "self.actor(state).detach()"), Verdict.REJECTED, "no gradient"),
        (SWAPPED + "        print(never_assigned)\n", Verdict.REJECTED, "NameError"),
        (SWAPPED + "        self.critic.carried = self.critic.carried.detach()\n", Verdict.REJECTED, "AttributeError"),
        (SWAPPED + "        value_loss.backward()\n", Verdict.REJECTED, "a second time"),
    ],
    ids=["right", "still fails", "starves", "undefined name", "wrong type", "freed graph"],
)
def test_making_things_up_hides_no_fault_of_an_edit(trial, text, verdict, why):
    edited = trial.workspace.with_edits([TextEdit(trial.workspace.root / "agent.py", 0, len(AGENT), text)])
    outcome = trial.attempt_choice(edited, 0, False)
    assert (trial.subject, outcome.verdict) == ("Agent.learn on stand-ins", verdict) and why in outcome.reason
