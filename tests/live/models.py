"""Stands for an installed library."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, gate=None):
        super().__init__()
        self.fc, self.norm, self.relu, self.gate = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), gate

    def forward(self, x, *, scale=1.0):
        out = self.norm(self.fc(x))
        if self.gate is not None:
            out = self.gate(out)
        out += x * scale
        return self.relu(out)


class Scaled(Block):
    def forward(self, x):
        return super().forward(x).mul_(2)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.drop = nn.Linear(4, 4), nn.Linear(4, 4), nn.Dropout(0.5, inplace=True)

    def forward(self, x):
        x = F.leaky_relu(self.a(x), 0.1, True)
        x = self.drop(self.b(x))
        x[:, 0] = 0.5
        return x


class ByShape(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        out = self.fc(x)
        if x.shape[0] > 100:
            return out
        out += x
        return out


def network():
    return nn.Sequential(nn.Linear(4, 4), Block(), Block(nn.SiLU(True)), Mixed(), nn.Linear(4, 4), ByShape())


class PreActivation(nn.Module):
    """The skip connection gets the activated values."""

    def __init__(self):
        super().__init__()
        self.first, self.relu, self.fc = nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4)

    def forward(self, x):
        x = self.first(x)
        return self.fc(self.relu(x)) + x


class Aliased(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        out = kept = self.fc(x)
        out += x
        return out + kept


class SecondWay(PreActivation):
    def forward(self, x):
        return self.relu(self.first(x))

    def encode(self, x):
        x = self.first(x)
        self.relu(x)
        return x


class RareArm(PreActivation):
    def forward(self, x):
        if x.shape[0] != 3:
            return self.relu(self.first(x))
        y = self.fc(x)
        self.relu(y)
        return y


class WarmUp(PreActivation):
    calls = 0

    def __init__(self):
        super().__init__()
        self.is_warm = False

    def forward(self, x):
        x = self.first(x)
        y = self.relu(x)
        if self.is_warm:
            y = y + x
        self.calls += 1
        if self.calls > 2:
            self.is_warm = True
        return y


class LateInStack(nn.Module):
    """Only the fifth of eight like blocks is given a tensor that is read again."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Step() for _ in range(8))
        self.first = nn.Linear(4, 4)

    def forward(self, x):
        x = self.first(x)
        for number, block in enumerate(self.blocks):
            x = block(x) + x if number == 4 else block(x)
        return x


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.relu, self.rest = nn.ReLU(inplace=True), nn.Sequential(*(nn.Linear(4, 4) for _ in range(12)))

    def forward(self, x):
        return self.rest(self.relu(x))


def add_in_place(out, x):
    out += x
    return out


class ThroughHelper(Aliased):
    def forward(self, x):
        return add_in_place(self.fc(x), x)


class ThroughBase(Block):
    def forward(self, x):
        return Block.forward(self, x)


class Halves(Aliased):
    def forward(self, x):
        out = self.fc(x).to(torch.bfloat16)
        out += x
        return out


REGISTRY = []


class Registering(nn.Module):
    def __init_subclass__(cls, scale=1):
        cls.scale = scale
        REGISTRY.append(cls)


class Weighted(nn.Module):
    scale = 1

    def __init__(self):
        super().__init__()
        self.fc, self.weight = nn.Linear(4, 4), nn.Parameter(torch.eye(4))

    def forward(self, x):
        out = self.fc(x)
        out += x @ self.weight
        return out * self.scale


class Registered(Weighted, Registering, scale=3):
    pass


class Activated(nn.Module):
    def __init__(self, reads_again=False, act=nn.ReLU(True)):  # noqa: B008
        super().__init__()
        self.fc, self.act, self.reads_again = nn.Linear(4, 4), act, reads_again

    def forward(self, x):
        h = self.fc(x)
        return self.act(h) + h if self.reads_again else self.act(h)


class ReadingMixin:
    def forward(self, x):
        h = self.fc(x)
        return self.act(h) + h


class AddingMixin:
    def forward(self, x):
        h = self.fc(x)
        h += x
        return self.act(h)


class MixedReading(ReadingMixin, Activated):
    pass


class MixedAdding(AddingMixin, Activated):
    pass
