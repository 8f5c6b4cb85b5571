"""Pretrained models keep their random weights: nothing is downloaded, and a missing checkpoint is skipped."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

import torch
import torch.hub
import torch.utils.model_zoo

from ...patching import Patches
from .stand_ins import StandIn

skipped: list[str] = []
_FEW_RANDOM_NUMBERS = 262_139  # a prime, so that no two rows of a weight are alike


class _NoWeights(dict):  # type: ignore[type-arg]
    def __missing__(self, key: object) -> _NoWeights:
        return self

    def pop(self, key: object, default: object = None) -> _NoWeights:
        return self

    def __delitem__(self, key: object) -> None:
        pass


def skip_downloads() -> None:
    """Must run before any library binds these functions to its own names."""
    if torch.hub.load_state_dict_from_url is _skip:
        return
    load, load_state_dict = torch.load, torch.nn.Module.load_state_dict

    # These two keep torch's names for their parameters, which callers may use.
    def load_if_present(f: Any, *args: Any, **kwargs: Any) -> Any:
        if f is None or (isinstance(f, (str, os.PathLike)) and not os.path.exists(f)):
            return _skip(f)
        if not args and not torch.cuda.is_available():
            kwargs["map_location"] = "cpu"
        return load(f, *args, **kwargs)

    def load_what_there_is(module: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(state_dict, StandIn) or (skipped and not state_dict):
            return load_state_dict(module, {}, strict=False)
        return load_state_dict(module, state_dict, *args, **kwargs)

    torch.hub.load_state_dict_from_url = torch.utils.model_zoo.load_url = _skip
    torch.load = load_if_present
    torch.nn.Module.load_state_dict = load_what_there_is


def skip_downloads_of_libraries() -> None:
    """Do the same for the libraries that download by other means, once they are imported."""
    timm = sys.modules.get("timm.models._builder") or sys.modules.get("timm.models.helpers")
    if timm is not None and "load_pretrained" in vars(timm):
        vars(timm)["load_pretrained"] = lambda model, *args, **kwargs: _skip(type(model).__name__)
    transformers = sys.modules.get("transformers.modeling_utils")
    if transformers is not None and isinstance(vars(transformers).get("PreTrainedModel"), type):
        transformers.PreTrainedModel.from_pretrained = classmethod(_from_default_config)  # type: ignore[arg-type]


def hasten_initialisation(patches: Patches) -> None:
    """Drawing every weight of a large layer takes seconds, and a repeated run of numbers serves as well."""
    for name in ("normal_", "uniform_"):
        patches.replace(torch.Tensor, name, _repeating(getattr(torch.Tensor, name)))


def _repeating(draw: Callable[..., Any]) -> Callable[..., Any]:
    def fill(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if tensor.numel() < 2 * _FEW_RANDOM_NUMBERS or not tensor.is_contiguous():
            return draw(tensor, *args, **kwargs)
        first, *others = tensor.detach().view(-1).split(_FEW_RANDOM_NUMBERS)
        draw(first, *args, **kwargs)
        for each in others:
            each.copy_(first[: len(each)])
        return tensor

    return fill


def _skip(source: object = None, *args: object, **kwargs: object) -> _NoWeights:
    skipped.append(str(source))
    return _NoWeights()


def _from_default_config(model_class: Any, source: object = None, *args: object, **kwargs: Any) -> Any:
    _skip(source)
    config = kwargs.get("config") or model_class.config_class()
    for name in kwargs.keys() & {*vars(config), "num_labels"}:
        setattr(config, name, kwargs[name])
    return model_class(config)
