"""Choices about the training: what each one computes, when it is written, and what a run says about it."""

import tomllib

import pytest

from inplacefix.errors import UsageError
from inplacefix.findings import Verdict
from tests.conftest import CORPUS
from tests.repair.repairing import repair_by_running, repair_statically, runs_of, sources
from tests.repair.running import run
from tests.repair.training_loops import (
    ACTOR_CRITIC,
    GAN,
    LOOPS,
    LOSS_SCALER,
    ONE_SAMPLE,
    RECURRENT,
    Loop,
    assert_trains_alike,
    program,
)

ADVISED = [
    path.parent.name
    for path in CORPUS.glob("*/*/case.toml")
    if tomllib.loads(path.read_text()).get("expect") == "advise" and path.parts[-3] != "older-torch"
]


@pytest.mark.parametrize("name", LOOPS)
def test_each_choice_gives_the_gradients_that_its_effect_says(project, name):
    loop, folder = LOOPS[name], project({"main.py": program(LOOPS[name])})
    [finding] = repair_statically(folder).findings
    assert [choice.name for choice in finding.choices] == list(loop.choices)
    assert (folder / "main.py").read_text() == program(loop)
    for choice, reference in loop.choices.items():
        [finding] = repair_statically(project({"main.py": program(loop)}), choose=[choice]).findings
        assert (finding.accepted, finding.verdict) == (True, Verdict.UNVERIFIED)
        assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


@pytest.mark.parametrize("name", sorted(ADVISED))
def test_the_corpus_runs_to_its_end_after_each_choice(corpus_case, name):
    folder = corpus_case(name)
    original = (folder / "main.py").read_bytes()
    names = {choice.name for finding in repair_statically(folder).findings for choice in finding.choices}
    assert names
    for choice in sorted(names):
        (folder / "main.py").write_bytes(original)
        repair_statically(folder, choose=[choice])
        assert run(folder).status == 0, choice


def test_every_choice_is_run_and_none_is_written_unasked(project):
    folder = project({"main.py": program(ONE_SAMPLE)})
    before = sources(folder)
    [finding] = repair_by_running(folder).findings
    assert sources(folder) == before and finding.conflict.tensor.name == "G[2].weight"
    assert {each.name: (each.verdict, "match" in each.reason) for each in finding.choices} == {
        name: (Verdict.VERIFIED, name == "old-weights") for name in ONE_SAMPLE.choices
    }


@pytest.mark.parametrize("loop", [GAN, ACTOR_CRITIC], ids=["gan", "actor-critic"])
def test_a_usual_repair_takes_three_runs(project, loop):
    folder = project({"main.py": program(loop)})
    assert runs_of(repair_by_running(folder)) == 3
    assert_trains_alike((folder / "main.py").read_text(), program(loop, loop.choices["step-later"]))


def test_no_cut_is_offered_between_a_critic_and_the_actor_that_feeds_it(project):
    body = GAN.broken.replace("g_loss = 0", "g_loss = fake.square().mean()")
    [finding] = repair_statically(project({"main.py": program(GAN, body)})).findings
    assert {"step-later"} == {"step-later", "detach", "own-weights"} & {each.name for each in finding.choices}


def test_a_loss_that_both_optimizers_share_is_not_cut_and_takes_three_runs(project):
    body = """
    value = D(x)
    loss = G(x).square().mean() + value.square().mean()
    opt_d.zero_grad()
    loss.backward(retain_graph=True)
    opt_d.step()
    opt_g.zero_grad()
    loss.backward()
    opt_g.step()"""
    report = repair_by_running(folder := project({"main.py": program(GAN, body)}))
    assert runs_of(report) == 3 and "detach" not in [each.name for each in report.findings[0].choices]
    reference = "give(opt_d, slopes(D(x).square().mean(), D)), give(opt_g, slopes(G(x).square().mean(), G))"
    assert_trains_alike((folder / "main.py").read_text(), program(GAN, reference))


