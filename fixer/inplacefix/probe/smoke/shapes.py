"""The notation for tensors in `--input`: `2x3x64x64`, `2x40:int64:0..29`, `2x5:bool`, `2:float`. Imports no torch."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace
from typing import Callable

from ..wire.plans import InputFacts

_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int64"}
_DTYPE = re.compile(r"b?float\d+|u?int\d+|complex\d+|bool")
_FLAGS = ("nograd", "leaf", "sparse")
_RANGE = re.compile(r"(-?\d+)\.\.(-?\d+)")
_OPTION = r":(?:[a-z]\w*|-?\d+\.\.-?\d+)"
_STRING_OR_TENSOR = re.compile(
    rf"""'[^']*'|"[^"]*"|(?<![\w.])([1-9]\d*(?:x\d+)+(?:{_OPTION})*|[1-9]\d*(?:{_OPTION})+)(?![\w.])"""
)


@dataclass(frozen=True)
class Shape:
    """A random tensor. One of a floating type needs a gradient and is no leaf, like a layer's output."""

    sizes: tuple[int, ...]
    dtype: str = "float32"
    bounds: tuple[int, int] | None = None  # the upper one is excluded
    flags: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> Shape:
        sizes, *options = text.split(":")
        shape = cls(tuple(map(int, sizes.split("x"))))
        for option in (_ALIASES.get(each, each) for each in options):
            bounds = _RANGE.fullmatch(option)
            if bounds:
                shape = replace(shape, bounds=(int(bounds.group(1)), int(bounds.group(2))))
            elif option in _FLAGS:
                shape = shape.flagged(option)
            elif _DTYPE.fullmatch(option):
                shape = replace(shape, dtype=option)
            else:
                raise ValueError(f"{option!r} is not a dtype, a range such as 0..10, or one of {', '.join(_FLAGS)}")
        return shape

    def __str__(self) -> str:
        options = [self.dtype] if self.dtype != "float32" or len(self.sizes) == 1 else []
        options += ["{}..{}".format(*self.bounds)] if self.bounds else []
        return ":".join(["x".join(map(str, self.sizes)), *options, *sorted(self.flags)])

    @property
    def is_floating(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    def sized(self, *sizes: int) -> Shape:
        return replace(self, sizes=sizes)

    def flagged(self, flag: str) -> Shape:
        return replace(self, flags=self.flags | {flag})

    def fitted(self, facts: InputFacts) -> Shape:
        shape = replace(self, dtype=facts.dtype, bounds=None) if facts.dtype and facts.dtype != self.dtype else self
        if not shape.is_floating or facts.grad is None:
            return shape
        return replace(shape, flags=frozenset(["leaf"] * facts.leaf if facts.grad else ["nograd"]))


def shapes_in(text: str) -> list[Shape]:
    return [Shape.parse(found) for found in _STRING_OR_TENSOR.findall(text) if found]


def rewrite(text: str, change: Callable[[Shape], object]) -> str:
    """Replace each tensor in an expression with the text of what `change` makes of it."""
    return _STRING_OR_TENSOR.sub(lambda match: str(change(Shape.parse(match[1]))) if match[1] else match[0], text)


def expression_tree(text: str) -> ast.expr:
    """With a name in place of each tensor. Raises SyntaxError, or ValueError for a tensor that is badly written."""
    return ast.parse(rewrite(text, lambda shape: "tensor"), mode="eval").body
