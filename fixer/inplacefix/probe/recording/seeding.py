"""Makes two runs of one program draw the same numbers."""

from __future__ import annotations

import itertools
import random
from typing import Any

import torch

from ..patching import after_import


def make_repeatable(seed: int = 0) -> None:
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    torch.manual_seed(seed)
    if torch.version.cuda is not None and torch.dropout is not _dropout:
        torch.backends.cudnn.deterministic = True
        torch.dropout = torch._VF.dropout = _dropout


def seed_the_unseeded() -> None:
    """A generator that asks the system for its seed gets the next of a fixed series."""
    series = itertools.count(1)

    def with_seed(function: Any) -> Any:
        def seeded(*args: Any, **kwargs: Any) -> Any:
            given = [value for value in (*args[:1], *kwargs.values()) if value is not None]
            return function(*args, **kwargs) if given else function(next(series))

        return seeded

    def seed_numpy(module: Any) -> None:
        for name in {"seed", "default_rng"} & set(vars(module)):
            setattr(module, name, with_seed(getattr(module, name)))

    random.seed = with_seed(random.seed)
    torch.seed = lambda: torch.manual_seed(next(series)).initial_seed()
    after_import("numpy.random", seed_numpy)


def _dropout(input: Any, p: float, train: bool) -> Any:
    """On CUDA, out-of-place dropout has a fused kernel that draws other masks than the in-place one."""
    if getattr(input, "is_cuda", False) and train and 0 < p < 1:
        return torch.dropout_(input.clone(), p, train)
    return torch._C._VariableFunctions.dropout(input, p, train)