def test_no_backward_is_kept_from_one_of_two_optimizers_that_it_feeds(project):
    text = program(ACTOR_CRITIC).replace("(G(x) * adv", "(H(G(x)) * adv") + "    opt_h.step()\n"
    text = text.replace("for epoch", "H = net(3, 3)\nopt_h = torch.optim.SGD(H.parameters(), lr=0.3)\nfor epoch")
    [finding] = repair_statically(project({"main.py": text})).findings
    assert [each.name for each in finding.choices] == ["forward-again", "detach", "old-weights"]


def test_a_repair_that_was_run_beside_one_that_a_choice_replaces_is_not_called_verified(project):
    extra = "    y = torch.ones(2, requires_grad=True).exp()\n    y += 1\n    y.sum().backward()\n"
    step, residual = repair_by_running(project({"main.py": program(GAN) + extra}), choose=["forward-again"]).findings
    assert (step.accepted, step.verdict, step.chosen.name) == (True, Verdict.VERIFIED, "forward-again")
    assert (residual.accepted, residual.verdict) == (True, Verdict.UNVERIFIED)


def test_the_forward_is_run_again_for_every_backward_that_a_step_spoils(project):
    body = """
    first, second = D(x).mean(), D(2 * x).square().mean()
    policy = D(G(x)).mean()
    opt_d.zero_grad()
    first.backward()
    opt_d.step()
    opt_d.zero_grad()
    second.backward()
    opt_d.step()
    opt_g.zero_grad()
    policy.backward()
    opt_g.step()"""
    reference = """
    give(opt_d, slopes(D(x).mean(), D))
    give(opt_d, slopes(D(2 * x).square().mean(), D))
    give(opt_g, slopes(D(G(x)).mean(), G))"""
    repair_statically(folder := project({"main.py": program(GAN, body)}), choose=["forward-again"])
    assert_trains_alike((folder / "main.py").read_text(), program(GAN, reference))
    summed = """
    give(opt_d, slopes(D(x).mean() + D(2 * x).square().mean(), D))
    give(opt_g, slopes(D(G(x)).mean(), G))"""
    repair_statically(project({"main.py": program(GAN, body)}), choose=["step-once", "forward-again"])
    assert_trains_alike((folder / "main.py").read_text(), program(GAN, summed))


def test_a_choice_takes_the_place_of_a_repair_in_three_runs(project):
    folder = project({"main.py": program(GAN)})
    report = repair_by_running(folder, choose=["step-once", "forward-again"], require_verified=True)
    assert (report.findings[0].verdict, runs_of(report)) == (Verdict.VERIFIED, 3)
    assert "No finding has the choice `step-once`." in report.notes
    assert_trains_alike((folder / "main.py").read_text(), program(GAN, GAN.choices["forward-again"]))


@pytest.mark.parametrize(("choice", "why"), [("detach", "gets no gradient"), ("own-weights", "overwritten")])
def test_a_choice_that_a_run_rejects_is_neither_written_nor_offered(project, choice, why):
    text = program(ACTOR_CRITIC).replace("1 - D(x)", "1 - D(G(x))").replace("(G(x) * adv", "(D(x) * adv")
    folder = project({"main.py": text})
    [finding] = repair_by_running(folder, choose=[choice]).findings
    assert (finding.verdict, (folder / "main.py").read_text()) == (Verdict.REJECTED, text)
    assert why in finding.reason and choice not in [each.name for each in finding.choices]
    assert finding.repair.title not in " ".join(finding.advice)


def test_a_choice_that_was_not_run_is_held_back_on_request_and_a_wrong_name_is_an_error(project):
    folder = project({"main.py": program(GAN)})
    repair_statically(folder, choose=["forward-again"], require_verified=True)
    assert (folder / "main.py").read_text() == program(GAN)
    with pytest.raises(UsageError, match="step-later"):
        repair_statically(folder, choose=["later"])


