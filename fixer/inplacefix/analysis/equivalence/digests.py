"""Digests of tensor values. Two tensors have the same digest if they were computed alike.

A copy has the digest of its source, and an operation gives the same digest in place and out of place if dtype and
strides are the same.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from inplacefix.analysis.equivalence.memory import Content, DTypeName, Memory, ViewStep
from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.configuration import FileFlag
from inplacefix.analysis.interpreter.constants import SCALARS
from inplacefix.analysis.interpreter.core import Args, Frame, Object, Value, key_of
from inplacefix.analysis.torch_model import dtypes, formats
from inplacefix.analysis.torch_model.dtypes import DEVICE, DType
from inplacefix.analysis.torch_model.observer import Assignment, Result, Slots, TensorObserver
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.ops import DROPOUTS
from inplacefix.analysis.torch_model.table import Operation
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Tensor, tensors_in
from inplacefix.index.mentions import Precision

_RANDOM = ("dropout", "rrelu", "bernoulli", "multinomial", "normal", "gumbel", "poisson", "uniform", "exponential")


class Digests(TensorObserver):
    """Knows the value, dtype and layout of every tensor of a pass."""

    def __init__(self, precision: Precision, is_invented: bool) -> None:
        self.precision = precision
        self.autocast_region = 0  # tells apart the blocks that switch autocast on or off
        self.foreign: list[Tensor] = []  # made by code that was not followed, which may hold them still
        self.contents: dict[Tensor, Content] = {}
        # Whoever builds a model may convert it, and the tensors that its code makes would stay as they are.
        self._model_dtype = "model" if is_invented and precision else "float32"
        self._same_dtype: dict[DTypeName, DTypeName] = {}
        self._draws = self._cuts = 0
        self._invented: Counter[int] = Counter()

    def made(self, tensor: Tensor, factory: str, args: Args, dtype: Value, like: Tensor | None) -> None:
        exact = self._exact(dtype) if dtype is not None else like and self.dtype(like)
        exact = exact or (self.unknown_dtype(tensor.key) if factory == "tensor" and tensor.dtype is None else None)
        shaped_like = like if like and like.key and factory.endswith("_like") else None
        value = self.digest((factory, args, key_of(shaped_like), self._draw() if "rand" in factory else 0))
        self.created(
            tensor, value, exact, self.is_contiguous(shaped_like) if shaped_like else not any(tensors_in(args))
        )

    def computed(self, frame: Frame, result: Tensor, op: Operation, slots: Slots, operands: list[Tensor]) -> None:
        draw = self._draw() if any(word in op.name for word in _RANDOM) else 0
        value = self.digest((op.name, draw, [(slot, slots[slot]) for slot in sorted(slots)]))
        is_like_operands = result.dtype not in dtypes.INTEGRAL or (
            result.dtype != "bool" and all(each.dtype in dtypes.INTEGRAL for each in operands)
        )
        follows = op.name in formats.KEEP_STRIDES and all(map(self.is_contiguous, operands))
        dtype = self.result_dtype(op.name, operands, tape_of(frame).autocast) if is_like_operands else None
        if op.name in formats.WIDEN_INTEGERS and operands and not operands[0].root.grad:
            dtype = "int64" if dtype is None else self.unknown_dtype(op.name, dtype)
        self.created(result, value, dtype, follows or op.name in formats.GIVE_CONTIGUOUS)
        self.may_be(result, tensors_in(slots) if op.name in DROPOUTS or not op.is_probed else ())

    def also_computed(self, result: Tensor, first: Tensor, position: int, has_same_dtype: bool) -> None:
        self.created(result, self.digest((first, position)), self.dtype(first) if has_same_dtype else None)

    def derived(self, frame: Frame, result: Tensor, op: str, inputs: Sequence[Tensor], details: Value) -> None:
        dtype = self.result_dtype(op, inputs, tape_of(frame).autocast)
        self.created(result, self.digest((op, inputs, details)), dtype)

    def written(self, frame: Frame, target: Tensor, op: str, value: Result | Assignment | None) -> None:
        memory, path = self.content(target)
        if isinstance(value, Result):
            memory.write(path, self._as_written(target, *value, bool(value.op) and tape_of(frame).autocast))
        elif value is None:
            memory.write(path, self.digest((op, target, self._draw())))
        elif value.is_view:
            memory.write((*path, self._step("index", value.parts)), self.digest(("assign", value.value)))
        else:
            memory.write(path, self.digest(("put", target, value.parts, value.value)))

    def viewed(self, view: Tensor, base: Tensor, op: str, details: Value) -> None:
        memory, path = self.content(base)
        self.contents[view] = (memory, (*path, self._step(op, details)))

    def reshaped(self, tensor: Tensor, view: Tensor, op: str) -> None:
        self.memory(tensor).disturb_aliases(hash(op))
        self.aliased(tensor, view)

    def aliased(self, tensor: Tensor, source: Value) -> None:
        if isinstance(source, Tensor):
            self.contents[tensor] = self.content(source)
        else:
            self.contents.pop(tensor, None)

    def copied(self, copy: Tensor, source: Tensor) -> None:
        content = self.content(source)
        memory = Memory(0, (content, len(content[0].writes)))
        memory.dtype, memory.is_contiguous = content[0].dtype, self.is_contiguous(source)
        memory.closes_gaps = any(self.gaps(source))
        self.contents[copy] = (memory, ())

    def maybe_copied(self, result: Tensor, source: Tensor, op: str, details: Value) -> None:
        self.copied(result, source)
        self.may_be(result, [source])
        if details is not None:
            self.viewed(result, result, op, details)
        if op == "contiguous":
            self.memory(result).is_contiguous, self.memory(result).may_have_gaps = True, False
        elif op == "channels_last":
            self.memory(result).is_contiguous = False

    def converted(self, result: Tensor, source: Tensor, dtype: Value) -> None:
        """It may have had that type already, and then no copy is made."""
        self.created(result, hash((self.value(source), "to")), self._exact(dtype), self.is_contiguous(source))
        self.may_be(result, [source])

    def autocast_nested(self, levels: int) -> None:
        self.autocast_region += levels

    def has_dtype(self, tensor: Tensor, name: str | None, dtype: Value) -> bool:
        return self.dtype(tensor) == self._exact(dtype)

    def dtype_of(self, tensor: Tensor) -> DType:
        self.used_as_tensor(tensor)
        return DType(tensor.dtype, self.dtype(tensor))

    def may_be_dtype(self, value: Value) -> bool:
        return key_of(value) != DEVICE.key

    def cut(self, op: str, details: Args) -> Value:
        """The same pieces may be cut by another operation after an edit, so they go by their turn."""
        self._cuts += op != "unbind"
        return (op, details) if op == "unbind" else self._cuts

    def content(self, tensor: Tensor) -> Content:
        if tensor not in self.contents:
            self._invented[tensor.key] += 1
            is_unknown = tensor.is_foreign and tensor.dtype not in dtypes.INTEGRAL
            value = hash((tensor.key, self._invented[tensor.key]))
            self.created(tensor, value, self.unknown_dtype(tensor.key) if is_unknown else None)
            self.foreign += [tensor] if tensor.is_foreign else []
        return self.contents[tensor]

    def created(self, tensor: Tensor, value: int, dtype: DTypeName | None = None, is_contiguous: bool = False) -> None:
        memory = Memory(value)
        memory.dtype, memory.is_contiguous = dtype, is_contiguous
        self.contents[tensor] = (memory, ())

    def memory(self, tensor: Tensor) -> Memory:
        return self.content(tensor)[0]

    def value(self, tensor: Tensor) -> int:
        memory, path = self.content(tensor)
        return memory.read(path, len(memory.writes))

    def may_be(self, tensor: Tensor, others: Iterable[Tensor]) -> None:
        for other, path in map(self.content, others):
            memory = self.memory(tensor)
            memory.may_be(other)
            memory.may_have_gaps |= other.may_have_gaps or any(step.op not in formats.WITHOUT_GAPS for step in path)

    def dtype(self, tensor: Tensor) -> DTypeName:
        name = self.memory(tensor).dtype or (
            self.unknown_dtype(tensor.key) if tensor.dtype == dtypes.NUMPY else tensor.dtype or self._model_dtype
        )
        while name in self._same_dtype:
            name = self._same_dtype[name]
        return name

    def unknown_dtype(self, *parts: object) -> DTypeName:
        return hash(parts) if self.precision else "float32"

    def result_dtype(self, op: str, operands: Sequence[Tensor], is_autocast: bool) -> DTypeName | None:
        """For an operation that gives floats for floats. Two that are not known to be the same count as different."""
        floats = [tensor for tensor in operands if self.dtype(tensor) not in dtypes.INTEGRAL]
        names = list(dict.fromkeys(map(self.dtype, floats[:1] if op in formats.IGNORE_OTHER_DTYPES else floats)))
        if not names:
            return None
        if is_autocast or self.precision is Precision.AUTOCAST:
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
        memory, path = self.content(tensor)
        return memory.is_contiguous and all(step.op in formats.RESHAPING for step in path)

    def appearance(self, value: Value) -> int:
        return hash((self.digest(value), *self.gaps(value)))

    def gaps(self, value: Value) -> list[int]:
        """How often each tensor was cut from a larger one. A copy of such a part has other strides."""
        return [
            memory.may_have_gaps + sum(step.op not in formats.WITHOUT_GAPS for step in path)
            for memory, path in map(self.content, tensors_in(value))
        ]

    def digest(self, value: Value, seen: set[int] | None = None) -> int:
        if type(value) in SCALARS:
            return key_of(value)
        if type(value) is Opaque and (value.tensor or value.is_data):
            own, parts = self.digest(value.as_tensor(is_sure=False)), tuple(value.tensors_within())
            return hash((own, self.digest(parts, seen))) if parts and not value.is_sure else own
        if type(value) is FileFlag:
            return hash((value.key, value.value))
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
            # A file's own flag counts, unless its table describes a layer: unread code may do anything with it.
            counts = type(value.get("inplace")) is FileFlag and "_target_" not in value
            return self.digest(tuple([item for item in value.items() if counts or item[0] != "inplace"]), seen)
        if isinstance(value, Instance) and value.cls.node is None:  # the settings of torch's layers stay as they are
            held = [
                part for part in value.attributes.values() if type(part) not in SCALARS and type(part) is not FileFlag
            ]
            return self.digest((*held, value.payload), seen)
        if isinstance(value, Instance):
            held = [part for item in value.attributes.items() if item[0] != "inplace" for part in item]
            return self.digest((*held, value.payload), seen)
        if type(value) is Opaque:
            return self.digest((value.key, *value.tensors_within()), seen)
        return hash((value.key, self.digest(tuple(value.parts()), seen))) if isinstance(value, Object) else 0

    def _as_written(self, target: Tensor, result: Tensor, op: str, is_autocast: bool) -> int:
        """What a target holds if an operation puts its result there. With `op`, it is the first operand."""
        value, dtype = self.value(result), self.dtype(target)
        is_autocast |= self.precision is Precision.AUTOCAST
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
        region = details if op == "index" and isinstance(details, tuple) else None
        if op == "piece" and isinstance(details, tuple):
            region = (("piece", self.digest(details[0])), details[1])
        return ViewStep(self.digest((op, details)), op, region)

    def _exact(self, dtype: Value) -> DTypeName:
        if isinstance(dtype, Tensor):
            return self.dtype(dtype)
        return dtype.exact if isinstance(dtype, DType) and dtype.exact else self.unknown_dtype(key_of(dtype))

    def _draw(self) -> int:
        self._draws += 1
        return self._draws
