"""Turns a made-up value into whatever its first real use needs: a tensor, a number or a layer."""

from __future__ import annotations

import collections
import inspect
import itertools
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import torch

from .. import vocabulary
from ..scope import Scope
from ..shapes import Shape
from ..sizing import main_input
from ..tensors import random_tensor
from .values import MadeUp

_MOST_ITEMS = 64


class Facts(NamedTuple):
    label: str  # numbered in the order of the run, since an edit moves the lines
    name: str
    is_kept: bool  # by an object, so probably a setting or a buffer, and no layer's result
    like: tuple[int, ...] | None  # the shape of what it is computed from


class Supply:
    """The same answers give the same values, before and after an edit."""

    def __init__(self, scope: Scope, answers: Mapping[str, str]) -> None:
        self._scope, self._preferred = scope, answers
        self.answers: dict[str, str] = {}
        self.options: dict[str, list[str]] = {}
        self.leaves: dict[str, Any] = {}  # behind the tensors that need a gradient
        self.kept: dict[str, Any] = {}  # the values that objects hold
        self.names: dict[str, None] = {}  # of all that has been stood in for
        self.building = ""  # the class whose constructor is running, which it does in the first step alone
        self._facts: dict[MadeUp, Facts] = {}
        self._values: dict[MadeUp, Any] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._size = self.choose("size", [4, 2, 8, 3])
        self._cube = (self._size,) * self.choose("rank", [4, 3, 2, 1, 5])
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

    def new(self, name: str, is_kept: bool = False, like: tuple[int, ...] | None = None, owner: str = "") -> MadeUp:
        value = MadeUp()
        self._facts[value] = Facts(self._label(owner + name), name, is_kept or bool(self.building), like)
        return value

    def about(self, value: MadeUp) -> Facts:
        if value not in self._facts and value.owner_ is None:
            self._facts[value] = Facts(self._label(value.name_), value.name_, bool(self.building), None)
        elif value not in self._facts and value.owner_ is not None:
            label, name, is_kept, like = self.about(value.owner_)
            part = "" if value.name_.startswith("[") else f".{value.name_}"
            self._facts[value] = Facts(f"{label}.{value.name_}", name and name + part, is_kept or bool(part), like)
        return self._facts[value]

    def _label(self, name: str) -> str:
        name = self.building + name
        self._counts[name] += 1
        return f"{name}#{self._counts[name]}"

    def known(self, value: Any) -> Any:
        """With the made-up values in it that are settled by now."""
        return replaced(value, lambda each: self._values.get(each, each))

    def guesses(self, lacking: Sequence[MadeUp], operation: str, operands: Sequence[Any]) -> Iterator[list[str]]:
        """Values for all of them: earlier answers, then one kind throughout, then mixtures."""
        offered = [self._options(each, operation, operands) for each in lacking]
        labels = [self.about(each).label for each in lacking]
        self.options.update(zip(labels, map(vocabulary.unique, offered)))
        earlier = [self.answers.get(each) or self._preferred.get(each) for each in labels]
        alike = [[texts[min(kind, len(texts) - 1)] for texts in offered] for kind in range(max(map(len, offered)))]
        yield from ([old or new for old, new in zip(earlier, each)] for each in alike if any(earlier))
        yield from alike
        near = itertools.product(*(vocabulary.unique(texts)[: 12 // len(lacking) + 1] for texts in offered))
        yield from map(list, near if len(lacking) > 1 else ())

    def _options(self, value: MadeUp, operation: str, operands: Sequence[Any]) -> list[str]:
        """Likeliest first. Those for the values of one operation have the same kind in the same place."""
        facts, subject, size = self.about(value), operands[0], str(self._size)
        shapes = [tuple(each.shape) for each in found_in(operands) if each.numel()]
        own = facts.like or self._cube
        like = next(iter(shapes), own)
        if inspect.isclass(subject) or (self.building and not shapes):
            named = vocabulary.setting_values(facts.name.rpartition(".")[2])[:2]
            return [*(size if each.isdigit() and int(each) > 4 else each for each in named), size, "1", "nn.Identity()"]
        is_indexing, is_stored = operation in ("getitem", "setitem"), operation == "setitem" and value is operands[-1]
        if is_indexing and isinstance(subject, dict):
            return [repr(key) for key in subject if isinstance(key, (str, int))] or ["0"]
        if value is subject:
            return [_tensor(like), _tensor(like), _tensor(own), _tensor(like, "bool"), _tensor(self._cube), size]
        if is_indexing and not is_stored:
            return ["0", _tensor(like, "bool"), _tensor(like[:1], "int64"), "1", _tensor(like[:1], "bool")]
        floats = [_tensor(like), _tensor(()), _tensor(self._cube), _tensor(like[-1:] * 2), _tensor(like[-1:])]
        if isinstance(subject, torch.nn.Module):
            floats[1] = str(main_input(subject))
        elif is_stored:
            floats[:2] = floats[1::-1]
        whole = [_tensor(like, "bool"), _tensor(like, "int64"), _tensor(like[:1], "int64")]
        return [floats[0], size, "1", "-1", floats[1], *whole, *floats[2:], "None"]

    def make(self, value: MadeUp, text: str) -> Any:
        facts = self.about(value)

        def tensor(shape: Shape, place: int) -> Any:
            if shape.is_floating:
                needs = ["", ":nograd", ":leaf"]
                wanted = self.choose(f"{facts.label} needs", [*needs[1:], ""] if facts.is_kept else needs)
                shape = Shape.parse(f"{shape}{'' if shape.bounds else self._bounds}{wanted}")
            key = f"{facts.label} {place} {shape}"
            if key not in self.leaves:
                self.leaves[key] = random_tensor(shape, key, self._scope.device)
            return self.leaves[key] if "leaf" in shape.flags else self.leaves[key].clone()

        return self._scope.evaluate(text, tensor)

    def settle(self, value: MadeUp, text: str, real: Any) -> None:
        facts = self.about(value)
        self.answers[facts.label], self._values[value], self.names[facts.name] = text, real, None
        if facts.is_kept:
            self.kept[facts.label] = real


def _tensor(sizes: tuple[int, ...], dtype: str = "float32") -> str:
    return str(Shape(sizes or (1,), dtype))


def replaced(value: Any, change: Callable[[Any], Any], kind: Any = MadeUp, depth: int = 4) -> Any:
    """A container is copied only if something in it changes."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is slice:
        return slice(*replaced((value.start, value.stop, value.step), change, kind))
    if not depth or type(value) not in (list, tuple, dict) or len(value) > _MOST_ITEMS:
        return value
    old = list(value.values() if isinstance(value, dict) else value)
    new = [replaced(each, change, kind, depth - 1) for each in old]
    if all(one is other for one, other in zip(old, new)):
        return value
    return dict(zip(value, new)) if isinstance(value, dict) else type(value)(new)


def found_in(value: Any, kind: Any = torch.Tensor) -> list[Any]:
    found: dict[int, Any] = {}
    replaced(value, lambda each: found.setdefault(id(each), each), kind)
    return list(found.values())
