"""All that could tell edited code from the original, in the order in which a pass meets it.

Code that is not followed is taken to keep and to write whatever it is handed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inplacefix.analysis.detection.passes import held_by
from inplacefix.analysis.equivalence.decorators import is_registered, is_wrapped
from inplacefix.analysis.equivalence.digests import Digests
from inplacefix.analysis.equivalence.memory import aliases_of
from inplacefix.analysis.equivalence.trail import Line, Trail
from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.core import Args, Frame, Namespace, Object, Value
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.torch_model.module_containers import SEQUENTIAL
from inplacefix.analysis.torch_model.modules import Module
from inplacefix.analysis.torch_model.observer import Assignment, Result, Slots
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.table import Operation
from inplacefix.analysis.torch_model.tensor import Tensor, tensors_in
from inplacefix.index.mentions import Precision


class Hooks(NamedTuple):
    """The attributes whose layers have a hook that was not followed. "*" stands for every layer."""

    read_inputs: frozenset[str] = frozenset()
    keep_inputs: frozenset[str] = frozenset()
    keep_outputs: frozenset[str] = frozenset()


_NO_HOOKS = Hooks()
_MOST_APART = 16


@dataclass(frozen=True)
class Premises:
    """What a pass is told about the project around it."""

    precision: Precision
    hooks: Hooks = _NO_HOOKS
    tensor_arguments: frozenset[int] = frozenset()  # the keys of the invented arguments that are tensors from the start
    seen_saving: frozenset[Line] = frozenset()  # calls into libraries that a run has shown to save a tensor
    seen_writing: frozenset[Line] = frozenset()  # and those that it has shown to write one
    plain_layers: frozenset[str] = frozenset()  # invented arguments of the constructor that are like torch's own layers


class Ledger(Digests):
    def __init__(self, premises: Premises, is_invented: bool) -> None:
        super().__init__(premises.precision, is_invented)
        self.premises = premises
        self.trail = Trail()
        self.observations: list[tuple[int, Line | None]] = []
        self.held: list[Tensor] = []  # by the entry's receiver, before each call
        self._replaced = set(premises.hooks.keep_outputs)  # the names of torch's functions that may be patched
        self._for_backward: list[tuple[Value, int, list[Tensor]]] = []
        self._watched: list[tuple[Value, int, Line | None]] = []
        self._wrapped: dict[Function, bool] = {}
        self._outer_regions: dict[Frame, int] = {}

    def reached(self, frame: Frame, node: ast.stmt) -> None:
        self.trail.reach(frame.namespace, node)

    def loading(self, namespace: Namespace, nodes: Sequence[ast.stmt]) -> None:
        self.trail.load(namespace, nodes)

    def lost_sight(self, attribute: str) -> None:
        self.trail.lose_sight(attribute)

    def hooked(self, layer: Instance, has_options: bool) -> None:
        if has_options or layer in self.trail.guessed:
            self.trail.lose_sight()

    def duplicated(self, twin: Object, original: Object) -> None:
        self.trail.owners[twin] = list(self.trail.owners[original])

    def calling_entry(self, receiver: Value, arguments: Args) -> None:
        self.held += held_by(receiver) if isinstance(receiver, Instance) else []
        for value in arguments:
            if type(value) is Opaque and value.key in self.premises.tensor_arguments:
                value.as_tensor(is_sure=True)

    def entered(self, frame: Frame) -> None:
        function, (args, kwargs) = frame.function, frame.given
        assert isinstance(function, Function) and frame.caller
        if self._is_intercepted(frame, function):
            self.called_unread(frame.caller, (args[function.owner is not None :], kwargs))
        if self.premises.plain_layers and frame.caller.caller is None and function.name == "__init__":
            for value in map(kwargs.get, self.premises.plain_layers):
                if type(value) is Opaque:
                    value.origin = "torch.nn.*"
        self._outer_regions[frame] = self.autocast_region
        if is_registered(function):  # a decorator may switch autocast
            self.autocast_region = function.key
        if isinstance(function.node, ast.FunctionDef | ast.AsyncFunctionDef):
            self.reached(frame, function.node)

    def left(self, frame: Frame) -> None:
        function, (args, kwargs) = frame.function, frame.given
        assert isinstance(function, Function) and frame.caller
        self.returned(frame, function, frame.receiver, (args[frame.receiver is not None :], kwargs), frame.result)
        self.autocast_region = self._outer_regions.pop(frame)
        if self._is_intercepted(frame, function):
            self.called_unread(frame.caller, (frame.result, frame.yielded))

    def returned(self, frame: Frame, function: Function | None, receiver: Value, given: Value, result: Value) -> None:
        """Note what a caller could tell of a call, apart from the values that it returns."""
        results = {alias for tensor in tensors_in(result) for alias in self.memory(tensor).aliases()}
        left = [(self.value(tensor), self.memory(tensor) in results) for tensor in tensors_in(given)]
        self.trail.note_call(frame, function, receiver, hash((*left, _leading_flag(result))))

    def is_wrapped(self, frame: Frame, function: Function) -> bool:
        if function.decorators and function not in self._wrapped:
            self._wrapped[function] = is_wrapped(frame, function)
        return self._wrapped.get(function, False)

    def _is_intercepted(self, frame: Frame, function: Function) -> bool:
        is_replaced = function.owner is not None and function.name in self.premises.hooks.keep_inputs
        return "contextmanager" not in function.decorators and (is_replaced or self.is_wrapped(frame, function))

    def built(self, frame: Frame, instance: Object) -> None:
        if type(instance) is Instance and (instance.cls.is_registered or instance.cls.owner_of("__new__")):
            self.watch(instance)  # it may be the one object that everyone gets

    def stored(self, frame: Frame, owner: Object, name: str, value: Value) -> None:
        if not isinstance(owner, Instance):
            self._replaced.add(name)
            self.escaped(value)
            return
        previous = owner.attributes.get(name) if isinstance(owner, Module) else None
        if isinstance(value, Tensor) and isinstance(previous, Tensor) and self.gaps(previous) != self.gaps(value):
            self.used("the state gets other strides")
        if isinstance(value, Instance):
            self.trail.owners[value].append((owner, name))
        is_described = owner.cls.owner_of(name) and isinstance(owner.cls.find(frame, name), Instance)
        if is_described or owner.cls.owner_of("__setattr__"):  # neither is run
            self.escaped(value)

    def computed(self, frame: Frame, result: Tensor, op: Operation, slots: Slots, operands: list[Tensor]) -> None:
        super().computed(frame, result, op, slots, operands)
        if operands and slots.get(0) is operands[0] and 0 in op.required_slots and not op.is_operator:
            self.used_as_tensor(operands[0])  # so a copy in its place asks no more of it
        if op.name in self._replaced:
            self.escaped((operands, result))

    def written(self, frame: Frame, target: Tensor, op: str, value: Result | Assignment | None) -> None:
        super().written(frame, target, op, value)
        if frame.is_guarded and isinstance(frame.statement, ast.AugAssign):
            self.used("a handler may count on this write failing")

    def wrapped(self, tensor: Tensor, data: Value) -> None:
        self.escaped(data)
        self.foreign.append(tensor)

    def used_as_tensor(self, tensor: Tensor) -> None:
        if self.memory(tensor).may_be_no_tensor:
            self.used("a number has no such attribute")

    def used(self, *values: Value) -> None:
        self.observations.append((self.digest(values), self.trail.line))

    def watch(self, value: Value) -> None:
        """It is held where the pass cannot see, so later writes to it count."""
        self._watched.append((value, self.digest(value), self.trail.line))

    def escaped(self, value: Value) -> None:
        self.watch(value)
        self.observations.append((hash((self._watched[-1][1], *self.gaps(value))), self.trail.line))
        self.trail.hand_over(value)

    def written_while_held(self) -> list[tuple[int, Line | None]]:
        """What the unseen holders end up with, where that is not what they were given; and where they got it."""
        return [(now, line) for value, then, line in self._watched if (now := self.digest(value)) != then]

    def kept_for_backward(self, values: Sequence[Value]) -> None:
        parts = [part for value in values if isinstance(value, Object) for part in value.parts()]
        self._for_backward.append((values, self.digest(values), list(tensors_in([*values, *parts]))))

    def read_by_backward(self) -> list[tuple[int | None, bool]]:
        """What each has become, if it has changed; and whether a write to it is a violation."""
        return [
            (
                None if (now := self.digest(values)) == then else now,
                any(saved.spoiled_by for tensor in tensors for saved in tensor.storage.saves),
            )
            for values, then, tensors in self._for_backward
        ]

    def disturb(self, tensors: Iterable[Tensor]) -> None:
        """Code that is not followed may have written to these."""
        values = [(tensor, self.disturbed(tensor)) for tensor in tensors]
        if len(values) > _MOST_APART:  # such as all of a model's weights; one at a time, that takes cubic time
            together = hash(tuple([value for _, value in values]))
            for alias in aliases_of([self.memory(tensor) for tensor, _ in values]):
                alias.disturb(together)
            return
        for tensor, value in values:
            memory, path = self.content(tensor)
            memory.write(path, value)

    def disturbed(self, tensor: Tensor) -> int:
        return hash((self.value(tensor), "disturbed"))

    def called_unread(self, frame: Frame, given: Value, result: Value = None) -> None:
        """Only a run can vouch for a callee that is not read, and only for one that it has watched at this line."""
        self.trail.lose_sight()
        lines, tensors = _users_lines(frame), list(tensors_in(given))
        # Whichever of torch's layers or functions it is, it keeps nothing, though it may write and return its input.
        is_torchs = isinstance(result, Opaque) and result.origin in ("torch.nn.*", "torch.nn.functional.*")
        writes = (is_torchs and bool(tensors)) or not self.premises.seen_writing.isdisjoint(lines)
        is_seen = writes or not self.premises.seen_saving.isdisjoint(lines)
        if tensors or is_seen:
            self.used(given)
        if writes or not is_seen:
            self.disturb(tensors)
        if not is_seen:
            self.escaped(given)
        elif isinstance(result, Opaque) and tensors:
            made = result.as_tensor(is_sure=False)
            self.created(made, self.digest((result.key, given)))
            self.memory(made).dtype = self.unknown_dtype(result.key)
            self.may_be(made, tensors if writes else ())
            made.storage.is_sure, made.is_foreign = True, False


def _leading_flag(value: Value) -> bool:
    """Whether a layer that a function hands out writes to its input."""
    if isinstance(value, Module) and SEQUENTIAL in value.cls.mro:
        value = [child for _, child in value.members()]
    if isinstance(value, (list, tuple)):
        return bool(value) and _leading_flag(value[0])
    return isinstance(value, Module) and value.attributes.get("inplace") is True


def _users_lines(frame: Frame) -> list[Line]:
    """Those of the innermost call in the user's code."""
    step, outer = frame.step, frame
    while not outer.namespace.is_users and outer.caller:
        step, outer = outer.called_at, outer.caller
    first, last = (getattr(step and step[0], name, 0) for name in ("lineno", "end_lineno"))
    return [(outer.namespace.path, line) for line in range(first, last + 1)]