@pytest.mark.parametrize("between", ["fake = G(2 * x)", "fake.abs_()", "score = D(x)"])
def test_no_forward_is_repeated_on_other_inputs_or_over_a_value_that_is_still_read(project, between):
    body = GAN.broken.replace("    opt_d.zero", f"    {between}\n    opt_d.zero") + "\n    print(score)"
    findings = repair_statically(project({"main.py": program(GAN, body)})).findings
    [names] = [[choice.name for choice in each.choices] for each in findings if each.code == "IPF006"]
    assert "step-later" in names and "forward-again" not in names


def test_a_choice_keeps_the_files_layout(project):
    def odd(text):
        return text.replace("    ", "\t").replace("\n", "\r\n").rstrip().encode()

    for name in GAN.choices:
        repair_statically(folder := project({"main.py": program(GAN)}), choose=[name])
        expected = odd((folder / "main.py").read_text())
        repair_statically(project({"main.py": odd(program(GAN))}), choose=[name])
        assert (folder / "main.py").read_bytes() == expected


def test_a_loop_that_lacks_a_package_has_its_choices_run_on_stand_ins(project, cli):
    text = "import absent\n" + program(ONE_SAMPLE).replace("range(3)", "range(count)")
    text = text.replace("for epoch", "rows = absent.load()\nsize = len(rows)\ncount = size // 2\nfor epoch")
    [finding] = cli(
        "apply", ".", "--format", "json", cwd=project({"main.py": text.replace("(6, 3)", "(count, 3)")})
    ).json["findings"]
    assert "only on stand-ins" in finding["reason"]
    assert {(each["verdict"], "absent" in each["reason"]) for each in finding["choices"]} == {("verified", True)}


def test_gradients_on_stand_ins_pass_through_a_starred_unpacking(project, cli):
    text = """\
import torch
class Agent:
    def __init__(self, actor, critic, twin):
        self.actor, self.critic, self.twin = actor, critic, twin
        self.opt_a, self.opt_c, self.opt_t = (torch.optim.SGD(each.parameters()) for each in (actor, critic, twin))
    def update(self, x, has_twin=True):
        action, mean, spread, entropy, *_ = self.actor(x)
        policy = (self.critic(action) + self.twin(action)).mean()
        self.opt_c.zero_grad()
        self.critic(x).square().mean().backward()
        self.opt_c.step()
        if has_twin:
            self.opt_t.zero_grad()
            self.twin(x).square().mean().backward()
            self.opt_t.step()
        self.opt_a.zero_grad()
        policy.backward()
        self.opt_a.step()
"""
    first, _ = cli("apply", ".", "--format", "json", cwd=project({"agent.py": text})).json["findings"]
    choices = {each["name"]: each for each in first["choices"]}
    assert (choices["step-later"]["verdict"], choices["forward-again"]["verdict"]) == ("unverified", "verified")
    assert "another write keeps the program failing" in choices["step-later"]["reason"]


def test_json_lists_the_choices_of_a_smoke_test(project, cli):
    folder = project({"main.py": program(ONE_SAMPLE)})
    result = cli("apply", ".", "--format", "json", cwd=folder)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["verdict"], finding["applied"]) == (1, "advice", False)
    assert [(each["name"], each["verdict"]) for each in finding["choices"]] == [
        (n, "verified") for n in ONE_SAMPLE.choices
    ]
    assert all(each["title"] and each["effect"] and each["repair"]["edits"] for each in finding["choices"])


TWO_LOSSES = """\
import torch
from torch import nn
net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
opt, data = torch.optim.SGD(net.parameters(), lr=0.1), iter(torch.randn(9, 5, 4))
def reset():
    opt.zero_grad()
for i in range(4):
    x = torch.randn(5, 4)
    out = net(x)
    first, second = out[:, 0].square().mean(), out[:, 1].square().mean()
    opt.zero_grad()
    first.backward(retain_graph=True)
    opt.step()
    opt.zero_grad()
    second.backward()
    opt.step()
"""
SECOND_UPDATE = "    opt.zero_grad()\n    second.backward()\n    opt.step()\n"


