"""Common layers of mmcv, timm and einops. The finder reads this outline; nothing runs it."""

import einops
import torch
from torch import nn

_RELU = {"type": "ReLU"}


class ConvModule(nn.Module):
    def __init__(self, in_channels, out_channels, *sizes, norm_cfg=None, act_cfg=_RELU, inplace=True, **others):
        super().__init__()
        self.out_channels = out_channels
        self.conv = nn.Conv2d(in_channels, out_channels)
        self.norm = nn.BatchNorm2d(out_channels) if norm_cfg else nn.Identity()
        self.activate = nn.Identity()
        if act_cfg and act_cfg["type"] in ("ReLU", "LeakyReLU"):
            self.activate = getattr(nn, act_cfg["type"])(inplace=act_cfg.get("inplace", inplace))
        elif act_cfg:
            self.activate = nn.GELU()

    def forward(self, x):
        return self.activate(self.norm(self.conv(x)))


class DropPath(nn.Module):
    def __init__(self, drop_prob=0.0, scale_by_keep=True):
        super().__init__()
        self.drop_prob = drop_prob

    def forward(self, x):
        return x * torch.rand_like(x) if self.training and self.drop_prob else x


class Mlp(nn.Module):
    def __init__(self, *sizes, **others):
        super().__init__()
        self.fc1, self.act, self.fc2 = nn.Linear(), nn.GELU(), nn.Linear()

    def forward(self, x):
        return self.fc2(self.act(self.fc1(x)))


class Rearrange(nn.Module):
    def __init__(self, pattern, **sizes):
        super().__init__()
        self.pattern = pattern

    def forward(self, x):
        return einops.rearrange(x, self.pattern)


def to_2tuple(value):
    return value if isinstance(value, (tuple, list)) else (value, value)


trunc_normal_ = nn.init.trunc_normal_
