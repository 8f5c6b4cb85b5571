"""Faults as they are written in real projects. `# write` marks each harmful write.

The finder sees the definitions alone. After `# driver` comes the code with which torch confirms the marks.
"""

HEAD = """\
import copy
import functools
import math
from collections import OrderedDict
from dataclasses import dataclass, fields

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import nn
from torch.autograd import Variable
from torch.distributions import Categorical, Normal
from torch.utils.checkpoint import checkpoint

"""


def module(forward, init="", parameters="x", call="torch.randn(4, 4)"):
    def indented(text):
        return "".join(f"        {line}\n" for line in text.split("\n") if line)

    return (
        "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"        self.fc, self.fc2 = nn.Linear(4, 4), nn.Linear(4, 4)\n{indented(init)}\n"
        f"    def forward(self, {parameters}):\n{indented(forward)}# driver\n"
        f"net = Net()\nloss = net({call}).sum()\nloss.backward()\n"
    )


SEQUENCE = "torch.randn(3, 2, 4)"
LABELLED = {"parameters": "x, target", "call": "torch.randn(4, 4), torch.tensor([0, 1, 2, 3])"}

BROKEN = {
    "transformer residual": module(
        "h = self.drop(F.relu(self.fc(x)))\nh += x  # write\nreturn h", "self.drop = nn.Dropout(0.0)"
    ),
    "input added to after use": module("x = self.fc(x)\nx += self.fc2(x)  # write\nreturn x"),
    "attention residual": module(
        "x = self.fc(x)\nx += self.attention(x, x, x)[0]  # write\nreturn x",
        "self.attention = nn.MultiheadAttention(4, 2)",
        call=SEQUENCE,
    ),
    "attention map of each head": module(
        "y, heads = self.attention(x, x, x, average_attn_weights=False)\nheads /= 2  # write\nreturn y + heads.sum()",
        "self.attention = nn.MultiheadAttention(4, 2)",
        call=SEQUENCE,
    ),
    "lstm output": module(
        "y, _ = self.rnn(x)\ny[:, :, :2] *= 2  # write\nreturn y", "self.rnn = nn.LSTM(4, 4)", call=SEQUENCE
    ),
    "hidden states in one tensor": module(
        "h = torch.zeros(2, 2, 4)\nfor t in range(x.size(0)):\n    h[0] = self.cell(x[t], h[0])  # write\nreturn h",
        "self.cell = nn.GRUCell(4, 4)",
        call=SEQUENCE,
    ),
    "normalised by own norm": module("y = self.fc(x)\ny /= y.norm(dim=-1, keepdim=True)  # write\nreturn y"),
    "div_ by own norm": module("y = self.fc(x)\nreturn y.div_(torch.norm(y, 2, 1, True))  # write"),
    "box decoding": module("p = self.fc(x).sigmoid()\np[..., 0:2] = p[..., 0:2] * 2 - 0.5  # write\nreturn p"),
    "squared slice": module("p = self.fc(x)\np[..., 2:] = p[..., 2:] ** 2  # write\nreturn p"),
    "nan to zero": module("p = F.softmax(self.fc(x), 1)\np[torch.isnan(p)] = 0  # write\nreturn p"),
    "threshold by mask": module("p = torch.exp(self.fc(x))\np[p > 2] = 2  # write\nreturn p"),
    "scatter_ on softmax": module(
        "p = self.fc(x).softmax(1)\np.scatter_(1, target.view(-1, 1), 0.0)  # write\nreturn p", **LABELLED
    ),
    "arcface margin": module(
        "c = F.linear(F.normalize(x), self.fc.weight).tanh()\nrows = torch.arange(x.size(0))\n"
        "c[rows, target] -= 0.3  # write\nreturn c",
        **LABELLED,
    ),
    "index_add_": module(
        "y = torch.relu(self.fc(x))\ny.index_add_(0, target, self.fc2(x))  # write\nreturn y", **LABELLED
    ),
    "mask reused": module(
        "mask = torch.ones(4, 4)\ny = self.fc(x) * mask\nmask[0] = 0  # write\nreturn y + self.fc2(x) * mask"
    ),
    "pointer network mask": module(
        "mask = torch.zeros(4, 4, dtype=torch.bool)\ntotal = 0\nfor i in range(3):\n"
        "    total += self.fc(x).masked_fill(mask, -9).logsumexp(1)\n    mask[:, i] = True  # write\nreturn total"
    ),
    "mask as an index": module(
        "seen = torch.zeros(4, 4).bool()\ntotal = 0\nfor i in range(3):\n    logits = self.fc(x)\n"
        "    logits[seen] = -9\n"
        "    total = total + logits.logsumexp(1)\n    seen[:, i] = True  # write\nreturn total"
    ),
    "decoder input refilled": module(
        "tokens = torch.zeros(4, 3).long()\nouts = []\nfor t in range(2):\n"
        "    outs.append(self.fc(self.embed(tokens[:, t])))\n"
        "    tokens[:, t + 1] = outs[-1].argmax(1)  # write\nreturn torch.stack(outs)",
        "self.embed = nn.Embedding(4, 4)",
    ),
    "reparameterisation": module(
        "std = self.fc(x).mul(0.5).exp_()\nreturn std.mul_(torch.randn_like(std)).add_(self.fc2(x))  # write"
    ),
    "sigmoid then dropout": module(
        "return self.head(x)  # write",
        "self.head = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.Dropout(0.3, True))",
    ),
    "two relus": module("y = self.act(self.fc(x))\nreturn self.act(y)  # write", "self.act = nn.ReLU(inplace=True)"),
    "named layers": module(
        "return self.body(x)  # write",
        "self.body = nn.Sequential(OrderedDict(a=nn.Linear(4, 4), b=nn.Tanh()))\n"
        "self.body.add_module('c', nn.LeakyReLU(0.2, True))",
    ),
    "layer by partial": module(
        "return self.act(self.fc(x).tanh())  # write",
        "make = functools.partial(nn.ELU, inplace=True)\nself.act = make()",
    ),
    "parameter masked": module("self.fc.weight *= torch.eye(4)  # write\nreturn self.fc(x)"),
    "class token added to": module(
        "t = self.token[:4]\nt += x  # write\nreturn self.fc(x + t)",
        "self.token = nn.Parameter(torch.ones(6, 4))",
    ),
    "Variable filled": module(
        "out = Variable(torch.zeros(4, 4), requires_grad=True)\nout[0] = self.fc(x)[0]  # write\nreturn out"
    ),
    "split gates": module("a, b = self.fc(x).split(2, 1)\nreturn a.sigmoid_() * b  # write"),
    "unbind": module("a, b, *_ = self.fc(x).unbind(1)\na -= 1  # write\nreturn a * b"),
    "rearranged": module("y = rearrange(self.fc(x).relu(), 'b (h d) -> b h d', h=2)\ny *= 2  # write\nreturn y"),
    "dense sum over a list": module(
        "outs = [F.relu(layer(x)) for layer in (self.fc, self.fc2)]\ntotal = outs[0]\nfor y in outs[1:]:\n"
        "    total += y  # write\nreturn total"
    ),
    "dict of features": module(
        "f = {'a': self.fc(x).relu(), 'b': self.fc2(x)}\nf['a'] += f['b']  # write\nreturn f['a']"
    ),
    "fused by getattr": module(
        "y = F.relu(self.fc(x))\nfor i in range(2):\n    y += getattr(self, 'side%d' % i)(x)  # write\nreturn y",
        "for i in range(2):\n    setattr(self, f'side{i}', nn.Linear(4, 4))",
    ),
    "closure": module("y = self.fc(x).tanh()\n\ndef shift():\n    y.add_(1)  # write\n\nshift()\nreturn y"),
    "memory queue": module(
        "q = self.fc(x)\nlogits = q @ self.queue\nwith torch.no_grad():\n"
        "    self.queue[:, :2] = q[:2].T  # write\nreturn logits",
        "self.register_buffer('queue', torch.randn(4, 8))",
    ),
    "running centre": module(
        "y = self.fc(x) / self.scale\nself.scale.mul_(0.9)  # write\nreturn y",
        "self.register_buffer('scale', torch.ones(4))",
    ),
    "standard deviation": module("y = self.fc(x)\nsd = y.std(0)\ny -= y.mean(0)  # write\nreturn y / sd"),
    "square root plus eps": module("n = self.fc(x).pow(2).sum(1).sqrt()\nn += 1e-8  # write\nreturn 1 / n"),
    "sinkhorn": module(
        "q = torch.exp(self.fc(x))\nfor _ in range(3):\n    q /= q.sum(0, keepdim=True)  # write\nreturn q * x"
    ),
    "normal's scale": module(
        "s = self.fc(x).abs() + 1\np = Normal(self.fc2(x), s).log_prob(x)\ns *= 0.5  # write\nreturn p + s"
    ),
    "categorical's actions": module(
        "a = target + 0\np = Categorical(logits=self.fc(x)).log_prob(a)\na -= a  # write\nreturn p", **LABELLED
    ),
    "checkpoint input": module("y = self.fc(x)\ny += checkpoint(self.fc2, y, use_reentrant=True)  # write\nreturn y"),
    "embedding with max_norm": module(
        "a = self.embed.weight @ self.fc.weight\nreturn a + self.embed(target)  # write",
        "self.embed = nn.Embedding(4, 4, max_norm=1.0)",
        **LABELLED,
    ),
    "unsqueeze_": module("y = torch.sigmoid(self.fc(x))\ny.unsqueeze_(1)  # write\nreturn y"),
    "upsampled and added": module(
        "y = F.relu(self.conv(x))\ny += F.interpolate(F.avg_pool2d(x, 2), scale_factor=2)  # write\nreturn y",
        "self.conv = nn.Conv2d(2, 2, 1)",
        call="torch.randn(2, 2, 4, 4)",
    ),
    "pooled input": module(
        "y = self.conv(x)\nlow = self.pool(y)\nreturn self.act(y).sum() + low.sum()  # write",
        "self.conv, self.pool, self.act = nn.Conv2d(2, 2, 1), nn.MaxPool2d(2), nn.ReLU(True)",
        call="torch.randn(2, 2, 4, 4)",
    ),
    "numpy loop bounds": module(
        "y = self.fc(x).relu()\nfor i in np.arange(y.shape[0]):\n    y[i, :] = y[i, :] + 1  # write\nreturn y"
    ),
    "rows by enumerate": module(
        "y = self.fc(x)\nfor i, n in enumerate(target):\n    y[i] = y[i] / y[i].norm()  # write\nreturn y", **LABELLED
    ),
    "loss with its own terms": """
class FocalLoss(nn.Module):
    def forward(self, inputs, targets):
        p = torch.sigmoid(inputs)
        p[targets == 0] = 1 - p[targets == 0]  # write
        return -(p + 1e-3).log().mean()
# driver
net = nn.Linear(4, 4)
loss = FocalLoss()(net(torch.randn(4, 4)), torch.eye(4))
loss.backward()
""",
    "loss function": """
def dice_loss(pred, target):
    pred = F.softmax(pred, dim=1)
    pred *= target  # write
    return 1 - pred.sum() / (target.sum() + 1)
# driver
net = nn.Linear(4, 4)
loss = dice_loss(net(torch.randn(4, 4)), torch.eye(4))
loss.backward()
""",
    "block chosen by a factory": """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x).relu()


class Net(nn.Module):
    def __init__(self, block, depth):
        super().__init__()
        self.blocks = nn.Sequential(*[block() for _ in range(depth)])

    def forward(self, x):
        y = self.blocks(x)
        y += x  # write
        return y


def small_net(**options):
    return Net(Block, 2, **options)
# driver
net = small_net()
loss = net(torch.randn(4, 4)).sum()
loss.backward()
""",
    "activation from a registry": """
ACTIVATIONS = {}


def register(name):
    def add(cls):
        ACTIVATIONS[name] = cls
        return cls

    return add


@register("squash")
class Squash(nn.Module):
    def forward(self, x):
        return x.tanh()


"""
    + module("y = self.act(self.fc(x))\ny *= 2  # write\nreturn y", "self.act = ACTIVATIONS['squash']()"),
    "option in a config": """
@dataclass
class Config:
    width: int = 4
    skip: bool = False


class Net(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.fc = nn.Linear(config.width, config.width)

    def forward(self, x):
        y = F.relu(self.fc(x))
        if self.config.skip:
            y += x  # write
        return y
# driver
net = Net(Config(skip=True))
loss = net(torch.randn(4, 4)).sum()
loss.backward()
""",
    "subclass of Sequential": """
class Net(nn.Sequential):
    def __init__(self, p=0.2):
        super().__init__(
            nn.Linear(4, 4),
            nn.ReLU(),
            nn.Dropout(p, inplace=True),  # write
        )
# driver
net = Net()
loss = net(torch.randn(4, 4)).sum()
loss.backward()
""",
    "generator stepped with a stale critic": """
class Gan:
    def __init__(self):
        self.g, self.d = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
        self.opt_g = torch.optim.Adam(self.g.parameters())
        self.opt_d = torch.optim.Adam(self.d.parameters())

    def optimize(self, z):
        score = self.d(self.g(z)).mean()
        score.backward(retain_graph=True)
        self.opt_d.step()  # write
        (-score).backward()
        self.opt_g.step()
# driver
Gan().optimize(torch.randn(4, 4))
""",
    "state carried to the next call": """
class Agent:
    def __init__(self):
        self.cell, self.hidden = nn.GRUCell(4, 4), None
        self.optimizer = torch.optim.SGD(self.cell.parameters(), 0.1)

    def learn(self, x):
        self.hidden = self.cell(x, self.hidden)
        self.hidden.sum().backward(retain_graph=True)
        self.optimizer.step()  # write
# driver
agent = Agent()
for _ in range(3):
    agent.learn(torch.randn(4, 4))
""",
    "optimizers known by name alone": """
def train_step(netG, netD, optimizer_G, optimizer_D, z):
    score = netD(netG(z)).mean()
    score.backward(retain_graph=True)
    optimizer_D.step()  # write
    (-score).backward()
    optimizer_G.step()
# driver
nets = nn.Linear(4, 4), nn.Linear(4, 1)
train_step(*nets, *(torch.optim.SGD(net.parameters(), 0.1) for net in nets), torch.randn(4, 4))
""",
    "two flags in one stack": module(
        "return self.head(x)  # write",
        "self.head = nn.Sequential(\n"
        "    self.fc, nn.ReLU(True), nn.Dropout(inplace=True), self.fc2, nn.ReLU(True), nn.Dropout(inplace=True)\n)",
    ),
    "an output that is a dataclass and a dict": """
@dataclass
class Output(OrderedDict):
    loss: object = None
    scores: object = None

    def __post_init__(self):
        for field in fields(self):
            if getattr(self, field.name) is not None:
                self[field.name] = getattr(self, field.name)

    def to_tuple(self):
        return tuple(self[key] for key in self.keys())
"""
    + module("y = Output(scores=self.fc(x).sigmoid()).to_tuple()[0]\ny += 1  # write\nreturn y"),
    "optimizers passed in": """
def train(encoder, decoder, opt_encoder, opt_decoder, x):
    code = encoder(x)
    first, second = decoder(code).sum(), decoder(code).pow(2).sum()
    first.backward(retain_graph=True)
    opt_decoder.step()  # write
    second.backward()


def main():
    encoder, decoder = nn.Linear(4, 4), nn.Linear(4, 4)
    optimizers = [torch.optim.SGD(part.parameters(), 0.1) for part in (encoder, decoder)]
    train(encoder, decoder, *optimizers, torch.randn(4, 4))


if __name__ == "__main__":
    main()
# driver
main()
""",
}

