"""Choices among clipped gradients, frozen weights, and states that hold more than tensors."""

import pytest

from tests.repair.repairing import repair_statically
from tests.repair.training_loops import EXTRA_STEP, LOSS_SCALER, ONE_SAMPLE, Loop, assert_trains_alike, program

CLIP = "nn.utils.clip_grad_norm_(D.parameters(), 0.01)"
CLAMP = "for w in D.parameters(): w.grad.data.clamp_(-0.01, 0.01)"
CLIPPED = """
    for_d, for_g = slopes(D(x).square().mean(), D), slopes(-D(G(x)).mean(), G)
    for w, slope in zip(D.parameters(), for_d):
        w.grad = slope
    {}
    opt_d.step(), give(opt_g, for_g)"""


def offered(project, text):
    [finding] = repair_statically(project({"main.py": text})).findings
    return {each.name for each in finding.choices}


def patched(project, text, choice):
    repair_statically(folder := project({"main.py": text}), choose=[choice])
    return (folder / "main.py").read_text()


@pytest.mark.parametrize("clip", ["pass", CLIP, f"if epoch: {CLIP}", CLAMP])
def test_no_gradient_is_added_to_those_that_are_unscaled_or_clipped(project, clip):
    text = program(LOSS_SCALER).replace(
        "scaler.step(opt_d)", f"scaler.unscale_(opt_d)\n    {clip}\n    scaler.step(opt_d)"
    )
    names = offered(project, text)
    assert "step-later" in names and "merge-losses" not in names
    for choice in names & {"step-later", "swap-updates"}:
        assert_trains_alike(patched(project, text, choice), program(LOSS_SCALER, CLIPPED.format(clip)))


@pytest.mark.parametrize("clip", [CLIP, CLAMP, "limit()"])
def test_losses_are_not_merged_behind_clipping_of_any_spelling(project, clip):
    text = program(LOSS_SCALER._replace(setup=f"{LOSS_SCALER.setup}\ndef limit():\n    {CLAMP}"))
    assert "merge-losses" not in offered(project, text.replace("scaler.step(opt_d)", f"{clip}\n    scaler.step(opt_d)"))


@pytest.mark.parametrize(
    ("loop", "step", "net"), [(EXTRA_STEP, "opt.step()", "model"), (ONE_SAMPLE, "opt_g.step()", "G")]
)
def test_one_step_is_not_offered_if_the_clipping_would_stay_behind(project, loop, step, net):
    clip = CLIP.replace("D.", f"{net}.")
    assert "step-once" in offered(project, program(loop).replace(step, f"{clip}\n        {step}", 1))
    assert "step-once" not in offered(project, program(loop).replace(step, f"if epoch: {clip}\n        {step}", 1))


def test_updates_that_each_update_the_scale_are_not_swapped(project):
    text = program(LOSS_SCALER).replace("scaler.step(opt_d)\n", "scaler.step(opt_d)\n    scaler.update()\n")
    assert "swap-updates" not in offered(project, text)


@pytest.mark.parametrize("switch", ["for w in D.parameters(): w.requires_grad = {}", "D.requires_grad_({})"])
def test_no_choice_counts_on_gradients_for_frozen_weights(project, switch):
    text = program(LOSS_SCALER).replace("opt_g.zero_grad()", f"{switch.format(False)}\n    opt_g.zero_grad()")
    text += f"    {switch.format(True)}\n"
    assert not {"merge-losses", "swap-updates"} & offered(project, text)
    assert_trains_alike(patched(project, text, "step-later"), program(LOSS_SCALER, LOSS_SCALER.choices["step-later"]))


def test_a_repeated_forward_says_that_it_keeps_earlier_results(project):
    setup = """\
body, value, policy = nn.Linear(3, 3), nn.Linear(3, 1), nn.Linear(3, 1)
both = nn.ModuleList([body, value])
opt_v = torch.optim.SGD([*body.parameters(), *value.parameters()], lr=0.3)
opt_p = torch.optim.SGD(policy.parameters(), lr=0.3)"""
    broken = """
    h = body(x)
    v = value(h)
    opt_v.zero_grad()
    v.square().mean().backward(retain_graph=True)
    opt_v.step()
    opt_p.zero_grad()
    (policy(h) * v).mean().backward()
    opt_p.step()"""
    reference = """
    h = body(x)
    give(opt_v, slopes(value(h).square().mean(), both))
    give(opt_p, slopes((policy(h) * value(h)).mean(), policy))"""
    folder = project({"main.py": program(loop := Loop(setup, broken, {}))})
    [finding] = repair_statically(folder, choose=["forward-again"]).findings
    assert "not computed again stay as they were" in finding.chosen.effect
    assert_trains_alike((folder / "main.py").read_text(), program(loop, reference))


MEMORY = """\
class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.state = nn.{}(3, 3), None
    def forward(self, x):
        self.state = self.cell(x, self.state)
        return self.state[0]
    def forget(self):
        self.state = None
model = Memory()
cell, h, t, state = model.cell, None, 0, (None, 0)
def advance(x, h, t):
    return cell(x, h), t + 1
def advance_both(x, state):
    h, c = cell(x, state[0] if state[0] is None else state[:2])
    return h, c, state[-1] + 1
opt = torch.optim.SGD(model.parameters(), lr=0.3)"""
STATES = {
    "a pair that is reset": ("LSTMCell", "y = model(x)\nif epoch == 1:\n    model.state = None"),
    "a tensor that a method resets": ("GRUCell", "y = model(x)\nif epoch == 1:\n    model.forget()"),
    "a local that is reset": ("GRUCell", "h = cell(x, h)\ny = 2 * h\nif epoch == 1:\n    h = None"),
    "a counter beside it": ("GRUCell", "h, t = advance(x, h, t)\ny = h * t"),
    "a counter within it": ("LSTMCell", "state = advance_both(x, state)\ny = state[0] * state[2]"),
}


@pytest.mark.parametrize("name", STATES)
def test_only_the_tensors_of_a_state_are_detached(project, name):
    cell, forward = STATES[name]
    update = "\nopt.zero_grad()\ny.square().mean().backward(retain_graph=True)\nopt.step()"
    loop = Loop(MEMORY.format(cell), forward + update, {})
    cut = "\nfrom torch.utils._pytree import tree_map_only"
    cut += "\ncell.register_forward_pre_hook(lambda _, given: tree_map_only(torch.Tensor, torch.detach, given))"
    assert_trains_alike(patched(project, program(loop), "detach"), program(loop._replace(setup=loop.setup + cut)))


def test_a_forward_that_takes_the_step_itself_is_neither_repeated_nor_run_on_copies(project):
    setup = """\
class Criterion(nn.Module):
    def __init__(self):
        super().__init__()
        self.critic = net(3, 1)
        self.opt = torch.optim.SGD(self.critic.parameters(), lr=0.3)
    def forward(self, fake):
        score = self.critic(fake).mean()
        self.opt.zero_grad()
        score.backward(retain_graph=True)
        self.opt.step()
        return -score
G, criterion = net(3, 3), Criterion()
opt_g = torch.optim.SGD(G.parameters(), lr=0.3)"""
    loop = Loop(setup, "loss = criterion(G(x))\nopt_g.zero_grad()\nloss.backward()\nopt_g.step()", {})
    assert not offered(project, program(loop)) & {"forward-again", "old-weights"}
