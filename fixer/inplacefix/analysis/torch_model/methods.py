"""A tensor's attributes, operators and methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.constants import MISSING, Lean, Missing
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, known, name_of
from inplacefix.analysis.interpreter.unknowns import question
from inplacefix.analysis.torch_model import indexing, ops, table, views
from inplacefix.analysis.torch_model.dtypes import DEVICE
from inplacefix.analysis.torch_model.observer import observer_of
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Root, Storage, Tensor, fresh
from inplacefix.analysis.torch_model.writes import require_grad
from inplacefix.findings import Form, Role

_OPERATIONS = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and",
               "or": "bitwise_or", "xor": "bitwise_xor", "lshift": "bitwise_left_shift",
               "rshift": "bitwise_right_shift", "invert": "bitwise_not", "pos": "positive"}  # fmt: skip


class _Tensor(Tensor):
    def get(self, frame: Frame, name: str) -> Value:
        getter = _PROPERTIES.get(name)
        if getter:
            return getter(frame, self)
        if self.extras and name in self.extras:
            return self.extras[name]
        return TensorMethod(self, name)

    def set(self, frame: Frame, name: str, value: Value) -> None:
        if name == "requires_grad":
            require_grad(frame, self, value)
        elif name == "grad":
            self.root.gradient = value if isinstance(value, Tensor) else value is not None
        elif name == "data":
            observer_of(frame).aliased(self, value)
        else:
            self.extras = (self.extras or {}) | {name: value}
            frame.observer.escaped((self, value))

    def has(self, frame: Frame, name: str) -> Value:
        return name in _PROPERTIES or table.is_method(name) or name in (self.extras or ())

    def item(self, frame: Frame, index: Value) -> Value:
        return indexing.get_item(frame, self, index)

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        indexing.set_item(frame, self, index, value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        size = frame.count(self.length(frame), count)
        return views.Pieces(frame, self, "unbind", (0,)).items(frame, size)

    def length(self, frame: Frame) -> Value:
        return self.size(frame).item(frame, 0)

    def contains(self, frame: Frame, value: Value) -> Value:
        frame.observer.used(self, value)
        return super().contains(frame, value)

    def truth(self, frame: Frame, lean: Lean) -> bool:
        frame.observer.used(self)
        node = frame.step[0] if frame.step else None
        return frame.state.unknown(self.key, "value", type(node).__name__).truth(frame, lean)

    def unary(self, frame: Frame, operator: str) -> Value:
        return ops.call(frame, _OPERATIONS.get(operator, operator), (self,), {})

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        other = known(frame, other)
        if other is None or isinstance(other, (str, Instance)):
            return MISSING
        way = "reflected" if reflected and operator == "truediv" and type(other) in (int, float) else ""
        operands = (other, self) if reflected else (self, other)
        return ops.compute(frame, _OPERATIONS.get(operator, operator), operands, {}, way=way)

    def augment(self, frame: Frame, operator: str, other: Value) -> Value | Missing:
        if operator == "matmul":
            return MISSING
        return ops.compute(frame, _OPERATIONS.get(operator, operator), (self, other), {}, Form.AUGMENTED)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        name = name_of(cls)
        if name.endswith("Parameter"):
            return self.role is Role.PARAMETER
        return name.endswith((".Tensor", "Variable", "FloatTensor")) or name in ("object", "Iterable", "Sized")

    def duplicate(self, frame: Frame) -> Tensor:
        twin = Tensor.make(self.key, Root(self.root.grad, None, self.root.is_leaf), Storage(), self.dtype)
        twin.role, twin.shape, twin.sizes = self.role, self.shape, self.sizes
        twin.is_scrambled, twin.is_permuted = self.is_scrambled, self.is_permuted
        observer_of(frame).copied(twin, self)
        return twin


class TensorMethod(Object):
    def __init__(self, tensor: Tensor, name: str) -> None:
        self._tensor = tensor
        self._name = name

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return ops.call(frame, self._name, (self._tensor, *args), kwargs, is_method=True)

    def parts(self) -> Iterator[Value]:
        yield self._tensor


Tensor.make = _Tensor


def _gradient(frame: Frame, tensor: Tensor) -> Value:
    root = tensor.root
    if root.gradient is False and tape_of(frame).backwards and root.is_leaf:
        return None
    if not isinstance(root.gradient, Tensor):
        root.gradient = fresh(hash((tensor.key, "grad", root.is_leaf)), tensor.dtype)
    return root.gradient


def _transposed(frame: Frame, tensor: Tensor) -> Value:
    return ops.compute(frame, "t", (tensor,), {})


_PROPERTIES: dict[str, Callable[[Frame, Tensor], Value]] = {
    "shape": lambda frame, tensor: tensor.size(frame),
    "ndim": lambda frame, tensor: tensor.size(frame).length(frame),
    "dtype": lambda frame, tensor: observer_of(frame).dtype_of(tensor),
    "device": lambda frame, tensor: DEVICE,
    "layout": lambda frame, tensor: frame.state.unknown("layout"),
    "data": lambda frame, tensor: views.detached(frame, tensor, Storage(tensor.storage.is_sure)),
    "grad": _gradient,
    "grad_fn": lambda frame, tensor: (
        frame.state.unknown("grad_fn") if tensor.root.grad and not tensor.root.is_leaf else None
    ),
    "requires_grad": lambda frame, tensor: bool(tensor.root.grad),
    "is_leaf": lambda frame, tensor: tensor.root.is_leaf or not tensor.root.grad,
    "is_cuda": lambda frame, tensor: question(tape_of(frame).on_cuda, "is_cuda"),
    **dict.fromkeys(("is_sparse", "is_nested", "is_meta", "is_quantized", "is_mps"), lambda frame, tensor: False),
    **dict.fromkeys(("T", "mT", "H", "mH"), _transposed),
    "real": lambda frame, tensor: ops.compute(frame, "real", (tensor,), {}),
    "imag": lambda frame, tensor: ops.compute(frame, "real", (tensor, "imag"), {}),
}
