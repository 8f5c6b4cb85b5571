"""Seeded random tensor programs, and real torch's word on each."""

import contextlib
import random
import re

import torch

# Every expression keeps the shape 4x4 and bounded values. {a} and {b} are variables.
COMPUTED = [
    "self.linear({a})", "self.norm({a})", "self.layer_norm({a})", "self.relu({a})", "self.block({a})",
    "F.relu({a})", "F.gelu({a})", "F.silu({a})", "F.elu({a})", "F.leaky_relu({a})", "F.softplus({a})",
    "F.hardtanh({a})", "F.normalize({a})", "F.dropout({a}, 0.5)", "F.softmax({a}, -1)", "F.log_softmax({a}, -1)",
    "{a}.sigmoid()", "torch.tanh({a})", "{a}.tanh().exp()", "{a}.sin()", "{a}.abs()", "({a}.abs() + 1).sqrt()",
    "{a}.clamp(-1, 1)", "-{a}", "{a} * 0.5", "{a} + 1", "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} @ {b} / 4",
    "{a} / ({b}.abs() + 1)", "{a} ** 2", "{a} * self.weight", "{a}.clone()", "{a}.flip(0)", "{a}.cumsum(1)",
    "torch.where({a} > 0, {a}, {b})", "torch.maximum({a}, {b})", "torch.cat([{a}[:2], {b}[2:]])",
    "torch.stack([{a}, {b}]).mean(0)", "{a} - {a}.mean(1, keepdim=True)", "{a} - {a}.amax(1, keepdim=True)",
    "{a}.masked_fill({b} > 0, 0.0)", "{a}[index]", "{a}.gather(1, index.expand(4, 4))", "scaled({a})",
    "torch.einsum('ij,ij->ij', {a}, {b})", "torch.ones(4, 4)",
]  # fmt: skip
ALIASED = [
    "{a}", "{a}[:]", "{a}.t()", "{a}.transpose(0, 1)", "{a}.view(4, 4)", "{a}[None][0]", "{a}.detach()",
    "{a}.float()", "[{a}, {b}][0]", "dict(key={a})['key']", "self.identity({a})",
]  # fmt: skip
WRITES = [
    "{a} += {b} * 0.5", "{a} -= 1", "{a} *= 0.5 + 0.25", "{a} *= {b}.sin()", "{a} /= 2", "{a}.relu_()",
    "{a}.add_({b} * 0.5)", "{a}.clamp_(-1, 1)", "{a}.masked_fill_({b} > 0, 0.0)", "{a}[0] = 0",
    "{a}[:, 1] = {b}[:, 2] * 2", "{a}[1:3] *= 2", "{a}[{b} > 1] = 1", "{n} = F.relu({a}, inplace=True)",
    "{n} = self.relu_in_place({a})", "{n} = {a}.sigmoid_()", "{n} = F.dropout({a}, 0.5, True, True)", "halve({a})",
    "index[0] = 1", "for part in [{a}, {b}]: part += 1", "with torch.no_grad(): {a} += 1",
]  # fmt: skip

TEMPLATE = """\
import torch
import torch.nn.functional as F
from torch import nn


def scaled(value):
    return value.tanh() * 2


def halve(value):
    value.mul_(0.5)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4))
        self.linear, self.norm, self.layer_norm = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.LayerNorm(4)
        self.relu, self.identity = nn.ReLU(), nn.Identity()
        self.relu_in_place = nn.ReLU(inplace=True)
        self.block = nn.Sequential(nn.Linear(4, 4), nn.Tanh())

    def forward(self, v0):
        index = torch.tensor([2, 0, 1, 3])
        v1 = self.linear(v0 + 1)
{body}


torch.manual_seed(0)
net = Net()
loss = net(torch.randn(4, 4))
loss.backward()
"""


def program(seed):
    chance = random.Random(seed)
    names, lines = ["v0", "v1"], []
    for _ in range(chance.randint(4, 10)):
        a, b = (chance.choice(names[-4:] if chance.random() < 0.7 else names) for _ in range(2))
        new = f"v{len(names)}"
        kind = chance.choices((COMPUTED, ALIASED, WRITES), (5, 2, 3))[0]
        line = chance.choice(kind) if kind is WRITES else "{n} = " + chance.choice(kind)
        names += [new] * ("{n}" in line)
        lines += line.format(a=a, b=b, n=new).replace(": ", ":\n    ").split("\n")
    used = dict.fromkeys(["v1", names[-1], *chance.sample(names, 2)])
    lines.append("return " + " + ".join(f"({name} + {place}).mean() * {place}" for place, name in enumerate(used, 1)))
    return TEMPLATE.format(body="\n".join(f"        {line}" for line in lines))


def run(text, copy_on_write=False):
    """The loss and the gradients; "in place" if torch refuses a write; None if the program is wrong otherwise."""
    variables = {}
    keeps_copies = torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)
    try:
        with keeps_copies if copy_on_write else contextlib.nullcontext():
            exec(compile(text, "main.py", "exec"), variables)
    except RuntimeError as error:
        return "in place" if re.search("in-?place", str(error)) else None
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in variables["net"].parameters()]
    return torch.cat([variables["loss"].detach()[None], *(gradient.flatten() for gradient in gradients)])