@pytest.mark.parametrize(
    ("old", "new", "choice"),
    [
        ("opt.zero_grad()\n    second", "reset()\n    second", "step-once"),
        (SECOND_UPDATE, "    if i:\n" + SECOND_UPDATE.replace("    ", "        "), "step-once"),
        ("net(x)", "net(next(data))", "forward-again"),
        ("    opt.zero_grad()\n    second", "    del x\n    opt.zero_grad()\n    second", "forward-again"),
        ("net(x)", "net[0](x).mm(net[2].weight.T)", "old-weights"),
    ],
)
def test_a_choice_is_not_offered_where_it_would_do_other_than_it_says(project, old, new, choice):
    def offered(text):
        [finding] = repair_statically(project({"main.py": text})).findings
        return [each.name for each in finding.choices]

    assert choice in offered(TWO_LOSSES)
    assert choice not in offered(TWO_LOSSES.replace(old, new))


def test_the_clipping_of_weights_stays_behind_a_step_that_is_moved(project):
    clipping = "\n    for w in D.parameters():\n        w.data.clamp_(-0.1, 0.1)"
    text = program(GAN, GAN.broken.replace("opt_d.step()", "opt_d.step()" + clipping))
    repair_statically(folder := project({"main.py": text}), choose=["step-later"])
    assert_trains_alike((folder / "main.py").read_text(), program(GAN, GAN.choices["step-later"] + clipping))


TWINS = """\
class Critic(nn.Sequential):
    def __init__(self):
        super().__init__(*net(3, 1))
    def score(self, x):
        return self[2](self[1](self[0](x)))
    def forward(self, x):
        return self.score(x)
G, D, E = net(3, 3), Critic(), Critic()
opt_g = torch.optim.SGD(G.parameters(), lr=0.3)
opt_d = torch.optim.SGD([*D.parameters(), *E.parameters()], lr=0.3)"""


@pytest.mark.parametrize("choice", ["swap-updates", "old-weights"])
def test_twin_critics_of_one_class_are_both_seen_to_be_stepped(project, choice):
    body = """
    value = (D(x) + E(x)).square().mean()
    policy = (D(G(x)) * E(G(x))).mean()
    opt_d.zero_grad()
    value.backward()
    opt_d.step()
    opt_g.zero_grad()
    policy.backward()
    opt_g.step()"""
    reference = """
    for_g = slopes((D(G(x)) * E(G(x))).mean(), G)
    give(opt_d, slopes((D(x) + E(x)).square().mean(), nn.ModuleList([D, E]))), give(opt_g, for_g)"""
    repair_statically(folder := project({"main.py": program(loop := Loop(TWINS, body, {}))}), choose=[choice])
    assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


def test_updates_are_swapped_with_their_clipping_and_their_branches(project):
    body = """
    action = G(x)
    first, second = D(action).square().mean(), E(action).square().mean()
    policy = (D(action) * E(action)).mean()
    opt_d.zero_grad()
    first.backward(retain_graph=True)
    norm = nn.utils.clip_grad_norm_(D.parameters(), 99.0)
    opt_d.step()
    if epoch >= 0:
        opt_e.zero_grad()
        second.backward(retain_graph=True)
        opt_e.step()
    opt_g.zero_grad()
    policy.backward()
    opt_g.step()"""
    reference = """
    for_g = slopes((D(G(x)) * E(G(x))).mean(), G)
    give(opt_d, slopes(D(G(x)).square().mean(), D)), give(opt_e, slopes(E(G(x)).square().mean(), E))
    give(opt_g, for_g)"""
    loop = Loop(GAN.setup + "\nE = net(3, 1)\nopt_e = torch.optim.SGD(E.parameters(), lr=0.3)", body, {})
    repair_statically(folder := project({"main.py": program(loop)}), choose=["swap-updates"])
    assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


