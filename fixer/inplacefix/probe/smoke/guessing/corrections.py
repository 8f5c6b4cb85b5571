"""The plans to try after a failed one, each with a cost: the lower, the likelier."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace
from typing import Callable, Iterator, Tuple

from ...syntax import dotted_names, expressions, literal, literals
from ...wire.orders import BUILDING
from ...wire.plans import Plan
from ..shapes import Shape, rewrite, shapes_in
from ..vocabulary import kind_of, tree_of, unique
from . import resizing
from .attempts import Attempt
from .failures import Failure
from .first_guess import Parameter

Corrections = Iterator[Tuple[float, Plan]]

_KIND_WANTED = [
    (r"'(int|float|bool)' object is not (iterable|subscriptable|reversible)|has no len|non-iterable|sequence", "list"),
    (r"index out of range|to unpack|[Ll]ength|len\(", "list"),
    (r"object is not callable|forward\(\) (takes|got|missing)", "Callable Module"),
    (r"is not a Module subclass", "Module"),
    (r"object has no attribute '(lower|upper|split|startswith|endswith)'", "str"),
    (r"object has no attribute|must be a mapping|not subscriptable", "dict Module"),
    (r"'(list|tuple|float|NoneType|str|Identity|AnyConfig)'|must be (tuple of )?int|invalid combination", "int"),
]
_OTHER_WIDTHS = ((-1, "64"), (0, "96"), (0.5, "256"), (1, "768"))
_OTHER_TENSORS: list[tuple[float, Callable[[Shape], Shape]]] = [
    (0.5, lambda shape: replace(shape, flags=shape.flags - {"nograd"})),
    (1.5, lambda shape: shape.flagged("sparse")),
    (3, lambda shape: replace(shape, bounds=(0, 1))),
    (5, lambda shape: shape.flagged("leaf")),
]
_NOT_A_TENSOR = r"'Tensor' object|not Tensor|only integer tensors|value of Tensor|to Scalar|must be (tuple of )?int"
_NOT_A_DICT = r"string indices|too many indices|invalid data type 'str'|KeyError"
_NOT_ONE_TENSOR = r"to unpack|must be tuple of Tensors|list|tuple|len\(|out of bounds for dimension 0|[Ss]equence"


def corrected_settings(attempt: Attempt, guessed: list[Parameter], fields: list[Parameter]) -> Corrections:
    plan, failure = attempt.plan, attempt.failure
    assert failure is not None
    detour = 0 if attempt.stage == BUILDING else 2
    groups = ((guessed, plan.settings or {}, plan.with_settings), (fields, plan.fields, plan.with_fields))
    for parameters, current, change in groups:
        for cost, changes in _other_settings(failure, parameters, current):
            yield cost + detour, change(changes)
    if not plan.imports_everything and failure.says(r"KeyError|regist|[Uu]nknown|not found"):
        yield 1, replace(plan, imports_everything=True)


def corrected_inputs(attempt: Attempt, guessed: list[Parameter]) -> Corrections:
    plan, failure = attempt.plan, attempt.failure
    assert failure is not None
    names = [each.name for each in guessed if each.name in plan.inputs]
    yield from _reshaped(plan, failure, names)
    for place, parameter in enumerate(guessed):
        yield from _other_kinds(plan, failure, parameter, is_first=place == 0)


def variations(plan: Plan, inputs: list[Parameter], settings: list[Parameter]) -> Corrections:
    """For a plan that runs without meeting the conflict: whatever could open another path."""
    yield 1, replace(plan, calls=2)
    omitted = [each for each in inputs if each.name not in plan.inputs and each.default == "None"]
    for first, second in zip(omitted, omitted[1:]):
        if first.name.rpartition("_")[2] == second.name.rpartition("_")[2]:
            yield 2, plan.with_inputs({first.name: first.values[0], second.name: second.values[0]})
    for each in inputs:
        text = plan.inputs.get(each.name)
        if text is None and each.default in ("None", "True", "False"):
            yield 2, plan.with_inputs({each.name: _opposite(each)})
        elif text is not None:
            yield from ((cost, _floats_changed(plan, [each.name], change)) for cost, change in _OTHER_TENSORS)
            yield from (
                (4 + order, plan.with_inputs({each.name: value})) for order, value in enumerate(each.values[:3])
            )
    for each in (each for each in settings if not each.is_known):
        current = (plan.settings or {}).get(each.name, each.default)
        if current in ("True", "False", "None", "0", "0.0"):
            yield 3, plan.with_settings({each.name: _opposite(replace(each, default=current))})
        strings = [value for value in each.values[:4] if kind_of(value) == "str" == kind_of(current or "")]
        yield from ((4, plan.with_settings({each.name: value})) for value in strings)
    flags = {name: str(value == "False") for name, value in plan.fields.items() if kind_of(value) == "bool"}
    yield from ((3, plan.with_fields({name: value})) for name, value in flags.items())


def narrowings(plan: Plan, inputs: list[Parameter]) -> Corrections:
    """For a plan that also meets conflicts which the project may never have."""
    yield 0, without_input_gradients(plan, [each.name for each in inputs if each.name in plan.inputs])
    yield 0.1, replace(plan, first_output_only=True)


def without_input_gradients(plan: Plan, names: list[str]) -> Plan:
    return _floats_changed(plan, names, lambda shape: shape.flagged("nograd"))


def _floats_changed(plan: Plan, names: list[str], change: Callable[[Shape], Shape]) -> Plan:
    return _everywhere(plan, names, lambda shape: change(shape) if shape.is_floating else shape)


def _opposite(parameter: Parameter) -> str:
    if parameter.default in ("True", "False"):
        return str(parameter.default == "False")
    return next(each for each in parameter.values if each not in ("None", "False", "0"))


def _other_settings(
    failure: Failure, parameters: list[Parameter], current: dict[str, str]
) -> Iterator[tuple[float, dict[str, str]]]:
    wanted = next((kinds.split() for pattern, kinds in _KIND_WANTED if failure.says(pattern)), [])
    culprit = re.search(r"'(\w+)'", failure.message)
    offered = unique([*(repr(each) for each in re.findall(r"'(\w+)'", failure.message)), *failure.choices])
    pairs = resizing.size_pairs(failure)
    for each in parameters:
        value, nearness = current.get(each.name), failure.nearness(each.name)
        if "pad" in each.name and (value or each.default) == "0" and not each.is_known and failure.says("must match"):
            yield 0, {each.name: "1"}  # a skip connection needs the convolutions to keep the size
        if value is None and each.default == "None" and failure.says("NoneType") and nearness is None:
            yield 3, {each.name: _opposite(each)}
        if value is None and each.default != "..." and (nearness is None or each.default is None):
            continue
        if value is None and each.default == "...":
            if f"'{each.name}'" in failure.message:  # a base class requires it after all
                yield 0, {each.name: each.values[0]}
            continue
        kind = kind_of(value or each.default or "None")
        blame = (4.0 if nearness is None else min(nearness / 2, 2)) + 5 * each.is_known
        blame += 2 * (value is None and kind != "None")
        blame += 2 if wanted and culprit and not _is_of_type(kind, culprit[1]) and "object" in failure.message else 0
        fitting = [other for other in each.values if kind_of(other) in wanted]
        choices = offered if kind == "str" or failure.says("KeyError") else []
        for order, other in enumerate(unique([*choices, *fitting, *each.values])):
            if other != value and order < 14:
                yield blame + order * 0.6, {each.name: other}
        for cost, found, size in pairs if kind in ("int", "list") else ():
            if value and found in literals(tree_of(value), int):
                yield blame / 2 + cost + 1, {each.name: _renumbered(value, {found: size})}
    widths = {each.name: current[each.name] for each in parameters if current.get(each.name) in ("16", "64")}
    if widths and not wanted:  # heads, groups and reductions divide them
        too_narrow = failure.says(r"divisible|\b0\b|[Zz]ero|Assert")
        yield from ((cost + 4 * (not too_narrow), dict.fromkeys(widths, size)) for cost, size in _OTHER_WIDTHS)
    yield from _lists_of_one_length(failure, current, {each.name for each in parameters})


def _is_of_type(kind: str, name: str) -> bool:
    return name in {"list": ("list", "tuple"), "Module": ("Identity",), "None": ("NoneType",)}.get(kind, (kind,))


def _lists_of_one_length(
    failure: Failure, current: dict[str, str], free: set[str]
) -> Iterator[tuple[float, dict[str, str]]]:
    items = {name: _first_item(text) for name, text in current.items() if name in free and kind_of(text) == "list"}
    base = 0.5 if failure.says(r"index out of range|to unpack|[Ll]ength|len\(|Assert") else 5
    for order, length in enumerate([4, 3, 5, 2, 6, 1]):
        changes = {name: f"[{', '.join([item] * length)}]" for name, item in items.items() if item}
        if changes:
            yield base + order / 2, changes


def _first_item(text: str) -> str:
    """The first tensor, number, string or name in a list, however deep."""
    values = [repr(each) for each in map(literal, expressions(tree_of(text))) if each is not None]
    return str(next(iter(shapes_in(text) or values or dotted_names(tree_of(text))), ""))


def _renumbered(text: str, changes: dict[int, int]) -> str:
    """With some integers replaced, in a value of one line that holds no tensor. Python 3.7 cannot write out a tree."""
    data = text.encode()
    for node in reversed(expressions(tree_of(text))):
        number = literal(node)
        if type(number) is int and number in changes and data.startswith(b"%d" % number, node.col_offset):
            data = data[: node.col_offset] + b"%d" % changes[number] + data[node.col_offset + len(str(number)) :]
    return data.decode()


def _reshaped(plan: Plan, failure: Failure, names: list[str]) -> Corrections:
    pairs = resizing.size_pairs(failure)
    holders: dict[Shape, list[str]] = {}
    for name in names:
        for shape in dict.fromkeys(shapes_in(plan.inputs[name])):
            holders.setdefault(shape, []).append(name)
    met = {*failure.operands, *failure.shapes}
    for order, (shape, owners) in enumerate(holders.items()):
        doubt = 0 if shape.sizes in met else min(order, 2) / 2 + 0.3
        for cost, other in resizing.resized(shape, failure, pairs):
            yield doubt + cost, _swapped(plan, owners, shape, other)
            if len(holders) > 1:
                yield doubt + cost - 0.1, _following(plan, names, shape, other)
            for name in owners if len(owners) > 1 else ():
                yield (
                    doubt + cost + (0.6 if failure.nearness(name) is None else -0.2),
                    _swapped(plan, [name], shape, other),
                )
            yield from ((doubt + cost + 0.4, each) for each in _in_part_of_a_list(plan, owners, shape, other))
        for name in (each for each in owners if each != names[0]):
            for cost, other in resizing.like_neighbours(shape, failure):
                yield doubt + cost + (2 if failure.nearness(name) is None else 0), _swapped(plan, [name], shape, other)


def _everywhere(plan: Plan, names: list[str], change: Callable[[Shape], Shape]) -> Plan:
    return plan.with_inputs({name: rewrite(plan.inputs[name], change) for name in names})


def _swapped(plan: Plan, names: list[str], old: Shape, new: Shape) -> Plan:
    return _everywhere(plan, names, lambda shape: new if shape == old else shape)


def _following(plan: Plan, names: list[str], old: Shape, new: Shape) -> Plan:
    """Change one input, and the same sizes in the others: lengths and batches are shared."""
    pairs = zip(old.sizes, new.sizes) if len(old.sizes) == len(new.sizes) else ()
    moved = {size: other for size, other in pairs if size != other}

    def follow(shape: Shape) -> Shape:
        if shape.sizes == old.sizes:
            return new if shape == old else shape.sized(*new.sizes)
        return shape.sized(*(moved.get(size, size) for size in shape.sizes))

    return _everywhere(plan, names, follow)


def _in_part_of_a_list(plan: Plan, names: list[str], old: Shape, new: Shape) -> Iterator[Plan]:
    for name in names:
        places = [place for place, shape in enumerate(shapes_in(plan.inputs[name])) if shape == old]
        for chosen in (places[:1], places[1:], places[-1:]) if len(places) > 1 else ():
            count = itertools.count()
            yield _everywhere(plan, [name], lambda shape: new if next(count) in chosen else shape)  # noqa: B023


def _other_kinds(plan: Plan, failure: Failure, parameter: Parameter, is_first: bool) -> Corrections:
    text, nearness = plan.inputs.get(parameter.name), failure.nearness(parameter.name)
    if text is None:
        if parameter.default == "None" and (nearness is not None or failure.says("None|specify|provide|require")):
            yield (3 if nearness is None else 0.5), plan.with_inputs({parameter.name: parameter.values[0]})
        return
    blame = 4.0 if nearness is None else min(nearness / 2, 1.5)
    shapes = shapes_in(text)
    for order, value in enumerate(parameter.values[:20]):
        is_tensor, is_list = bool(shapes_in(value)), value.startswith("[")
        fits = (failure.says(_NOT_A_TENSOR) and not is_tensor) or (is_tensor and not shapes)
        fits = fits or (is_tensor and is_list != text.startswith("[") and failure.says(_NOT_ONE_TENSOR))
        yield blame + (order / 8 if fits else 1.5 + 2 * is_first + order / 2), plan.with_inputs({parameter.name: value})
    if shapes:
        yield from (
            (blame + cost, plan.with_inputs({parameter.name: each})) for cost, each in _containers(text, failure)
        )
    else:
        yield from _other_numbers(plan, failure, text, blame)


def _containers(text: str, failure: Failure) -> Iterator[tuple[float, str]]:
    """Lists and dicts of an input's first tensor."""
    shape = shapes_in(text)[0]
    for order, length in enumerate([4, 3, 2, 5, 1]):
        cost = order / 2 + (1 if failure.says(_NOT_ONE_TENSOR + "|index out of range") else 4)
        yield cost, f"[{', '.join([str(shape)] * length)}]"
        yield cost + 0.2, f"[{', '.join(_pyramid(shape, length))}]"
    has = [key for each in getattr(tree_of(text), "keys", ()) if each for key in literals(each, str)]
    keys = unique(map(repr, [*has, *failure.keys]))
    if keys and failure.says(_NOT_A_DICT):
        yield 0, "{" + ", ".join(f"{key}: {shape}" for key in keys) + "}"


def _other_numbers(plan: Plan, failure: Failure, text: str, blame: float) -> Corrections:
    """For an input that is a size: the wanted one, or its own scaled as the side of an area."""
    numbers = literals(tree_of(text), int)
    doubt = 1 if any(each > 9 for each in numbers) else 1 + blame
    alike = [name for name, other in plan.inputs.items() if other == text]  # a height and a width change together
    for cost, found, wanted in resizing.size_pairs(failure) if numbers else ():
        for size in (wanted, round((wanted / found) ** 0.5 * numbers[0])):
            if size and (cost == 0 or found in numbers):
                resized = _renumbered(text, dict.fromkeys(numbers, size))
                yield cost + doubt, plan.with_inputs(dict.fromkeys(alike, resized))


def _pyramid(shape: Shape, levels: int) -> list[str]:
    halved = ((*shape.sizes[:2], *(max(size >> level, 1) for size in shape.sizes[2:])) for level in range(levels))
    return [str(shape.sized(*sizes)) for sizes in halved]
