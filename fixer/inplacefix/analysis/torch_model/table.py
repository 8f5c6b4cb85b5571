"""Reads `table.json`: what each torch operation saves, aliases and writes. `make table` probes torch for it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from inplacefix.analysis.interpreter.core import Body

TABLE_PATH = Path(__file__).with_name("table.json")

_REDUCTIONS = frozenset({"max", "min", "median", "nanmedian"})
_JOINING = frozenset({"cat", "stack", "hstack", "vstack", "dstack", "column_stack"})
_OPERATORS = frozenset({"add", "sub", "mul", "div", "pow", "remainder", "floor_divide", "neg", "abs", "eq", "ne",
                        "lt", "le", "gt", "ge", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"})  # fmt: skip
CLOSED_ON_INTEGERS = (_OPERATORS | _JOINING | {"clamp", "sum", "cumsum", "max", "min", "gather", "where", "masked_fill",
                      "repeat", "index_select", "flip", "roll", "fill", "zero", "copy", "scatter", "tril", "triu",
                      "sort", "topk", "pad", "repeat_interleave", "clamp_min", "clamp_max"}) - {"div"}  # fmt: skip

# The operations that the table cannot describe, as `special.py` and others write them out.
SPECIAL: dict[str, Body] = {}  # functions and methods alike
SPECIAL_METHODS: dict[str, Body] = {}

Triggers = tuple[tuple[int, tuple[int, ...]], ...]
"""Pairs of a saved slot (or output index) and the argument slots whose gradient needs it."""


def mode_of(name: str, slots: Mapping[int, object], second_is_tensor: bool) -> str:
    """The plain argument that changes what an operation saves, for the few that have one."""
    if name in _REDUCTIONS:
        return "dim" if 1 in slots and not second_is_tensor else ""
    if name == "pad":
        return "edge" if slots.get(2) in ("reflect", "replicate") else ""
    if name.startswith("adaptive_avg_pool"):
        size = slots.get(1)
        sides = size if isinstance(size, (tuple, list)) else [size]
        return "wide" if any(side is None or (isinstance(side, int) and side > 1) for side in sides) else ""
    return ""


class Returns(StrEnum):
    NEW = "new"
    TUPLE = "tuple"
    VIEW = "view"
    SPLIT = "split"  # several views


@dataclass(frozen=True, slots=True)
class Behaviour:
    """One operation, for one choice of which arguments are tensors."""

    tensors: frozenset[int]
    mode: str
    constants: frozenset[int]  # the tensor arguments that get no gradient
    saves: Triggers
    saves_outputs: Triggers
    outputs: tuple[str, ...]  # "same", "fixed" (no gradient) or a dtype, for each output
    returns: Returns

    @classmethod
    def parse(cls, key: str, row: Mapping[str, Any]) -> Behaviour:
        def triggers(field: str) -> Triggers:
            return tuple((int(slot), tuple(needs)) for slot, needs in row.get(field, {}).items())

        slots, _, mode = key.partition(":")
        tensors = frozenset(int(slot) for slot in slots.split(",") if slot)
        return cls(
            tensors,
            mode,
            tensors.difference(row.get("differentiable", ())),
            triggers("saves"),
            triggers("saves_outputs"),
            tuple(row.get("outputs", ["same"])),
            Returns(row.get("returns", "new")),
        )


class Operation:
    """A torch function or tensor method, by the name of its out-of-place form."""

    def __init__(self, name: str, row: Mapping[str, Any]) -> None:
        self.name: str = row.get("alias_of", name)
        self.slots: dict[str, int] = row.get("slots", {})
        self.has_modes = name in _REDUCTIONS or name == "pad" or name.startswith("adaptive_avg_pool")
        self.flag_slot = self.slots.get("inplace", -1)
        self._plain = [Behaviour.parse(*item) for item in row.get("plain", {}).items()]
        self._inplace = [Behaviour.parse(*item) for item in row.get("inplace", {}).items()]
        self.is_probed = bool(self._plain)
        self.returns = self._plain[0].returns if self._plain else Returns.NEW
        self.gives_views = self.returns in (Returns.VIEW, Returns.SPLIT)
        self.keeps_shape = self.flag_slot > 0 or f"{name}_" in names("writers") or name.endswith(("norm", "softmax"))
        self.keeps_width = "pool" in name or name == "interpolate"
        self.is_operator = self.name in _OPERATORS
        self.is_loss = "loss" in name or "cross_entropy" in name or name == "kl_div"
        self.takes_list = self.name in _JOINING
        forms = [form.tensors for form in self._plain] or [frozenset({0})]
        self.tensor_slots = frozenset[int]().union(*forms) | ({1} if self.is_operator or name == "copy" else set())
        self.required_slots = frozenset[int]() if self.is_operator else forms[0].intersection(*forms)
        self._chosen: dict[tuple[tuple[int, ...], str, bool], Behaviour] = {}

    def behaviour(self, tensors: tuple[int, ...], mode: str, inplace: bool) -> Behaviour:
        """The probed form nearest to a call. One that was never probed passes the graph on and saves nothing."""
        key = (tensors, mode, inplace)
        found = self._chosen.get(key)
        if found is None:
            given = frozenset(tensors)
            found = self._chosen[key] = min(
                self._inplace if inplace else self._plain,
                key=lambda form: (form.mode != mode, len(given - form.tensors), len(form.tensors - given)),
                default=Behaviour(frozenset(), mode, frozenset(), (), (), ("same",), Returns.NEW),
            )
        return found


@cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(TABLE_PATH.read_bytes())
    return table


@cache
def names(kind: str) -> frozenset[str]:
    """Torch's own lists: "functions", "methods", "writers" (in place) and "shared" (methods that NumPy has too)."""
    return frozenset(_table()[kind])


def is_method(name: str) -> bool:
    return name in names("methods") or name in names("writers") or name in SPECIAL or name in SPECIAL_METHODS


@cache
def operation(name: str) -> Operation:
    rows = _table()["operations"]
    row = rows.get(name, {})
    return Operation(name, rows.get(row.get("alias_of"), {}) | row)


@cache
def form(name: str, mode: str) -> Behaviour:
    """A way to reach an operation that its arguments alone do not tell, such as `div` by `2 / x`."""
    forms = (Behaviour.parse(*item) for item in _table()["forms"][name].items())
    return next(each for each in forms if each.mode == mode)


def layer_row(name: str) -> dict[str, Any] | None:
    """A class of `torch.nn`: its bases, its constructor's parameters and the operation that it runs."""
    row: dict[str, Any] | None = _table()["layers"].get(name)
    return row
