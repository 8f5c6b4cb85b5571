"""Digests of tensor values, with which a run of edited code is held against a run of the original.

Two tensors have the same digest if they were computed alike. A copy has the digest of its source, and an operation
gives the same digest in place and out of place if dtype and strides are the same. All that could tell the two programs
apart is observed, in order. Code that is not followed is taken to keep and to write whatever it is handed.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from inplacefix.analysis.equivalence.branches import Branches
from inplacefix.analysis.equivalence.memory import Content, DTypeName, Memory, ViewStep
from inplacefix.analysis.equivalence.trail import Trail
from inplacefix.analysis.machine.classes import Instance
from inplacefix.analysis.machine.values import SCALARS, Thing, Value, key_of
from inplacefix.analysis.tensors import dtypes, formats
from inplacefix.analysis.tensors.opaque import Opaque
from inplacefix.analysis.tensors.tensor import Tensor, tensors_in
from inplacefix.index.mentions import Precision

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame
    from inplacefix.analysis.tensors.table import Operation

_RANDOM = ("dropout", "rrelu", "bernoulli", "multinomial", "normal", "gumbel", "poisson", "uniform", "exponential")
Line = tuple[Path, int]


class Hooks(NamedTuple):
    """The attributes whose layers have a hook that was not followed. "*" stands for every layer."""

    read_inputs: frozenset[str] = frozenset()
    keep_inputs: frozenset[str] = frozenset()
    keep_outputs: frozenset[str] = frozenset()


_NO_HOOKS = Hooks()


@dataclass(frozen=True)
class Premises:
    """What a pass is told about the project around it."""

    precision: Precision
    hooks: Hooks = _NO_HOOKS
    tensor_arguments: frozenset[int] = frozenset()  # the keys of the invented arguments that are tensors from the start
    seen_saving: frozenset[Line] = frozenset()  # calls into libraries that a run has shown to save a tensor
    seen_writing: frozenset[Line] = frozenset()  # and those that it has shown to write one


class Ledger:
    def __init__(self, premises: Premises, is_invented: bool) -> None:
        self.premises = premises
        self.trail = Trail(self)
        self.branches = Branches(self)
        self.observations: list[tuple[int, Line | None]] = []
        self.region: tuple[Value, ...] | None = None  # the index of the item assignment under way
        self.autocast_region = 0  # tells apart the blocks that switch autocast on or off
        self.foreign: list[Tensor] = []  # made by code that was not followed, which may hold them still
        self.replaced = set(premises.hooks.keep_outputs)  # the names of torch's functions that may be patched
        self._for_backward: list[tuple[Value, int, list[Tensor]]] = []
        self._watched: list[tuple[Value, int, Line | None]] = []
        # Whoever builds a model may convert it, and the tensors that its code makes would stay as they are.
        self._model_dtype = "model" if is_invented and premises.precision else "float32"
        self._same_dtype: dict[DTypeName, DTypeName] = {}
        self._draws = self._cuts = 0
        self._invented: Counter[int] = Counter()

    def observe(self, value: Value) -> None:
        self.observations.append((self.digest(value), self.trail.line))

    def watch(self, value: Value) -> None:
        """It is held where the pass cannot see, so later writes to it count."""
        self._watched.append((value, self.digest(value), self.trail.line))

    def escape(self, value: Value) -> None:
        self.watch(value)
        self.observations.append((hash((self._watched[-1][1], *self.gaps(value))), self.trail.line))
        self.trail.hand_over(value)

    def written_while_held(self) -> list[tuple[int, Line | None]]:
        """What the unseen holders end up with, where that is not what they were given; and where they got it."""
        return [(now, line) for value, then, line in self._watched if (now := self.digest(value)) != then]

    def keep_for_backward(self, values: list[Value]) -> None:
        """Backward will read these without torch's check, so a write to them gives wrong gradients and no error."""
        parts = [part for value in values if isinstance(value, Thing) for part in value.parts()]
        self._for_backward.append((values, self.digest(values), list(tensors_in([*values, *parts]))))

    def read_by_backward(self) -> list[tuple[int | None, bool]]:
        """What each has become, if it has changed; and whether a write to it is a fault."""
        return [
            (
                None if (now := self.digest(values)) == then else now,
                any(saved.spoiled_by for tensor in tensors for saved in tensor.storage.saves),
            )
            for values, then, tensors in self._for_backward
        ]

    def disturb(self, tensors: Iterable[Tensor]) -> None:
        """Code that is not followed may have written to these."""
        for tensor, value in [(tensor, self.disturbed(tensor)) for tensor in tensors]:
            memory, route = self.content(tensor)
            memory.write(route, value)

    def disturbed(self, tensor: Tensor) -> int:
        return hash((self.value(tensor), "disturbed"))

    def called_unread(self, frame: Frame, given: Value, result: Opaque | None = None) -> None:
        """Only a run can vouch for a callee that is not read, and only for one that it has watched at this line."""
        self.trail.lose_sight()
        lines, tensors = _users_lines(frame), list(tensors_in(given))
        # Whichever of torch's layers or functions it is, it keeps nothing, though it may write and return its input.
        is_torchs = result is not None and result.origin in ("torch.nn.*", "torch.nn.functional.*")
        writes = (is_torchs and bool(tensors)) or not self.premises.seen_writing.isdisjoint(lines)
        is_seen = writes or not self.premises.seen_saving.isdisjoint(lines)
        if tensors or is_seen:
            self.observe(given)
        if writes or not is_seen:
            self.disturb(tensors)
        if not is_seen:
            self.escape(given)
        elif result is not None and tensors:
            made = result.as_tensor(is_sure=False)
            self.created(made, self.digest((result.key, given)))
            self.memory(made).dtype = self.unknown_dtype(result.key)
            self.may_be(made, tensors if writes else ())
            made.storage.is_sure, made.is_foreign = True, False

    def draw(self) -> int:
        self._draws += 1
        return self._draws

    def cut(self) -> int:
        self._cuts += 1
        return self._cuts

    def content(self, tensor: Tensor) -> Content:
        if tensor.content is None:
            self._invented[tensor.key] += 1
            tensor.content = (Memory(hash((tensor.key, self._invented[tensor.key]))), ())
            if tensor.is_foreign:
                self.foreign.append(tensor)
                tensor.content[0].dtype = None if tensor.dtype in dtypes.INTEGRAL else self.unknown_dtype(tensor.key)
        return tensor.content

    def memory(self, tensor: Tensor) -> Memory:
        return self.content(tensor)[0]

    def value(self, tensor: Tensor) -> int:
        memory, route = self.content(tensor)
        return memory.read(route, len(memory.writes))

    def may_be(self, tensor: Tensor, others: Iterable[Tensor]) -> None:
        for other in others:
            self.memory(tensor).may_be(self.memory(other))
            self.memory(tensor).may_have_gaps |= any(self.gaps(other))

    def dtype(self, tensor: Tensor) -> DTypeName:
        name = self.memory(tensor).dtype or self.named_dtype(tensor.dtype, tensor.key)
        while name in self._same_dtype:
            name = self._same_dtype[name]
        return name

    def named_dtype(self, name: str | None, key: int = 0) -> DTypeName:
        return self.unknown_dtype(key) if name == dtypes.NUMPY else name or self._model_dtype

    def unknown_dtype(self, *parts: object) -> DTypeName:
        return hash(parts) if self.premises.precision else "float32"

    def result_dtype(self, op: str, operands: Sequence[Tensor], is_autocast: bool) -> DTypeName | None:
        """For an operation that gives floats for floats. Two that are not known to be the same count as different."""
        floats = [tensor for tensor in operands if self.dtype(tensor) not in dtypes.INTEGRAL]
        names = list(dict.fromkeys(map(self.dtype, floats[:1] if op in formats.IGNORE_OTHER_DTYPES else floats)))
        if not names:
            return None
        if is_autocast or self.premises.precision is Precision.AUTOCAST:
            if op in dtypes.LOW_PRECISION:
                return hash((dtypes.AUTOCAST, self.autocast_region))
            if op not in formats.KEEP_DTYPE_UNDER_AUTOCAST:
                return hash((op, self.autocast_region, *names))
        elif op in dtypes.LOW_PRECISION:  # these refuse to mix types, which tells the unknown ones
            name = max(names, key=lambda name: isinstance(name, str))
            self._same_dtype.update((other, name) for other in names if other != name and isinstance(other, int))
            return name
        return hash(frozenset(names)) if names[1:] else names[0]

    def is_contiguous(self, tensor: Tensor) -> bool:
        memory, route = self.content(tensor)
        return memory.is_contiguous and all(step.op in formats.RESHAPING for step in route)

    def computed(self, op: str, slots: dict[int, Value]) -> int:
        draw = self.draw() if any(word in op for word in _RANDOM) else 0
        return self.digest((op, draw, sorted(slots.items(), key=lambda item: item[0])))

    def created(self, tensor: Tensor, value: int, dtype: DTypeName | None = None, is_contiguous: bool = False) -> None:
        memory = Memory(value)
        memory.dtype, memory.is_contiguous = dtype, is_contiguous
        tensor.content = (memory, ())

    def operated(self, result: Tensor, op: Operation, value: int, operands: list[Tensor], is_autocast: bool) -> None:
        """`result` is what an operation gives out of place."""
        is_like_operands = result.dtype not in dtypes.INTEGRAL or (
            result.dtype != "bool" and all(each.dtype in dtypes.INTEGRAL for each in operands)
        )
        follows = op.name in formats.KEEP_STRIDES and all(map(self.is_contiguous, operands))
        dtype = self.result_dtype(op.name, operands, is_autocast) if is_like_operands else None
        if op.name in formats.WIDEN_INTEGERS and operands and not operands[0].root.grad:
            dtype = "int64" if dtype is None else self.unknown_dtype(op.name, dtype)
        self.created(result, value, dtype, follows or op.name in formats.GIVE_CONTIGUOUS)
        if op.name in self.replaced:
            self.escape((operands, result))

    def copied(self, tensor: Tensor, source: Tensor) -> None:
        content = self.content(source)
        memory = Memory(0, (content, len(content[0].writes)))
        memory.dtype, memory.is_contiguous = content[0].dtype, self.is_contiguous(source)
        memory.closes_gaps = any(self.gaps(source))
        tensor.content = (memory, ())

    def converted(self, tensor: Tensor, source: Tensor, dtype: DTypeName) -> None:
        """It may have had that type already, and then no copy is made."""
        self.created(tensor, hash((self.value(source), "to")), dtype, self.is_contiguous(source))
        self.may_be(tensor, [source])

    def used_as_tensor(self, tensor: Tensor) -> None:
        if self.memory(tensor).may_be_no_tensor:
            self.observe("a number has no such attribute")

    def viewed(self, tensor: Tensor, base: Tensor, op: str, details: Value) -> None:
        memory, route = self.content(base)
        tensor.content = (memory, (*route, self._step(op, details)))

    def written(self, frame: Frame, tensor: Tensor, value: int) -> None:
        memory, route = self.content(tensor)
        if self.region is not None:
            route, self.region = (*route, self._step("index", self.region)), None
        memory.write(route, value)
        if frame.is_guarded and isinstance(frame.statement, ast.AugAssign):
            self.observe("a handler may count on this write failing")

    def as_written(self, target: Tensor, result: Tensor, op: str = "", is_autocast: bool = False) -> int:
        """What a target holds if an operation puts its result there. With `op`, it is the first operand."""
        value, dtype = self.value(result), self.dtype(target)
        is_autocast |= self.premises.precision is Precision.AUTOCAST
        if is_autocast and op not in formats.KEEP_DTYPE_UNDER_AUTOCAST:
            return hash((value, "which autocast leaves alone"))
        is_alike = self.is_contiguous(target) and (self.is_contiguous(result) or bool(op))
        if not is_alike and op not in formats.KEEP_STRIDES:
            value = hash((value, "with the target's strides"))
        if self.dtype(result) == dtype:
            return value
        # In place, backward works in the target's precision too. That shows in half precision, unless it only adds.
        rounds_alike = op in ("add", "sub") or not (is_autocast or dtype in ("float16", "bfloat16"))
        return hash((value, "to" if rounds_alike else "rounded in backward"))

    def _step(self, op: str, details: Value) -> ViewStep:
        region = (
            details if op == "index" else (("piece", self.digest(details[0])), details[1]) if op == "piece" else None
        )
        return ViewStep(self.digest((op, details)), op, region)

    def appearance(self, value: Value) -> int:
        return hash((self.digest(value), *self.gaps(value)))

    def gaps(self, value: Value) -> list[int]:
        """How often each tensor was cut from a larger one. A copy of such a part has other strides."""
        return [
            memory.may_have_gaps + sum(step.op not in formats.WITHOUT_GAPS for step in route)
            for memory, route in map(self.content, tensors_in(value))
        ]

    def digest(self, value: Value, seen: set[int] | None = None) -> int:
        if type(value) in SCALARS:
            return key_of(value)
        if type(value) is Opaque and (value.tensor or value.is_data):
            own, parts = self.digest(value.as_tensor(is_sure=False)), tuple(value.tensors_within())
            return hash((own, self.digest(parts, seen))) if parts and not value.is_sure else own
        if isinstance(value, Tensor):
            return hash((self.value(value), self.dtype(value), bool(value.root.grad)))
        if isinstance(value, slice):
            return self.digest(("slice", value.start, value.stop, value.step))
        seen = set() if seen is None else seen
        if not isinstance(value, tuple):
            if id(value) in seen:
                return 0
            seen.add(id(value))
        if isinstance(value, (tuple, list)):
            return hash(tuple([self.digest(item, seen) for item in value]))
        if isinstance(value, set):
            return hash(frozenset([self.digest(item, seen) for item in value]))
        if isinstance(value, dict):
            return self.digest(tuple([item for item in value.items() if item[0] != "inplace"]), seen)
        if isinstance(value, Instance) and value.cls.node is None:  # the settings of torch's layers stay as they are
            held = [part for part in value.attributes.values() if type(part) not in SCALARS]
            return self.digest((*held, value.payload), seen)
        if isinstance(value, Instance):
            return self.digest((value.attributes, value.payload), seen)
        if type(value) is Opaque:
            return self.digest((value.key, *value.tensors_within()), seen)
        return hash((value.key, self.digest(tuple(value.parts()), seen))) if isinstance(value, Thing) else 0


def _users_lines(frame: Frame) -> list[Line]:
    """Those of the innermost call in the user's code."""
    step, outer = frame.step, frame
    while not outer.namespace.is_users and outer.caller:
        step, outer = outer.called_at, outer.caller
    first, last = (getattr(step and step[0], name, 0) for name in ("lineno", "end_lineno"))
    return [(outer.namespace.path, line) for line in range(first, last + 1)]
