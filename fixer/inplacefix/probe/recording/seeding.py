"""Makes two runs of one program draw the same numbers."""

from __future__ import annotations

import itertools
import os
import random
import sys
from typing import Any

import torch

from ..frames import UserCode
from ..patching import after_import


def make_repeatable(seed: int = 0) -> None:
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    torch.manual_seed(seed)
    # With the compilers on, no numbers are taken, and TorchScript could not compile `_dropout`.
    if torch.version.cuda is not None and os.environ.get("PYTORCH_JIT") == "0" and torch.dropout is not _dropout:
        # The program may not undo these: each process would choose kernels of its own.
        for name, value in (("deterministic", True), ("benchmark", False)):
            setattr(torch.backends.cudnn, name, value)
            setattr(type(torch.backends.cudnn), name, _fixed(value))
        torch.dropout = torch._VF.dropout = _dropout


def seed_the_unseeded(rank: int, user_code: UserCode) -> None:
    """A generator that asks the system for its seed gets the next of a fixed series."""
    series = itertools.count(1 + (rank << 20))

    def with_seed(function: Any) -> Any:
        def seeded(*args: Any, **kwargs: Any) -> Any:
            given = [value for value in (*args[:1], *kwargs.values()) if value is not None]
            return function(*args, **kwargs) if given else function(next(series))

        return seeded

    def seed_numpy(module: Any) -> None:
        for name in {"seed", "default_rng"} & set(vars(module)):
            setattr(module, name, with_seed(getattr(module, name)))
        # Behind SeedSequence, and so behind RandomState() and the environments and spaces of gymnasium and gym.
        entropy = sys.modules.get("numpy.random.bit_generator")
        if entropy is not None and hasattr(entropy, "randbits"):
            vars(entropy)["randbits"] = lambda bits: next(series)

    def seed_old_gym(module: Any) -> None:
        if hasattr(module, "create_seed"):
            module.create_seed = with_seed(module.create_seed)

    def construct(generator: Any, x: Any = None) -> None:
        # Names of temporary files must differ between processes, and libraries draw those too.
        is_ours = x is None and type(generator) is random.Random and user_code[sys._getframe(1).f_code.co_filename]
        construct_as_given(generator, next(series) if is_ours else x)

    construct_as_given = random.Random.__init__
    random.Random.__init__ = construct  # type: ignore[method-assign, assignment]
    after_import("gym.utils.seeding", seed_old_gym)
    random.seed = with_seed(random.seed)
    torch.seed = lambda: torch.manual_seed(next(series)).initial_seed()
    after_import("numpy.random", seed_numpy)


def _fixed(value: bool) -> property:
    return property(lambda owner: value, lambda owner, given: None)


def _dropout(input: Any, p: float, train: bool) -> Any:
    """On CUDA, out-of-place dropout has a fused kernel that draws other masks than the in-place one."""
    if getattr(input, "is_cuda", False) and train and 0 < p < 1:
        return torch.dropout_(input.clone(), p, train)
    return torch._C._VariableFunctions.dropout(input, p, train)
