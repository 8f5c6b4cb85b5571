"""Finds out what one torch call saves and aliases, by running it under saved-tensor hooks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from inplacefix.analysis.torch_model.table import mode_of


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


def _tensors(value: Any) -> list[Any]:
    items = value if isinstance(value, (list, tuple)) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def _copy(value: Any, needs_grad: bool) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone().requires_grad_(needs_grad and value.is_floating_point()).clone()
    if isinstance(value, (list, tuple)) and _tensors(value):
        return [_copy(item, needs_grad) for item in value]
    return value


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _by_slot(call: Call, slots: Mapping[str, int]) -> dict[int, Any]:
    return dict(enumerate(call.args)) | {slots[name]: value for name, value in call.kwargs.items() if name in slots}


def _run(function: Callable[..., Any], call: Call, slots: Mapping[str, int], needy: int) -> list[tuple[Any, ...]]:
    """The facts about one run in which only the argument in slot `needy` needs a gradient."""
    args = tuple(_copy(value, slot == needy) for slot, value in enumerate(call.args))
    kwargs = {name: _copy(value, slots.get(name) == needy) for name, value in call.kwargs.items()}
    inputs = {slot: _tensors(value) for slot, value in _by_slot(Call(args, kwargs), slots).items()}
    saved: list[Any] = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.detach()), lambda _: None):
        result = function(*args, **kwargs)
    outputs = _tensors(result)
    if not any(output.requires_grad for output in outputs):
        return []
    addresses = {_address(tensor) for tensor in saved}
    written = {_address(output) for output in outputs}
    facts: list[tuple[Any, ...]] = [("differentiable", needy)]
    facts += [("saves_outputs", i, needy) for i, output in enumerate(outputs) if _address(output) in addresses]
    for slot, tensors in inputs.items():
        if any(_address(tensor) in addresses - written for tensor in tensors):
            facts.append(("saves", slot, needy))
    return facts


def _result_facts(function: Callable[..., Any], call: Call) -> list[tuple[Any, ...]]:
    args = [_copy(value, False) for value in call.args]
    result = function(*args, **{name: _copy(value, False) for name, value in call.kwargs.items()})
    outputs, first = _tensors(result), _tensors(args[0]) if args else []
    if not outputs:
        raise TypeError("no tensor came back")
    aliases = bool(first) and _address(outputs[0]) == _address(first[0])
    several = isinstance(result, (list, tuple))
    returns = ("split" if several else "view") if aliases else ("tuple" if several else "new")
    kinds = tuple("same" if out.is_floating_point() or out.is_complex() else str(out.dtype)[6:] for out in outputs)
    return [("returns", returns), ("outputs", ("same",) if aliases else kinds)]


def _row(facts: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for field, *rest in sorted(facts, key=repr):
        if field == "differentiable":
            row.setdefault(field, []).append(rest[0])
        elif field.startswith("saves"):
            row.setdefault(field, {}).setdefault(str(rest[0]), []).append(rest[1])
        elif rest[0] not in ("new", ("same",)):
            row[field] = list(rest[0]) if field == "outputs" else rest[0]
    return row


def probe(name: str, function: Callable[..., Any], calls: Iterable[Call], slots: Mapping[str, int]) -> dict[str, Any]:
    """One row for each choice of tensor arguments, with the facts that hold in most of its samples."""
    votes: dict[str, Counter[tuple[Any, ...]]] = {}
    samples: Counter[str] = Counter()
    for call in calls:
        given = _by_slot(call, slots)
        tensors = sorted(slot for slot, value in given.items() if _tensors(value))
        sizes = [tensor.numel() for slot in tensors for tensor in _tensors(given[slot])]
        mode = mode_of(name, given, 1 in tensors)
        key = ",".join(map(str, tensors)) + (f":{mode}" if mode else "")
        if not sizes or min(sizes) == 0 or max(sizes) == 1 or call.kwargs.get("rounding_mode"):
            continue  # empty and scalar samples take shortcuts
        try:
            facts = _result_facts(function, call)
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
            continue
        for needy in tensors:
            try:
                facts += _run(function, call, slots, needy)
            except (RuntimeError, ValueError):
                continue  # torch has no derivative for this argument
        samples[key] += 1
        votes.setdefault(key, Counter()).update(facts)
    return {
        key: _row(fact for fact, count in votes[key].items() if 2 * count > samples[key]) for key in sorted(samples)
    }