@pytest.mark.parametrize("choice", ["swap-updates", "step-later"])
def test_a_moved_step_says_that_a_later_forward_no_longer_sees_it(project, choice):
    body = ACTOR_CRITIC.broken.replace("    opt_g.zero", "    bonus = D(2 * x).detach()\n    opt_g.zero")
    text = program(ACTOR_CRITIC, body.replace("G(x) * advantage", "G(x) * (advantage + bonus)"))
    [finding] = repair_statically(folder := project({"main.py": text}), choose=[choice]).findings
    reference = ACTOR_CRITIC.choices["swap-updates"].replace("G(x) * advantage", "G(x) * (advantage + D(2 * x))")
    assert "sees its old weights too" in finding.chosen.effect
    assert_trains_alike((folder / "main.py").read_text(), program(ACTOR_CRITIC, reference))


def test_updates_are_not_swapped_if_the_earlier_loss_needs_the_later_weights(project):
    body = """
    score = D(G(x))
    opt_g.zero_grad()
    score.mean().backward(retain_graph=True)
    opt_g.step()
    opt_d.zero_grad()
    score.square().mean().backward()
    opt_d.step()"""
    [finding] = repair_statically(project({"main.py": program(GAN, body)})).findings
    assert "swap-updates" not in [each.name for each in finding.choices]


AGENTS = {
    "base.py": """\
class Agent:
    def optimize(self, optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
""",
    "agents.py": """\
import torch
from torch import nn
from base import Agent
class Regression(Agent):
    def __init__(self):
        self.actor, self.critic = nn.Linear(3, 3), nn.Linear(3, 1)
        self.opt_a, self.opt_c = torch.optim.SGD(self.actor.parameters()), torch.optim.SGD(self.critic.parameters())
    def learn(self, x):
        loss = self.critic(x).square().mean()
        self.optimize(self.opt_c, loss)
class ActorCritic(Regression):
    def learn(self, x):
        value_loss, policy_loss = self.critic(x).square().mean(), self.critic(self.actor(x)).mean()
        self.optimize(self.opt_c, value_loss)
        self.optimize(self.opt_a, policy_loss)
""",
    "main.py": "import torch\nfrom agents import Regression\nRegression().learn(torch.ones(2, 3))\n",
}


def test_an_inherited_helpers_step_is_judged_for_each_of_its_callers(project):
    [finding] = repair_statically(folder := project(AGENTS), choose=["forward-again"]).findings
    assert (finding.write.at.path.name, finding.write.callers[-1].line) == ("base.py", 14)
    (folder / "main.py").write_text(AGENTS["main.py"].replace("Regression", "ActorCritic"))
    assert run(folder).status == 0


def test_a_scaled_step_is_not_moved_across_an_update_of_the_scale(project):
    text = program(LOSS_SCALER).replace("scaler.step(opt_d)\n", "scaler.step(opt_d)\n    scaler.update()\n")
    [finding] = repair_statically(project({"main.py": text})).findings
    assert not {"step-later", "merge-losses"} & {each.name for each in finding.choices}


def test_a_forward_is_not_made_constant_if_the_loop_has_none_of_its_own(project):
    body = """
    actions = []
    for agent in team:
        actions.append(agent.actor(x))
    for agent in team:
        agent.opt.zero_grad()
        agent.critic(sum(actions)).mean().backward(retain_graph=True)
        agent.opt.step()"""
    setup = """\
class Agent:
    def __init__(self):
        self.actor, self.critic = net(3, 3), net(3, 1)
        self.opt = torch.optim.SGD(self.actor.parameters(), lr=0.3)
team = [Agent(), Agent()]"""
    [finding] = repair_statically(project({"main.py": program(Loop(setup, body, {}))})).findings
    assert [each.name for each in finding.choices] == ["old-weights"]


