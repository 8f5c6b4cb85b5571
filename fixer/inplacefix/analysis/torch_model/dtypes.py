"""Data types, as far as they decide whether `x + y` may replace `x += y`. None is unknown, and taken as float32."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Frame, Object, Value, name_of
from inplacefix.analysis.interpreter.unknowns import Unknown

AUTOCAST = "autocast"  # float16 or bfloat16
NUMPY = "numpy"  # whatever the array had: float64, unless its maker said otherwise

_ORDER = ("bool", "uint8", "int8", "int16", "int32", "int64", AUTOCAST, "bfloat16", "float16", "float32", NUMPY,
          "float64", "complex64", "complex128")  # fmt: skip
_RANK: dict[str | None, int] = {name: rank for rank, name in enumerate(_ORDER)} | {None: _ORDER.index("float32")}
INTEGRAL = frozenset(_ORDER[:6])
SPELLINGS = {name: name for name in _ORDER if name not in (AUTOCAST, NUMPY)} | {
    "float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32", "short": "int16",
    "byte": "uint8", "char": "int8", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip

# The operations that autocast runs in half precision, and those that it runs in float32.
LOW_PRECISION = frozenset({"linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum",
                           "scaled_dot_product_attention",
                           *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))})  # fmt: skip
FULL_PRECISION = frozenset({"softmax", "log_softmax", "layer_norm", "group_norm", "exp", "log", "pow", "sum", "norm"})

DEVICE = Unknown(hash("device"))  # every one that is not known


class DType(Object):
    shared = True

    def __init__(self, name: str | None, exact: str | int | None = None) -> None:
        self.name = name or ""
        self.exact = exact or name  # as an observer knows it
        self.key = hash(("dtype", name or "float32"))

    def get(self, frame: Frame, name: str) -> Value:
        return self.name not in INTEGRAL if name == "is_floating_point" else super().get(frame, name)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return name_of(cls) == "torch.dtype"

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        if isinstance(other, DType) and operator in ("eq", "ne"):
            return (self.key == other.key) == (operator == "eq")
        return MISSING


@cache
def dtype(name: str | None) -> DType:
    return DType(name)


def promoted(names: Iterable[str | None]) -> str | None:
    return max(names, key=lambda name: (_RANK.get(name, 0), name is None), default=None)
