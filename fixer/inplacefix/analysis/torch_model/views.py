"""Operations whose result shares memory with their input, or may."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from inplacefix.analysis.interpreter.core import Args, Frame, Object, Value, key_of, known
from inplacefix.analysis.torch_model import writes
from inplacefix.analysis.torch_model.observer import observer_of
from inplacefix.analysis.torch_model.table import Operation, Returns
from inplacefix.analysis.torch_model.tape import Switch, tape_of
from inplacefix.analysis.torch_model.tensor import Carrier, Grad, Mutation, Refusal, Root, Saved, Storage, Tensor
from inplacefix.analysis.torch_model.writes import connect
from inplacefix.findings import Form, Harm

_PERMUTING = frozenset({"transpose", "permute", "movedim"})
_COPY_IF_NEEDED = frozenset({"reshape", "reshape_as", "flatten", "ravel", "contiguous"})
_STRIDING = frozenset({"narrow", "diagonal", "expand", "expand_as", "broadcast_to", "unfold", "t", "as_strided"})
_WRITABLE_SPLITS = frozenset({"tensor_split", "hsplit", "vsplit", "dsplit"})
_EVERYTHING = slice(None)


def view(frame: Frame, base: Tensor, op: str, step: Value) -> Tensor:
    """`step` says which part of the base it shows, and how."""
    result = Tensor.make(hash((base.key, op, key_of(step))), base.root, base.storage, base.dtype)
    result.is_view, result.role, result.sizes, result.is_foreign = True, base.role, base.sizes, base.is_foreign
    result.is_scrambled, result.is_strided = base.is_scrambled, base.is_strided
    if tape_of(frame).grad_enabled:
        if base.refusal:
            if base.root.grad:
                writes.check_use(frame, base)
            result.refusal = base.refusal
    else:
        result.root = Root()
        refuse_writes(frame, result, Harm.NO_GRAD_VIEW, op, base.root.grad)
    observer_of(frame).viewed(result, base, op, step)
    return result


def maybe_copy(frame: Frame, base: Tensor, op: str, step: Value = None) -> Tensor:
    """Writes are taken to miss the base's saves, and yet may change its values: each is the safe side."""
    result = Tensor.make(base.key, connect(frame, (base,)), Storage(base.storage.is_sure), base.dtype)
    result.sizes = base.sizes
    if step is not None:
        result.key = hash((base.key, op, key_of(step)))
    observer_of(frame).maybe_copied(result, base, op, step)
    return result


def in_channels_last(frame: Frame, base: Tensor) -> Tensor:
    result = maybe_copy(frame, base, "channels_last")
    result.is_permuted = True
    return result


def copy(frame: Frame, base: Tensor) -> Tensor:
    result = Tensor.make(base.key, connect(frame, (base,)), Storage(), base.dtype)
    result.shape, result.sizes, result.is_scrambled = base.shape, base.sizes, base.is_scrambled
    result.storage.is_cache, result.is_permuted = base.storage.is_cache, base.is_permuted
    observer_of(frame).used_as_tensor(base)
    observer_of(frame).copied(result, base)
    return result


def detached(frame: Frame, base: Tensor, storage: Storage) -> Tensor:
    result = Tensor.make(base.key, Root(), storage, base.dtype)
    result.role, result.shape, result.sizes = base.role, base.shape, base.sizes
    result.is_scrambled, result.is_strided = base.is_scrambled, base.is_strided
    observer_of(frame).aliased(result, base)
    return result


def refuse_writes(frame: Frame, tensor: Tensor, harm: Harm, op: str, grad: Grad = Grad.NONE) -> None:
    made = Saved(tensor, op, True, grad, (frame, frame.step), tape_of(frame).module)
    tensor.refusal = Refusal(harm, made, tensor.storage.last_write)


