"""Broken training loops, and for each choice the training that its `effect` describes, written without the tool."""

import textwrap
from typing import NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

_FRAME = """\
import copy
import torch
from torch import nn
torch.manual_seed(0)
def net(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.Tanh(), nn.Linear(5, outputs))
def give(optimizer, gradients):
    for weight, gradient in zip(optimizer.param_groups[0]["params"], gradients):
        weight.grad = gradient
    optimizer.step()
def slopes(loss, model):
    return torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
{setup}
for epoch in range(3):
    x = torch.randn(6, 3)
{body}
"""
_ONE = "model = net(3, 2)\nopt = torch.optim.SGD(model.parameters(), lr=0.3)"
_TWO = """\
G, D = net(3, 3), net(3, 1)
opt_g = torch.optim.SGD(G.parameters(), lr=0.3)
opt_d = torch.optim.SGD(D.parameters(), lr=0.3)"""


class Loop(NamedTuple):
    setup: str
    broken: str
    choices: dict  # in the order in which they are offered


def program(loop, body=None):
    return _FRAME.format(setup=loop.setup, body=textwrap.indent(textwrap.dedent(body or loop.broken).strip(), "    "))


def consumed(text):
    """The gradients of every optimizer step, by optimizer."""
    steps = {}

    def note(optimizer, *_):
        steps.setdefault(optimizer, []).append([each.grad.clone() for each in optimizer.param_groups[0]["params"]])

    with register_optimizer_step_pre_hook(note):
        exec(text, names := {})
    return {name: steps[value] for name, value in names.items() if isinstance(value, torch.optim.Optimizer)}


def assert_trains_alike(text, reference):
    torch.testing.assert_close(consumed(text), consumed(reference))


_AT_OLD_WEIGHTS = """
    score = D(G(x))
    for_d, for_g = slopes(score.mean() - D(x).mean(), D), slopes(-score.exp().mean(), G)
    give(opt_d, for_d), give(opt_g, for_g)"""
GAN = Loop(
    _TWO,
    """
    fake = G(x)
    score = D(fake)
    d_loss = score.mean() - D(x).mean()
    g_loss = 0
    g_loss -= score.exp().mean()
    opt_d.zero_grad()
    d_loss.backward(retain_graph=True)
    opt_d.step()
    opt_g.zero_grad()
    g_loss.backward()
    opt_g.step()""",
    {
        "forward-again": """
    give(opt_d, slopes(D(G(x)).mean() - D(x).mean(), D))
    give(opt_g, slopes(-D(G(x)).exp().mean(), G))""",
        **dict.fromkeys(["step-later", "swap-updates", "old-weights"], _AT_OLD_WEIGHTS),
        "merge-losses": """
    score = D(G(x))
    for_d, for_g = slopes(score.mean() - D(x).mean() - score.exp().mean(), D), slopes(-score.exp().mean(), G)
    give(opt_d, for_d), give(opt_g, for_g)""",
    },
)
_OLD_ADVANTAGE = """
    advantage = 1 - D(x)
    for_d, for_g = slopes(advantage.square().mean(), D), slopes((G(x) * advantage).mean(), G)
    give(opt_d, for_d), give(opt_g, for_g)"""
ACTOR_CRITIC = Loop(
    _TWO,
    """
    advantage = 1 - D(x)
    opt_d.zero_grad()
    advantage.square().mean().backward(retain_graph=True)
    opt_d.step()
    opt_g.zero_grad()
    (G(x) * advantage).mean().backward()
    opt_g.step()""",
    {
        "forward-again": """
    give(opt_d, slopes((1 - D(x)).square().mean(), D))
    give(opt_g, slopes((G(x) * (1 - D(x))).mean(), G))""",
        **dict.fromkeys(["step-later", "swap-updates", "detach", "own-weights", "old-weights"], _OLD_ADVANTAGE),
        "merge-losses": """
    advantage = 1 - D(x)
    policy = (G(x) * advantage).mean()
    for_d, for_g = slopes(advantage.square().mean() + policy, D), slopes(policy, G)
    give(opt_d, for_d), give(opt_g, for_g)""",
    },
)
_THROUGH_THE_OLD_CRITIC = """
    for_d, for_g = slopes(D(x).square().mean(), D), slopes(-D(G(x)).mean(), G)
    give(opt_d, for_d), give(opt_g, for_g)"""
_THROUGH_THE_NEW_CRITIC = """
    give(opt_d, slopes(D(x).square().mean(), D))
    give(opt_g, slopes(-D(G(x)).mean(), G))"""
