"""The tensor as a value of the interpreter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from inplacefix.analysis.machine.classes import Instance
from inplacefix.analysis.machine.unknowns import question
from inplacefix.analysis.machine.values import Args, Kwargs, Thing, Value, known
from inplacefix.analysis.tensors import indexing, ops, views
from inplacefix.analysis.tensors.dtypes import DType, dtype
from inplacefix.analysis.tensors.graph import CERTAIN, NO_GRAD, Mutation, Root, Saved, Storage
from inplacefix.findings import Form, Harm, Role

if TYPE_CHECKING:
    from inplacefix.analysis.equivalence.memory import Content
    from inplacefix.analysis.machine.run import Frame

_OPERATIONS = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and",
               "or": "bitwise_or", "xor": "bitwise_xor", "lshift": "bitwise_left_shift",
               "rshift": "bitwise_right_shift", "invert": "bitwise_not", "pos": "positive"}  # fmt: skip


class Tensor(Thing):
    """`key` stands for the shape: elementwise operations and copies pass it on."""

    role: Role | None = None  # for parameters and buffers
    refusal: tuple[Harm, Saved, Mutation | None] | None = None  # why torch refuses writes to this view, and since when
    is_view = False
    is_foreign = False  # code that cannot be followed made it, and may hold it still
    is_scrambled = False  # its strides are permuted, so that reshaping it copies
    is_permuted = False  # it is laid out like a transposed tensor, as what is computed from one elementwise is
    is_strided = False  # it is a slice, so that reshaping it may copy
    shape: tuple[int, ...] | None = None
    sizes: tuple[int, ...] = ()
    content: Content | None = None
    extras: dict[str, Value] | None = None

    def __init__(self, key: int, root: Root, storage: Storage, dtype: str | None = None) -> None:
        self.key = key
        self.root = root
        self.storage = storage
        self.dtype = dtype

    def get(self, frame: Frame, name: str) -> Value:
        getter = _PROPERTIES.get(name)
        if getter:
            return getter(frame, self)
        if self.extras and name in self.extras:
            return self.extras[name]
        return TensorMethod(self, name)

    def set(self, frame: Frame, name: str, value: Value) -> None:
        if name == "requires_grad":
            self.require_grad(frame, value)
        elif name == "grad":
            self.root.gradient = value if isinstance(value, Tensor) else value is not None
        elif name == "data":
            if frame.run.ledger:
                self.content = frame.run.ledger.content(value) if isinstance(value, Tensor) else None
        else:
            self.extras = (self.extras or {}) | {name: value}
            frame.run.escape((self, value))

    def require_grad(self, frame: Frame, wanted: Value) -> None:
        if frame.statement:
            frame.run.tape.training_lines.add((frame.namespace.path, frame.statement.lineno))
        wanted = wanted.truth(frame, 1) if isinstance(wanted, Thing) else bool(wanted)
        if self.root.node is None and not (wanted and self.root.grad and not self.root.is_leaf):
            if self.is_view and not self.root.grad:  # a view of plain data becomes a leaf of its own
                self.root, self.refusal = Root(), None
            self.root.grad, self.root.is_leaf = CERTAIN if wanted else NO_GRAD, wanted

    def has(self, frame: Frame, name: str) -> Value:
        return name in _PROPERTIES or ops.is_method(name) or name in (self.extras or ())

    def item(self, frame: Frame, index: Value) -> Value:
        return indexing.get_item(frame, self, index)

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        indexing.set_item(frame, self, index, value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        size = frame.run.count(self.length(frame), count)
        return views.Pieces(frame, self, "unbind", (0,)).items(frame, size)

    def length(self, frame: Frame) -> Value:
        return self.size(frame).item(frame, 0)

    def size(self, frame: Frame) -> Thing:
        return frame.run.unknown(self.key, "shape")

    def contains(self, frame: Frame, value: Value) -> Value:
        frame.run.observe(self, value)
        return super().contains(frame, value)

    def truth(self, frame: Frame, hint: int) -> bool:
        frame.run.observe(self)
        node = frame.step[0] if frame.step else None
        return frame.run.unknown(self.key, "value", type(node).__name__).truth(frame, hint)

    def unary(self, frame: Frame, operator: str) -> Value:
        return ops.call(frame, _OPERATIONS.get(operator, operator), (self,), {})

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value:
        other = known(frame, other)
        if other is None or isinstance(other, (str, Instance)):
            return NotImplemented
        return ops.compute(
            frame, _OPERATIONS.get(operator, operator), (other, self) if reflected else (self, other), {}
        )

    def augment(self, frame: Frame, operator: str, other: Value) -> Value:
        if operator == "matmul":
            return NotImplemented
        return ops.compute(frame, _OPERATIONS.get(operator, operator), (self, other), {}, Form.AUGMENTED)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        name = getattr(cls, "name", "")
        if name.endswith("Parameter"):
            return self.role is Role.PARAMETER
        return name.endswith((".Tensor", "Variable", "FloatTensor")) or name in ("object", "Iterable", "Sized")

    def duplicate(self, frame: Frame) -> Tensor:
        """For `copy.deepcopy`."""
        twin = Tensor(self.key, Root(self.root.grad, None, self.root.is_leaf), Storage(), self.dtype)
        twin.role, twin.shape, twin.sizes = self.role, self.shape, self.sizes
        if frame.run.ledger:
            frame.run.ledger.copied(twin, self)
        return twin


class TensorMethod(Thing):
    def __init__(self, tensor: Tensor, name: str) -> None:
        self._tensor = tensor
        self._name = name

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return ops.call(frame, self._name, (self._tensor, *args), kwargs, is_method=True)

    def parts(self) -> Iterator[Value]:
        yield self._tensor


def fresh(key: int, dtype: str | None = None, role: Role | None = None) -> Tensor:
    """A tensor that no operation made."""
    is_parameter = role is Role.PARAMETER
    tensor = Tensor(key, Root(CERTAIN if is_parameter else NO_GRAD, None, is_parameter), Storage(), dtype)
    tensor.role = role
    return tensor


def tensors_in(value: Value, depth: int = 4) -> Iterator[Tensor]:
    """The tensors that a result or an argument carries. Modules carry none."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Thing):
        if depth and isinstance(value, Instance) and "training" not in value.attributes:
            yield from tensors_in((*value.attributes.values(), value.payload), depth)
        elif hasattr(value, "carried"):
            yield from value.carried()
    elif depth and isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item, depth - 1)


