import torch
from torch import nn


class Trailing(nn.Linear):
    def forward(self, skip):
        out = super().forward(skip).relu()
        out += skip  # inplacefix: ignore[IPF001]
        return out


class WhereBuilt(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        # inplacefix: ignore[IPF002, IPF003]
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        return self.act(super().forward(x).tanh())


class WhereCalled(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        return self.act(super().forward(x).tanh())  # inplacefix: ignore


class LaterLine(nn.Linear):
    def forward(self, x):
        out = super().forward(x).relu()
        out.mul_(
            2,
        )  # noqa: B018  # inplacefix: ignore[IPF003] only ever exported
        return out


class OtherCode(nn.Linear):
    def forward(self, x):
        out = super().forward(x).relu()
        out[0] = 0  # inplacefix: ignore[IPF001]
        return out
