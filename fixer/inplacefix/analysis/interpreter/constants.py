"""Python's own scalars, which stand for themselves in the interpreter, and its few markers."""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from types import EllipsisType
from typing import Final, TypeAlias, TypeGuard

Constant: TypeAlias = bool | int | float | complex | str | bytes | EllipsisType | None
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, EllipsisType})
MAX_ITEMS = 256  # longer sequences are cut, so that `[0] * 10**9` costs nothing
PYTHON_ERRORS = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)


class Missing(Enum):
    """There is no value. None is one."""

    MISSING = auto()


class Lean(IntEnum):
    """The answer to give where a condition is unknown. A replay may turn a likely one, and never a sure one."""

    NEVER = -2
    UNLIKELY = -1
    EITHER = 0
    LIKELY = 1
    SURELY = 2

    def __neg__(self) -> Lean:
        return _OPPOSITE[self]


MISSING: Final = Missing.MISSING
NEVER, UNLIKELY, EITHER, LIKELY, SURELY = Lean
_OPPOSITE = dict(zip(Lean, reversed(Lean), strict=True))


class Raised(Exception):
    """The interpreted program raises."""


def is_constant(value: object) -> TypeGuard[Constant]:
    return type(value) in SCALARS