def _gradient(frame: Frame, tensor: Tensor) -> Value:
    root = tensor.root
    if root.gradient is False and frame.run.tape.backwards and root.is_leaf:
        return None
    if not isinstance(root.gradient, Tensor):
        root.gradient = fresh(hash((tensor.key, "grad", root.is_leaf)), tensor.dtype)
    return root.gradient


def _dtype(frame: Frame, tensor: Tensor) -> DType:
    if ledger := frame.run.ledger:
        ledger.used_as_tensor(tensor)
        return DType(tensor.dtype, ledger.dtype(tensor))
    return dtype(tensor.dtype)


def _transposed(frame: Frame, tensor: Tensor) -> Value:
    return ops.compute(frame, "t", (tensor,), {})


_PROPERTIES: dict[str, Callable[[Frame, Tensor], Value]] = {
    "shape": lambda frame, tensor: tensor.size(frame),
    "ndim": lambda frame, tensor: tensor.size(frame).length(frame),
    "dtype": _dtype,
    "device": lambda frame, tensor: frame.run.unknown("device"),
    "layout": lambda frame, tensor: frame.run.unknown("layout"),
    "data": lambda frame, tensor: views.detached(frame, tensor, Storage(tensor.storage.is_sure)),
    "grad": _gradient,
    "grad_fn": lambda frame, tensor: (
        frame.run.unknown("grad_fn") if tensor.root.grad and not tensor.root.is_leaf else None
    ),
    "requires_grad": lambda frame, tensor: bool(tensor.root.grad),
    "is_leaf": lambda frame, tensor: tensor.root.is_leaf or not tensor.root.grad,
    "is_cuda": lambda frame, tensor: question(frame.run.tape.on_cuda, "is_cuda"),
    **dict.fromkeys(("is_sparse", "is_nested", "is_meta", "is_quantized", "is_mps"), lambda frame, tensor: False),
    **dict.fromkeys(("T", "mT", "H", "mH"), _transposed),
    "real": lambda frame, tensor: ops.compute(frame, "real", (tensor,), {}),
    "imag": lambda frame, tensor: ops.compute(frame, "real", (tensor, "imag"), {}),
}