HEALTHY = {
    "validation losses are returned": """
def fit(net, batches):
    optimizer, history = torch.optim.SGD(net.parameters(), 0.1), []
    for x in batches:
        optimizer.zero_grad()
        net(x).square().mean().backward()
        optimizer.step()
        history.append(net(x.flip(0)).square().mean())
    return history
# driver
net = nn.Linear(4, 4)
loss = fit(net, torch.randn(3, 2, 4))[-1]
""",
    "add before relu": module(
        "y = self.norm(self.fc(x))\ny += x\nreturn F.relu(y, inplace=True)", "self.norm = nn.BatchNorm1d(4)"
    ),
    "averaged attention map": module(
        "y, average = self.attention(x, x, x)\naverage /= 2\nreturn y + average.sum()",
        "self.attention = nn.MultiheadAttention(4, 2)",
        call=SEQUENCE,
    ),
    "add after gelu": module("y = F.gelu(self.fc(x))\ny += x\nreturn y"),
    "add after dropout": module("y = F.dropout(F.relu(self.fc(x)), 0.5)\ny += x\nreturn y"),
    "sum from zero": module("total = 0\nfor layer in (self.fc, self.fc2):\n    total += layer(x).relu()\nreturn total"),
    "filled buffer": module(
        "out = x.new_zeros(2, 4, 4)\nout[0] = self.fc(x).relu()\nout[1] = self.fc2(x).tanh()\nreturn out"
    ),
    "copied by an index": module("y = self.fc(x).relu()[target]\ny += 1\nreturn y", **LABELLED),
    "copied by cat": module("y = torch.cat([self.fc(x).relu(), x])\ny[0] = 0\nreturn y"),
    "mask before softmax": module("s = self.fc(x) @ x\ns.masked_fill_(x > 1, -9)\nreturn s.softmax(-1) * x"),
    "list grows": module("outs = [self.fc(x).relu()]\nouts += [self.fc2(outs[-1])]\nouts[0] = x\nreturn outs[1]"),
    "statistic outside the loss": module(
        "y = self.fc(x)\np = y.softmax(1)\np[p < 0.1] = 0\nself.last = p.max().item()\nreturn y"
    ),
    "only in eval mode": module("y = self.fc(x).sigmoid()\nif not self.training:\n    y[..., :2] *= 8\nreturn y"),
    "weights clipped through data": module("self.fc.weight.data.clamp_(-1, 1)\nreturn self.fc(x)"),
    "weights normalised first": module("with torch.no_grad():\n    self.fc.weight.div_(2)\nreturn self.fc(x)"),
    "counter": module("self.steps += 1\nreturn self.fc(x)", "self.register_buffer('steps', torch.zeros(()))"),
    "labels shifted first": module(
        "target = target + 0\ntarget[target == 3] = 0\nreturn F.cross_entropy(self.fc(x), target)", **LABELLED
    ),
    "numpy array": module("w = np.ones(4, 'float32')\nw[0] = 2\nw /= w.sum()\nreturn self.fc(x) * torch.from_numpy(w)"),
    "flattened after a transpose": module(
        "y = self.fc(x).relu().transpose(0, 1).reshape(-1)\ny *= 2\nreturn y", call=SEQUENCE
    ),
    "converted first": module("y = self.fc(x).relu().double()\ny += 1\nreturn y"),
}
