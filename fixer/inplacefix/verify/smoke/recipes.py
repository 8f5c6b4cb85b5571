"""Turns what the static finder saw of a call into a request for the smoke test."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import Recipe, Subject
from inplacefix.probe.smoke.guessing import vocabulary
from inplacefix.probe.smoke.plan import VARARGS, Plan, Request
from inplacefix.probe.smoke.shapes import Shape, rewrite, shapes_in

_LARGE_SIZE, _SMALL_SIZE = 1024, 64
_LARGE_INPUT = 100_000
_SOME_TENSOR = (2, vocabulary.WIDTH, 8, 8)


def requests_for(subject: Subject, root: Path) -> Iterator[Request]:
    """As the project calls it; before that, where the project's sizes are large, with small ones."""
    request = _Translation(subject, root).request()
    plan = request.plan
    small = {name: str(_SMALL_SIZE) for name, text in (plan.settings or {}).items() if _is_large(text)}
    if small:
        yield replace(request, plan=replace(plan.with_settings(small), inputs=_plain(plan.inputs)))
    yield request


def member_for(owner: str, method: str | None) -> str:
    if method in (None, "forward", "__call__"):
        return ""
    is_private = method.startswith("__") and not method.endswith("__")
    return f"._{owner.rpartition('.')[2].lstrip('_')}{method}" if is_private else f".{method}"


class _Translation:
    def __init__(self, subject: Subject, root: Path) -> None:
        self._subject, self._root = subject, root
        self._fields: dict[str, str] = {}

    def request(self) -> Request:
        subject = self._subject
        settings, wanted_settings = self._arguments(subject.constructor)
        inputs, wanted_inputs = self._arguments(subject.arguments)
        plan = Plan(
            str(subject.path),
            subject.name,
            settings=None if subject.method is None else settings,
            member=member_for(subject.name, subject.method),
            inputs=_with_small_batch(inputs),
            fields=self._fields,
            calls=subject.calls,
        )
        return Request(plan, tuple(wanted_settings), wanted_inputs)

    def _arguments(self, recipes: dict[str, Recipe]) -> tuple[dict[str, str], dict[str, dict[str, object]]]:
        """The values that are known, and what is known of those that must be passed and guessed."""
        values: dict[str, str] = {}
        wanted: dict[str, dict[str, object]] = {}
        for name, recipe in _spread(recipes):
            kind, content = _kind_of(recipe)
            if name.startswith(VARARGS):
                values[name] = self._text(recipe, name)
            elif kind == "tensor" and not _has_sizes(content):
                wanted[name] = {key: content.get(key) for key in ("dtype", "grad", "leaf")}
            elif kind != "unknown":
                values[name] = self._text(recipe, name)
            elif _entries(content):
                text = self._text(recipe, name)
                if name == "config":  # perhaps of a class of its own, which the search can find
                    wanted[name] = {}
                else:
                    values[name] = text
            elif content.get("truthy"):
                wanted[name] = {"truthy": True}
        return values, wanted

    def _text(self, recipe: Recipe, name: str) -> str:
        kind, content = _kind_of(recipe)
        match kind:
            case "list" | "tuple":
                items = ", ".join(self._text(each, name) for each in content)
                return f"[{items}]" if kind == "list" else f"({items}{',' * (len(content) == 1)})"
            case "dict":
                pairs = (f"{self._text(key, name)}: {self._text(value, str(key))}" for key, value in content)
                return f"{{{', '.join(pairs)}}}"
            case "tensor":
                return str(_shape(content))
            case "ref":
                return self._reference(recipe)
            case "new":
                args = [self._text(each, "") for each in recipe.get("args", ())]
                args += [f"{key}={self._text(value, key)}" for key, value in recipe.get("kwargs", {}).items()]
                return f"{self._reference(content)}({', '.join(args)})"
            case "unknown":
                return self._unknown(content, name)
        return f"float({str(recipe)!r})" if isinstance(recipe, float) and not math.isfinite(recipe) else repr(recipe)

    def _unknown(self, content: Recipe, name: str) -> str:
        """An object with known entries is a configuration, and they become the plan's fields."""
        entries = _entries(content)
        for key, value in entries:
            if isinstance(key, str) and (_kind_of(value)[0] != "unknown" or _entries(value["unknown"])):
                self._fields[key] = self._text(value, key)
            elif isinstance(key, str) and (truthy := value["unknown"].get("truthy")) is not None:
                is_flag = vocabulary.kind_of(vocabulary.setting_values(key)[0]) == "bool"
                if is_flag or not truthy:
                    self._fields[key] = str(truthy)
        return vocabulary.CONFIG if entries else vocabulary.setting_values(name)[0]

    def _reference(self, recipe: Recipe) -> str:
        if isinstance(recipe, str):
            return recipe
        name: str = recipe["ref"]
        path = Path(recipe.get("path") or self._subject.path)
        if path == self._subject.path:
            return name.removeprefix("torch.") if name.startswith("torch.nn.") else name.removeprefix("builtins.")
        shown = path.relative_to(self._root) if path.is_relative_to(self._root) else path
        return f"from_file({shown.as_posix()!r}).{name}"


def _kind_of(recipe: Recipe) -> tuple[str, Recipe]:
    kinds = ("list", "tuple", "dict", "tensor", "ref", "new", "unknown") if isinstance(recipe, dict) else ()
    return next(((kind, recipe[kind]) for kind in kinds if kind in recipe), ("plain", recipe))


def _entries(unknown: Recipe) -> list[tuple[Recipe, Recipe]]:
    return [*(unknown.get("attrs") or {}).items(), *map(tuple, unknown.get("items") or ())]


def _spread(recipes: dict[str, Recipe]) -> list[tuple[str, Recipe]]:
    """With varargs, the arguments before them go by position too."""
    kind, varargs = _kind_of(recipes.get(VARARGS))
    named = [(name, recipe) for name, recipe in recipes.items() if not name.startswith(VARARGS)]
    if kind not in ("list", "tuple") or not varargs:
        return named
    before = list(recipes).index(VARARGS)
    by_position = [*(recipe for _, recipe in named[:before]), *varargs]
    return [*((f"{VARARGS}{place}", recipe) for place, recipe in enumerate(by_position)), *named[before:]]


def _has_sizes(tensor: Recipe) -> bool:
    return bool(tensor.get("shape")) and all(isinstance(size, int) and size > 0 for size in tensor["shape"])


def _shape(tensor: Recipe) -> Shape:
    shape = Shape(tuple(tensor["shape"]) if _has_sizes(tensor) else _SOME_TENSOR, tensor.get("dtype") or "float32")
    if not shape.is_floating:
        return shape
    if not tensor.get("grad"):
        return shape.flagged("nograd")
    return shape.flagged("leaf") if tensor.get("leaf") else shape


def _with_small_batch(inputs: dict[str, str]) -> dict[str, str]:
    shapes = [shape for text in inputs.values() for shape in shapes_in(text)]
    batches = {each.sizes[0] for each in shapes if len(each.sizes) > 2 and math.prod(each.sizes) > _LARGE_INPUT}

    def shrink(shape: Shape) -> Shape:
        return shape.sized(min(shape.sizes[0], 2), *shape.sizes[1:]) if shape.sizes[0] in batches else shape

    return {name: rewrite(text, shrink) for name, text in inputs.items()}


def _is_large(text: str) -> bool:
    return text.isdigit() and int(text) > _LARGE_SIZE


def _plain(inputs: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in inputs.items() if name.startswith(VARARGS) or not shapes_in(text)}
