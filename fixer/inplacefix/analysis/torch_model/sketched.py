"""Stands the outlines in `sketches/` in for libraries that are not installed, or too intricate to follow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Frame, Value
from inplacefix.analysis.interpreter.library import RESOLVERS, Lazy

SKETCHES = Path(__file__).with_name("sketches")
_FAMILIES = {
    "torch.distributions": ("distributions", ("Normal", "Categorical", "Bernoulli")),
    "torchvision.models": (
        "vision_models",
        ("alexnet", *(f"vgg{depth}{norm}" for depth in (11, 13, 16, 19) for norm in ("", "_bn")),
         *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152))),
    ),
    "mmcv.cnn": ("building_blocks", ("ConvModule",)),
    "timm": ("building_blocks", ("DropPath", "Mlp", "to_2tuple", "trunc_normal_")),
    "einops.layers": ("building_blocks", ("Rearrange",)),
}  # fmt: skip


def _sketched(sketch: str, member: str, frame: Frame) -> Value:
    return frame.state.project.namespace(SKETCHES / f"{sketch}.sketch").get(frame, member)


def _resolver(otherwise: Callable[[str], Value | Missing] | None) -> Callable[[str], Value | Missing]:
    def resolve(name: str) -> Value | Missing:
        member = name.rpartition(".")[2]
        for package, (sketch, members) in _FAMILIES.items():
            if member in members and name.startswith(f"{package}."):
                return Lazy(partial(_sketched, sketch, member))
        return otherwise(name) if otherwise else MISSING

    return resolve


def plug_in() -> None:
    for package in {name.partition(".")[0] for name in _FAMILIES}:
        RESOLVERS[package] = _resolver(RESOLVERS.get(package))
