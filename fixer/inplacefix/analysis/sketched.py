"""Stands the outlines in `sketches/` in for the libraries that they describe."""

from __future__ import annotations

from collections.abc import Callable

from inplacefix.analysis.machine.library import RESOLVERS, Deferred
from inplacefix.analysis.machine.values import MISSING, Value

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


def _resolver(otherwise: Callable[[str], Value] | None) -> Callable[[str], Value]:
    def resolve(name: str) -> Value:
        member = name.rpartition(".")[2]
        for package, (sketch, members) in _FAMILIES.items():
            if member in members and name.startswith(f"{package}."):
                return Deferred(lambda frame, sketch=sketch: frame.run.project.sketch(sketch).get(frame, member))  # type: ignore[misc]
        return otherwise(name) if otherwise else MISSING

    return resolve


def plug_in() -> None:
    for package in {name.partition(".")[0] for name in _FAMILIES}:
        RESOLVERS[package] = _resolver(RESOLVERS.get(package))