CLEARED_AT_THE_TOP = Loop(
    _TWO,
    """
    opt_d.zero_grad()
    opt_g.zero_grad()
    policy = -D(G(x)).mean()
    if epoch >= 0:
        value = D(x).square().mean()
        value.backward()
        opt_d.step()
    policy.backward()
    opt_g.step()""",
    {
        "forward-again": _THROUGH_THE_NEW_CRITIC,
        **dict.fromkeys(["swap-updates", "old-weights"], _THROUGH_THE_OLD_CRITIC),
    },
)
ONE_HELPER = Loop(
    _TWO + "\ndef update(optimizer, loss):\n    optimizer.zero_grad()\n    loss.backward()\n    optimizer.step()",
    """
    value = D(x).square().mean()
    policy = -D(G(x)).mean()
    update(opt_d, value)
    update(opt_g, policy)""",
    {
        "forward-again": _THROUGH_THE_NEW_CRITIC,
        **dict.fromkeys(["swap-updates", "old-weights"], _THROUGH_THE_OLD_CRITIC),
    },
)
_PLAIN_CRITIC = dict.fromkeys(["step-later", "swap-updates", "old-weights"], _THROUGH_THE_OLD_CRITIC)
_MERGED_CRITIC = """
    policy = -D(G(x)).mean()
    for_d, for_g = slopes(D(x).square().mean() + policy, D), slopes(policy, G)
    give(opt_d, for_d), give(opt_g, for_g)"""
