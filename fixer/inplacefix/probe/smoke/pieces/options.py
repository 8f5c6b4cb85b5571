"""What a blank could be in a given operation, as expressions, likeliest first."""

from __future__ import annotations

import ast
import inspect
from typing import Any, Sequence

import torch

from .. import vocabulary
from ..shapes import Shape
from ..sizing import main_input
from .blanks import Blank, PendingMethod, found_in
from .rewriting import Computation


def options_for(blank: Blank, operation: Computation, operands: Sequence[Any]) -> list[str]:
    """Lists for the blanks of one operation have the same kind of value in the same place."""
    supply, subject = blank.supply, operands[0]
    size, shapes = str(supply.size), [tuple(each.shape) for each in found_in(list(operands)) if each.numel()]
    own = blank.like or supply.cube
    like = next(iter(shapes), own)
    if inspect.isclass(subject) or (supply.building and not shapes):
        named = vocabulary.setting_values(blank.name.rpartition(".")[2])[:2]
        return [*(size if each.isdigit() and int(each) > 4 else each for each in named), size, "1", "nn.Identity()"]
    is_indexing = isinstance(getattr(operation.node, "targets", [operation.node])[0], ast.Subscript)
    if is_indexing and isinstance(subject, dict):
        return [repr(key) for key in subject if isinstance(key, (str, int))] or ["0"]
    if blank is (subject.owner if isinstance(subject, PendingMethod) else subject):
        return [_tensor(like), _tensor(like), _tensor(own), _tensor(like, "bool"), _tensor(supply.cube), size]
    is_stored = isinstance(operation.node, ast.Assign) and blank is operands[-1]
    if is_indexing and not is_stored:
        return ["0", _tensor(like, "bool"), _tensor(like[:1], "int64"), "1", _tensor(like[:1], "bool")]
    floats = [_tensor(like), _tensor(()), _tensor(supply.cube), _tensor(like[-1:] * 2), _tensor(like[-1:])]
    if isinstance(subject, torch.nn.Module):
        floats[1] = str(main_input(subject))
    elif is_stored:
        floats[:2] = floats[1::-1]
    whole = [_tensor(like, "bool"), _tensor(like, "int64"), _tensor(like[:1], "int64")]
    return [floats[0], size, "1", "-1", floats[1], *whole, *floats[2:], "None"]


def _tensor(sizes: tuple[int, ...], dtype: str = "float32") -> str:
    return str(Shape(sizes or (1,), dtype))
