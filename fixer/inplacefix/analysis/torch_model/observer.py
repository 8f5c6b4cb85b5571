"""What the model of torch tells an observer about the values of tensors, and the few things that it asks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Observer, Value
from inplacefix.analysis.torch_model import dtypes
from inplacefix.analysis.torch_model.dtypes import DType
from inplacefix.analysis.torch_model.table import Operation
from inplacefix.analysis.torch_model.tensor import Tensor

Slots: TypeAlias = dict[int, Value]
"""An operation's arguments, by position."""


class Result(NamedTuple):
    """A write of what an operation gives out of place. With `op`, the target is its first operand."""

    tensor: Tensor
    op: str = ""


class Assignment(NamedTuple):
    """A write of `target[parts] = value`."""

    parts: tuple[Value, ...]
    value: Value
    is_view: bool  # the index selects a view


class TensorObserver(Observer):
    """This one takes no notice, and answers from what a tensor itself records."""

    def made(self, tensor: Tensor, factory: str, args: Args, dtype: Value, like: Tensor | None) -> None:
        """A factory's result. `dtype` is its argument of that name."""

    def computed(self, frame: Frame, result: Tensor, op: Operation, slots: Slots, operands: list[Tensor]) -> None:
        """What an operation of the table gives out of place."""

    def also_computed(self, result: Tensor, first: Tensor, position: int, has_same_dtype: bool) -> None:
        """A further result of the same call."""

    def derived(self, frame: Frame, result: Tensor, op: str, inputs: Sequence[Tensor], details: Value) -> None:
        """What an operation that is written out by hand gives."""

    def written(self, frame: Frame, target: Tensor, op: str, value: Result | Assignment | None) -> None:
        """Without a value, nothing is known of what it holds now."""

    def viewed(self, view: Tensor, base: Tensor, op: str, details: Value) -> None: ...

    def reshaped(self, tensor: Tensor, view: Tensor, op: str) -> None:
        """The tensor has become this view of itself."""

    def aliased(self, tensor: Tensor, source: Value) -> None:
        """It has the source's memory from now on, or memory from elsewhere if that is no tensor."""

    def wrapped(self, tensor: Tensor, data: Value) -> None:
        """It may have the memory of this array or tensor."""

    def copied(self, copy: Tensor, source: Tensor) -> None: ...

    def maybe_copied(self, result: Tensor, source: Tensor, op: str, details: Value) -> None:
        """Strides, dtype or device decide whether it is a copy. With details, it is also viewed."""

    def converted(self, result: Tensor, source: Tensor, dtype: Value) -> None: ...

    def used_as_tensor(self, tensor: Tensor) -> None:
        """A number in its place would raise here."""

    def kept_for_backward(self, values: Sequence[Value]) -> None:
        """Backward will read these without torch's check, so a write to them gives wrong gradients and no error."""

    def autocast_nested(self, levels: int) -> None:
        """A block that switches autocast begins (1) or ends (-1)."""

    def calling_layer(
        self, frame: Frame, layer: Instance, forward: Value, args: Args, kwargs: Kwargs
    ) -> Callable[[Value], object]:
        """The result is called with what the layer returns."""
        return id

    def hooked(self, layer: Instance, has_options: bool) -> None: ...

    def lost_sight(self, attribute: str) -> None:
        """This attribute is taken from something unknown."""

    def calling_entry(self, receiver: Value, arguments: Args) -> None:
        """With the invented arguments of this call and of earlier ones."""

    def dtype_of(self, tensor: Tensor) -> DType:
        return dtypes.dtype(tensor.dtype)

    def has_dtype(self, tensor: Tensor, name: str | None, dtype: Value) -> bool:
        """`dtype` is what the program gives for it: a dtype, a tensor or something unknown."""
        return (name or "float32") == (tensor.dtype or "float32")

    def may_be_dtype(self, value: Value) -> bool:
        """Whether an unknown that `.to` is given may be other than a device."""
        return False

    def cut(self, op: str, details: Args) -> Value:
        """What tells the pieces of one split from those of another."""
        return op, details


def observer_of(frame: Frame) -> TensorObserver:
    assert isinstance(frame.observer, TensorObserver)
    return frame.observer