_CRITIC_CHOICES = {"forward-again": _THROUGH_THE_NEW_CRITIC, **_PLAIN_CRITIC, "merge-losses": _MERGED_CRITIC}
ENSEMBLE = Loop(
    _TWO + "\ncritics = [opt_d]",
    """
    value = D(x).square().mean()
    policy = -D(G(x)).mean()
    for index in range(1):
        critics[index].zero_grad()
    value.backward()
    for index in range(1):
        critics[index].step()
    opt_g.zero_grad()
    policy.backward()
    opt_g.step()""",
    _CRITIC_CHOICES,
)
TARGET_NETWORK = Loop(
    _TWO
    + """
T = copy.deepcopy(D)
def follow():
    for target, weight in zip(T.parameters(), D.parameters()):
        target.data.lerp_(weight.data, 0.5)""",
    """
    value = (D(x) - T(2 * x).detach()).square().mean()
    policy = -D(G(x)).mean()
    opt_d.zero_grad()
    value.backward()
    opt_d.step()
    follow()
    opt_g.zero_grad()
    policy.backward()
    opt_g.step()""",
    {
        name: text.replace("D(x).square()", "(D(x) - T(2 * x)).square()") + "\n    follow()"
        for name, text in _CRITIC_CHOICES.items()
    },
)
LOSS_SCALER = Loop(
    _TWO + '\nscaler = torch.amp.GradScaler("cpu", growth_interval=1)',
    """
    value = D(x).square().mean()
    policy = -D(G(x)).mean()
    opt_d.zero_grad()
    scaler.scale(value).backward()
    scaler.step(opt_d)
    opt_g.zero_grad()
    scaler.scale(policy).backward()
    scaler.step(opt_g)
    scaler.update()""",
    _CRITIC_CHOICES,
)
CLEARED_BY_A_HELPER = Loop(
    _TWO + "\ndef reset():\n    G.zero_grad()\n    D.zero_grad()",
    """
    value = D(x).square().mean()
    policy = -D(G(x)).mean()
    reset()
    value.backward()
    opt_d.step()
    reset()
    policy.backward()
    opt_g.step()""",
    CLEARED_AT_THE_TOP.choices,
)
SHARED_TRUNK = Loop(
    """\
both = nn.ModuleList([net(3, 3), net(3, 1)])
trunk, head = both
opt_a = torch.optim.SGD(trunk.parameters(), lr=0.3)
opt_b = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.3)""",
    """
    features = trunk(x)
    first, second = features.square().mean(), head(features).mean()
    opt_a.zero_grad()
    first.backward(retain_graph=True)
    opt_a.step()
    opt_b.zero_grad(set_to_none=False)
    second.backward()
    opt_b.step()""",
    {
        "forward-again": """
    give(opt_a, slopes(trunk(x).square().mean(), trunk))
    give(opt_b, slopes(head(trunk(x)).mean(), both))""",
        "old-weights": """
    early = slopes(head(trunk(x)).mean(), both)
    give(opt_a, slopes(trunk(x).square().mean(), trunk)), give(opt_b, early)""",
    },
)
EXTRA_STEP = Loop(
    _ONE,
    """
    loss = model(x).square().mean()
    if epoch > 0:
        opt.zero_grad()
        model(2 * x).mean().backward()
        opt.step()
    opt.zero_grad()
    loss.backward()
    opt.step()""",
    {
        "forward-again": """
    if epoch > 0:
        give(opt, slopes(model(2 * x).mean(), model))
    give(opt, slopes(model(x).square().mean(), model))""",
        "step-once": "give(opt, slopes(model(x).square().mean() + (epoch > 0) * model(2 * x).mean(), model))",
        "old-weights": """
    early = slopes(model(x).square().mean(), model)
    if epoch > 0:
        give(opt, slopes(model(2 * x).mean(), model))
    give(opt, early)""",
    },
)
TASKS = Loop(
    _ONE,
    """
    out = model(x)
    for loss in [out[:, 0].mean(), out[:, 1].square().mean()]:
        opt.zero_grad()
        loss.backward(retain_graph=True)
        opt.step()""",
    {
        "step-once": "give(opt, slopes(model(x)[:, 0].mean() + model(x)[:, 1].square().mean(), model))",
        "old-weights": """
    for each in [slopes(model(x)[:, 0].mean(), model), slopes(model(x)[:, 1].square().mean(), model)]:
        give(opt, each)""",
    },
)
OLD_POLICY = Loop(
    _ONE,
    """
    old = model(x)
    for _ in range(2):
        new = model(x)
        loss = (new - old).exp().mean() + new.square().mean()
        opt.zero_grad()
        loss.backward(retain_graph=True)
        opt.step()""",
    {
        "detach": """
    old = model(x).detach()
    for _ in range(2):
        give(opt, slopes((model(x) - old).exp().mean() + model(x).square().mean(), model))""",
        "forward-again": """
    for _ in range(2):
        give(opt, slopes(model(x).square().mean(), model))""",
        "step-once": "give(opt, slopes(2 * model(x).square().mean(), model))",
        "old-weights": """
    then = copy.deepcopy(model)
    for _ in range(2):
        loss = (model(x) - then(x)).exp().mean() + model(x).square().mean()
        give(opt, [a + b for a, b in zip(slopes(loss, model), slopes(loss, then))])""",
    },
)
ONE_SAMPLE = Loop(
    _TWO.rpartition("\n")[0],
    """
    fake = G(x)
    for _ in range(2):
        opt_g.zero_grad()
        D(fake).mean().backward(retain_graph=True)
        opt_g.step()""",
    {
        "forward-again": """
    for _ in range(2):
        give(opt_g, slopes(D(G(x)).mean(), G))""",
        "step-once": "give(opt_g, slopes(2 * D(G(x)).mean(), G))",
        "old-weights": """
    same = slopes(D(G(x)).mean(), G)
    give(opt_g, same), give(opt_g, same)""",
    },
)
RECURRENT = Loop(
    _ONE.replace("2)", "3)"),
    """
    state = x
    for _ in range(2):
        state = model(state)
        opt.zero_grad()
        state.square().mean().backward(retain_graph=True)
        opt.step()""",
    {
        "detach": """
    state = model(x).detach()
    give(opt, slopes(model(x).square().mean(), model))
    give(opt, slopes(model(state).square().mean(), model))""",
        "step-once": "give(opt, slopes(model(x).square().mean() + model(model(x)).square().mean(), model))",
        "old-weights": """
    then = copy.deepcopy(model)
    give(opt, slopes(model(x).square().mean(), model))
    loss = model(then(x)).square().mean()
    give(opt, [a + b for a, b in zip(slopes(loss, model), slopes(loss, then))])""",
    },
)
SAVED_SCORES = Loop(
    _ONE + "\nscores = []",
    """
    for row in x:
        policy = torch.distributions.Categorical(logits=model(row))
        scores.append(policy.entropy())
    opt.zero_grad()
    torch.stack(scores).sum().backward(retain_graph=True)
    opt.step()""",
    {
        "detach": "give(opt, slopes(torch.distributions.Categorical(logits=model(x)).entropy().sum(), model))",
        "old-weights": """
    scores.append(slopes(torch.distributions.Categorical(logits=model(x)).entropy().sum(), model))
    give(opt, [sum(each) for each in zip(*scores)])""",
    },
)
META = Loop(
    _ONE + "\ninner = torch.optim.SGD(model.parameters(), lr=0.1)",
    """
    start = copy.deepcopy(model.state_dict())
    inner.zero_grad()
    model(x).mean().backward()
    inner.step()
    query = model(2 * x).square().mean()
    model.load_state_dict(start)
    opt.zero_grad()
    query.backward()
    opt.step()""",
    {
        "old-weights": """
    start = copy.deepcopy(model.state_dict())
    give(inner, slopes(model(x).mean(), model))
    adapted = slopes(model(2 * x).square().mean(), model)
    model.load_state_dict(start)
    give(opt, adapted)""",
        "forward-again": """
    start = copy.deepcopy(model.state_dict())
    give(inner, slopes(model(x).mean(), model))
    model.load_state_dict(start)
    give(opt, slopes(model(2 * x).square().mean(), model))""",
    },
)
LOOPS = {name.lower(): value for name, value in list(globals().items()) if isinstance(value, Loop)}
