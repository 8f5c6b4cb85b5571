"""Values that a piece lacks. Each becomes whatever its first real use needs: a tensor, a number or a layer."""

from __future__ import annotations

import collections
import itertools
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import torch

from ..scope import Scope
from ..shapes import Shape
from ..tensors import random_tensor
from ..vocabulary import unique

_MOST_ITEMS = 64


class Blank:
    """Until it is settled, it can be tested, iterated, called and looked into."""

    __slots__ = ("is_kept", "label", "like", "name", "parts", "supply")

    def __init__(self, supply: Supply, label: str, name: str, is_kept: bool, like: tuple[int, ...] | None) -> None:
        self.supply, self.label, self.name = supply, label, name
        self.is_kept = is_kept  # by an object, so probably a setting or a buffer, and no layer's result
        self.like = like  # the shape of what it is computed from
        self.parts: dict[object, Any] = {}

    def part(self, key: object, name: str, is_kept: bool) -> Any:
        if key not in self.parts:
            self.parts[key] = Blank(self.supply, f"{self.label}.{key}", name, is_kept, self.like)
        return self.parts[key]

    def __bool__(self) -> bool:
        return bool(self.supply.choose(f"{self.label} is true", [False, True]))

    def __iter__(self) -> Iterator[Any]:
        length = self.supply.choose(f"{self.label} has", [2, 1, 3])
        return iter([self.part(place, self.name, self.is_kept) for place in range(length)])


class PendingMethod(NamedTuple):
    """Of a tensor, or of a blank that may become one."""

    owner: Any
    name: str


class Supply:
    """Makes the blanks and their values. The same answers give the same values, before and after an edit."""

    def __init__(self, scope: Scope, answers: Mapping[str, str]) -> None:
        self._scope, self._preferred = scope, answers
        self.answers: dict[str, str] = {}
        self.options: dict[str, list[str]] = {}
        self.leaves: dict[str, Any] = {}  # behind the tensors that need a gradient
        self.kept: dict[str, Any] = {}  # the values of the blanks that objects hold
        self.names: dict[str, None] = {}  # of all that has been stood in for
        self.building = ""  # the class whose constructor is running, which it does in the first step alone
        self._values: dict[str, Any] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self.size = self.choose("size", [4, 2, 8, 3])
        self.cube = (self.size,) * self.choose("rank", [4, 3, 2, 1, 5])
        self._bounds = self.choose("range", ["", ":0..1"])

    def next_step(self) -> None:
        self._values.clear()
        self._counts.clear()

    def choose(self, question: str, options: Sequence[Any]) -> Any:
        texts = list(map(str, options))
        answer = self._preferred.get(question)
        self.options[question] = texts
        self.answers[question] = answer if answer in texts else texts[0]
        return options[texts.index(self.answers[question])]

    def blank(self, name: str, is_kept: bool = False, like: tuple[int, ...] | None = None) -> Blank:
        return Blank(self, self.label(name), name, is_kept or bool(self.building), like)

    def label(self, name: str) -> str:
        """Numbered in the order of the run, since an edit moves the lines."""
        name = self.building + name
        self._counts[name] += 1
        return f"{name}#{self._counts[name]}"

    def known(self, value: Any) -> Any:
        """With the blanks in it that are settled by now."""
        return replaced(value, lambda blank: self._values.get(blank.label, blank))

    def guesses(self, blanks: Sequence[Blank], options: Callable[[Blank], list[str]]) -> Iterator[list[str]]:
        """Values for all of them: earlier answers, then one kind throughout, then mixtures."""
        offered = [options(each) for each in blanks]
        self.options.update((each.label, unique(texts)) for each, texts in zip(blanks, offered))
        earlier = [self.answers.get(each.label) or self._preferred.get(each.label) for each in blanks]
        alike = [[texts[min(kind, len(texts) - 1)] for texts in offered] for kind in range(max(map(len, offered)))]
        yield from ([old or new for old, new in zip(earlier, each)] for each in alike if any(earlier))
        yield from alike
        near = itertools.product(*(unique(texts)[: 12 // len(blanks) + 1] for texts in offered))
        yield from map(list, near if len(blanks) > 1 else ())

    def make(self, blank: Blank, text: str) -> Any:
        def tensor(shape: Shape, place: int) -> Any:
            if shape.is_floating:
                needs = ["", ":nograd", ":leaf"]
                wanted = self.choose(f"{blank.label} needs", [*needs[1:], ""] if blank.is_kept else needs)
                shape = Shape.parse(f"{shape}{'' if shape.bounds else self._bounds}{wanted}")
            key = f"{blank.label} {place} {shape}"
            if key not in self.leaves:
                self.leaves[key] = random_tensor(shape, key, self._scope.device)
            return self.leaves[key] if "leaf" in shape.flags else self.leaves[key].clone()

        return self._scope.evaluate(text, tensor)

    def settle(self, blank: Blank, text: str, value: Any) -> None:
        self.answers[blank.label], self._values[blank.label], self.names[blank.name] = text, value, None
        if blank.is_kept:
            self.kept[blank.label] = value


def replaced(value: Any, change: Callable[[Any], Any], kind: Any = Blank, depth: int = 3) -> Any:
    """A container is copied only if something in it changes."""
    if isinstance(value, kind):
        return change(value)
    if not depth or type(value) not in (list, tuple, dict, PendingMethod) or len(value) > _MOST_ITEMS:
        return value
    old = list(value.values() if isinstance(value, dict) else value)
    new = [replaced(each, change, kind, depth - 1) for each in old]
    if all(one is other for one, other in zip(old, new)):
        return value
    if isinstance(value, PendingMethod):
        return PendingMethod(*new)
    return dict(zip(value, new)) if isinstance(value, dict) else type(value)(new)


def found_in(value: Any, kind: Any = torch.Tensor) -> list[Any]:
    found: dict[int, Any] = {}
    replaced(value, lambda each: found.setdefault(id(each), each), kind)
    return list(found.values())