def apply(frame: Frame, op: Operation, base: Tensor, slots: dict[int, Value], form: Form | None) -> Value:
    name = op.name
    details = tuple([known(frame, slots[slot]) for slot in sorted(slots) if slot])
    if name == "as_strided":  # it counts on the layout, and reaches beyond the view
        frame.observer.escaped(base)
    if op.returns is Returns.SPLIT:
        pieces = Pieces(frame, base, name, details or (0,))
        return pieces if pieces.count is None else tuple(pieces.items(frame, pieces.count))
    if name == "select" and len(details) == 2 and (index := _along(*details)):
        return view(frame, base, "index", index)
    if name in _COPY_IF_NEEDED and (base.is_scrambled or base.is_strided or base.is_permuted):
        return maybe_copy(frame, base, name, None if name == "contiguous" else details)
    if name == "contiguous":
        return base
    if form is not None:  # squeeze_, transpose_ and the like change this tensor's shape, and no values
        tape = tape_of(frame)
        tape.spoil(Mutation(base, form, f"{name}_", (frame, frame.step), tape.module, tape.grad_enabled))
    result = view(frame, base, name, details)
    result.is_scrambled ^= name in _PERMUTING
    result.is_permuted = base.is_permuted or name in _PERMUTING or name == "t"
    result.is_strided |= name in _STRIDING or base.is_scrambled
    if form is None:
        return result
    observer_of(frame).reshaped(base, result, name)
    base.key, base.shape = result.key, None
    base.is_scrambled, base.is_strided = result.is_scrambled, result.is_strided
    return slots[0]


class Pieces(Carrier):
    """What `chunk`, `split` and `unbind` return. How many there are may show only when they are unpacked."""

    def __init__(self, frame: Frame, base: Tensor, op: str, details: Args) -> None:
        self.key = hash((base.key, op, key_of(details)))
        self.count: int | None = None
        sections = details[0]
        if op != "unbind" and isinstance(sections, (list, tuple)):
            self.count = len(sections) + (op in _WRITABLE_SPLITS)
        elif op.endswith(("chunk", "tensor_split")) and type(sections) is int:
            self.count = max(1, min(sections, 16))
        self._base, self._op, self._details = base, op, details
        self._cut = observer_of(frame).cut(op, details)
        self._made: dict[int, Tensor] = {}
        self._made_at = (frame, frame.step)
        self._grad_enabled = tape_of(frame).grad_enabled
        self._last_write = base.storage.last_write

    def item(self, frame: Frame, index: Value) -> Value:
        index = known(frame, index)
        if isinstance(index, slice):
            return tuple(self.items(frame, None))
        if key_of(index) not in self._made:
            self._made[key_of(index)] = self._piece(frame, index)
        return self._made[key_of(index)]

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        return super().items(frame, self.count or count)

    def length(self, frame: Frame) -> Value:
        return self._base.length(frame) if self._op == "unbind" and self._details == (0,) else super().length(frame)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return isinstance(cls, Object) and cls.python_type is tuple

    def carried(self) -> Iterator[Tensor]:
        yield self._base

    parts = carried

    def _piece(self, frame: Frame, position: Value) -> Tensor:
        tape = tape_of(frame)
        index = _along(self._details[0], position) if self._op == "unbind" else None
        with tape.switched(Switch.GRAD, self._grad_enabled):
            piece = view(frame, self._base, "index" if index else "piece", index or (self._cut, position))
        piece.is_strided |= self._details != (0,)
        if self._op.startswith("unsafe_"):
            piece.storage = Storage()
        elif self._op not in _WRITABLE_SPLITS and self._grad_enabled:
            made = Saved(piece, self._op, True, Grad.NONE, self._made_at, tape.module)
            piece.refusal = Refusal(Harm.SPLIT_VIEW, made, self._last_write)
        return piece


def _along(dim: Value, position: Value) -> tuple[Value, ...] | None:
    """The index that selects a position in a dimension."""
    if type(dim) is not int or abs(dim) > 8:
        return None
    return (*[_EVERYTHING] * dim, position) if dim >= 0 else (..., position, *[_EVERYTHING] * (-dim - 1))


def function_view(frame: Frame, base: Tensor, name: str) -> Tensor:
    """A custom Function's output that shares memory with another tensor."""
    result = detached(frame, base, base.storage)
    result.root, result.is_view = connect(frame, (base,)), True
    refuse_writes(frame, result, Harm.FUNCTION_VIEW, name)
    return result