def test_a_state_that_a_module_keeps_is_detached_after_each_step(project):
    setup = """\
class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.state = nn.LSTMCell(3, 2), None
    def forward(self, x):
        self.input = 2 * x
        self.state = self.cell(self.input, self.state)
        return self.state[0]
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = Memory()
    def forward(self, x):
        return self.memory(x).square().mean()
model, state = Model(), None
opt = torch.optim.SGD(model.parameters(), lr=0.3)"""
    loop = Loop(setup, "opt.zero_grad()\nmodel(x).backward(retain_graph=True)\nopt.step()", {})
    reference = """
    h, c = model.memory.cell(2 * x, state)
    give(opt, slopes(h.square().mean(), model))
    state = h.detach(), c.detach()"""
    [finding] = repair_statically(folder := project({"main.py": program(loop)}), choose=["detach"]).findings
    assert finding.repair.title == "Detach `model.memory.state` after each step"
    assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


def test_a_private_write_leaves_the_other_holders_their_old_values(project):
    setup = RECURRENT.setup + "\ndef shifted(z):\n    z += 1\n    return z"
    loop = Loop(
        setup, "opt.zero_grad()\nz = model(x).tanh()\n(shifted(z).square() * z).mean().backward()\nopt.step()", {}
    )
    repair_statically(folder := project({"main.py": program(loop)}), choose=["private-write"])
    reference = "z = model(x).tanh()\ngive(opt, slopes(((z + 1).square() * z).mean(), model))"
    assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


def test_a_flag_whose_write_others_see_can_be_switched_off_by_choice(project):
    setup = RECURRENT.setup + "\nact = nn.ReLU(inplace=True)"
    loop = Loop(setup, "opt.zero_grad()\nz = model(x).tanh()\n(act(z).square() + z).mean().backward()\nopt.step()", {})
    repair_statically(folder := project({"main.py": program(loop)}), choose=["private-write"])
    reference = "z = model(x).tanh()\ngive(opt, slopes((z.relu().square() + z).mean(), model))"
    assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


def test_a_repair_at_the_write_needs_no_private_write_beside_it(project):
    text = (
        "import torch\n\ndef loss(logits, shift):\n    y = logits.exp()\n    y += shift.half()\n    return y.mean()\n"
    )
    [finding] = repair_statically(project({"main.py": text})).findings
    assert finding.accepted and ".to(y.dtype)" in finding.repair.title and not finding.choices


def test_a_run_rejects_a_later_step_whose_gradients_are_cleared_meanwhile(project):
    text = program(GAN).replace("    opt_g.zero_grad()\n", "    opt_g.zero_grad()\n    D[0].zero_grad()\n")
    [finding] = repair_by_running(folder := project({"main.py": text}), choose=["step-later"]).findings
    assert (finding.verdict, (folder / "main.py").read_text()) == (Verdict.REJECTED, text)


@pytest.mark.parametrize(
    ("start", "state", "end"),
    [("{'h': torch.zeros(2, 4)}", "state['h']", ""), ("None", "state", "    if i == 2:\n        state = None\n")],
)
def test_a_carried_state_is_detached_whatever_holds_it(project, start, state, end):
    text = (
        "import torch\ncell = torch.nn.GRUCell(4, 4)\nopt = torch.optim.SGD(cell.parameters(), lr=0.1)\n"
        f"state = {start}\n"
        f"for i in range(5):\n    {state} = cell(torch.randn(2, 4), {state})\n    loss = {state}.square().mean()\n"
        f"    opt.zero_grad()\n    loss.backward(retain_graph=True)\n    opt.step()\n{end}"
    )
    repair_statically(folder := project({"main.py": text}), choose=["detach"])
    exec((folder / "main.py").read_text(), variables := {})
    assert variables["i"] == 4
