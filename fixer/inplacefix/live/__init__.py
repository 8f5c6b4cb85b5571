"""`inplacefix.out_of_place(model)`. Importing it loads neither torch nor the analysis."""

from __future__ import annotations

import sys
import warnings
from typing import TypeVar

_Model = TypeVar("_Model")


class InplaceWarning(UserWarning):
    """A model keeps some of its in-place writes. `left` has a sentence for each."""

    def __init__(self, message: str, left: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.left = left


def out_of_place(model: _Model) -> _Model:
    """Change this model so that it makes no in-place write to its activations, and return it.

    Each change is proved to keep every value. An `InplaceWarning` names the writes for which that fails.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"out_of_place() takes a torch.nn.Module, not {type(model).__name__}")
    from inplacefix.live.rewriting import rewrite

    if left := rewrite(model):
        listed = "".join(f"\n  {sentence}" for sentence in left)
        message = f"out_of_place() left these in {type(model).__name__} as they are:{listed}"
        warnings.warn(InplaceWarning(message, left), stacklevel=2)
    return model
