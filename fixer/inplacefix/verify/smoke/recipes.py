"""Turns what the static finder saw of a call into a request for the smoke test."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import Recipe, Subject
from inplacefix.probe.smoke import vocabulary
from inplacefix.probe.smoke.shapes import Shape, rewrite, shapes_in
from inplacefix.probe.wire.plans import VARARGS, InputFacts, Plan, Request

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

    def _arguments(self, recipes: Mapping[str, Recipe]) -> tuple[dict[str, str], dict[str, InputFacts]]:
        """The values that are known, and what is known of those that must be passed and guessed."""
        values: dict[str, str] = {}
        wanted: dict[str, InputFacts] = {}
        for name, recipe in _spread(recipes):
            match recipe:
                case _ if name.startswith(VARARGS):
                    values[name] = self._text(recipe, name)
                case {"tensor": dict(tensor)} if not _sizes(tensor):
                    wanted[name] = _facts(tensor)
                case {"unknown": dict(unknown)} if not _entries(unknown):
                    wanted |= {name: InputFacts(truthy=True)} if unknown.get("truthy") else {}
                case {"unknown": dict(unknown)} if name == "config":  # the search may find a class of its own
                    self._note_fields(unknown)
                    wanted[name] = InputFacts()
                case _:
                    values[name] = self._text(recipe, name)
        return values, wanted

    def _text(self, recipe: Recipe, name: str) -> str:
        match recipe:
            case {"list": list(items)}:
                return f"[{', '.join(self._text(each, name) for each in items)}]"
            case {"tuple": list(items)}:
                return f"({', '.join(self._text(each, name) for each in items)}{',' * (len(items) == 1)})"
            case {"dict": items}:
                pairs = (f"{self._text(key, name)}: {self._text(value, str(key))}" for key, value in _pairs(items))
                return f"{{{', '.join(pairs)}}}"
            case {"tensor": dict(tensor)}:
                return str(Shape(_sizes(tensor) or _SOME_TENSOR).fitted(_facts(tensor)))
            case {"ref": str(reference), "path": str(file)} if (path := Path(file)) != self._subject.path:
                shown = path.relative_to(self._root) if path.is_relative_to(self._root) else path
                return f"from_file({shown.as_posix()!r}).{reference}"
            case {"ref": str(reference)}:
                return reference.removeprefix("torch." if reference.startswith("torch.nn.") else "builtins.")
            case {"new": callee, "args": list(args), "kwargs": dict(kwargs)}:
                texts = [self._text(each, "") for each in args]
                texts += [f"{key}={self._text(value, key)}" for key, value in kwargs.items()]
                return f"{self._text(callee, name)}({', '.join(texts)})"
            case {"unknown": dict(unknown)}:
                self._note_fields(unknown)
                return vocabulary.CONFIG if _entries(unknown) else vocabulary.setting_values(name)[0]
        return f"float({str(recipe)!r})" if isinstance(recipe, float) and not math.isfinite(recipe) else repr(recipe)

    def _note_fields(self, unknown: Mapping[str, Recipe]) -> None:
        """An object with known entries is a configuration, and they become the plan's fields."""
        for entry in _entries(unknown):
            match entry:
                case str(key), {"unknown": dict(inner)} if not _entries(inner):
                    truthy = inner.get("truthy")
                    is_flag = vocabulary.kind_of(vocabulary.setting_values(key)[0]) == "bool"
                    if truthy is not None and (is_flag or not truthy):
                        self._fields[key] = str(truthy)
                case str(key), value:
                    self._fields[key] = self._text(value, key)


def _pairs(items: Recipe) -> list[tuple[Recipe, Recipe]]:
    return [(each[0], each[1]) for each in items if isinstance(each, list)] if isinstance(items, list) else []


def _entries(unknown: Mapping[str, Recipe]) -> list[tuple[Recipe, Recipe]]:
    attributes = unknown.get("attrs")
    return [*(attributes.items() if isinstance(attributes, dict) else ()), *_pairs(unknown.get("items"))]


def _spread(recipes: Mapping[str, Recipe]) -> list[tuple[str, Recipe]]:
    """With varargs, the arguments before them go by position too."""
    named = [(name, recipe) for name, recipe in recipes.items() if not name.startswith(VARARGS)]
    match recipes.get(VARARGS):
        case {"list": list(varargs)} | {"tuple": list(varargs)} if varargs:
            before = list(recipes).index(VARARGS)
            by_position = [*(recipe for _, recipe in named[:before]), *varargs]
            return [*((f"{VARARGS}{place}", recipe) for place, recipe in enumerate(by_position)), *named[before:]]
    return named


def _sizes(tensor: Mapping[str, Recipe]) -> tuple[int, ...]:
    """Empty unless all are known."""
    shape = tensor.get("shape")
    sizes = [size if isinstance(size, int) and size > 0 else 0 for size in shape] if isinstance(shape, list) else []
    return tuple(sizes) if all(sizes) else ()


def _facts(tensor: Mapping[str, Recipe]) -> InputFacts:
    dtype = tensor.get("dtype")
    return InputFacts(dtype if isinstance(dtype, str) else None, bool(tensor.get("grad")), bool(tensor.get("leaf")))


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
