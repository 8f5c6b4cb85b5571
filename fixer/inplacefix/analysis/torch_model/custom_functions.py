"""`torch.autograd.Function`."""

from __future__ import annotations

from collections.abc import Callable

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import MISSING
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value
from inplacefix.analysis.interpreter.library import PROVIDED
from inplacefix.analysis.interpreter.natives import Bound, Native
from inplacefix.analysis.torch_model import views
from inplacefix.analysis.torch_model.observer import observer_of
from inplacefix.analysis.torch_model.opaque import tensor_of
from inplacefix.analysis.torch_model.tape import Switch, tape_of
from inplacefix.analysis.torch_model.tensor import Grad, Root, Tensor, fresh
from inplacefix.analysis.torch_model.writes import connect
from inplacefix.findings import Harm

FUNCTION = PROVIDED["torch.autograd.Function"] = PROVIDED["torch.autograd.function.Function"] = Class("Function")
_CONTEXT = Class("FunctionContext")


class _Context(Instance):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame, _CONTEXT)
        self.attributes["needs_input_grad"] = frame.state.unknown("needs_input_grad")
        self.given: dict[str, Args] = {"save_for_backward": (), "mark_dirty": (), "mark_non_differentiable": ()}

    def get(self, frame: Frame, name: str) -> Value:
        if name in self.given:
            return Native(name, lambda frame, args, kwargs: self.given.update({name: args}))
        return super().get(frame, name)

    def is_marked(self, tensor: Tensor, method: str) -> bool:
        return any(tensor_of(other, is_sure=False) is tensor for other in self.given[method])


class _Apply(Object):
    shared = True

    def bind(self, frame: Frame, instance: Object | None, cls: Object) -> Value:
        bound = Bound(self, cls)
        bound.shared = cls.shared
        return bound

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        cls, *given = args
        assert isinstance(cls, Class)
        inputs = [tensor for value in given if (tensor := tensor_of(value, is_sure=False))]
        root, context = connect(frame, inputs), _Context(frame)
        if root.grad is Grad.EXPECTED and cls.owner_of("backward"):  # which no one writes for plain data
            root.grad = Grad.CERTAIN
        if cls.owner_of("setup_context"):
            result = _run(frame, cls, "forward", given, kwargs)
            _run(frame, cls, "setup_context", (context, tuple(given), result), {})
        else:
            result = _run(frame, cls, "forward", (context, *given), kwargs)
        observer_of(frame).kept_for_backward(list(context.attributes.values()))
        if root.node is None:
            return result
        results = result if isinstance(result, (tuple, list)) else [result]
        outputs = [_output(frame, value, cls, root, inputs, context) for value in results]
        for value in context.given["save_for_backward"]:
            if tensor := tensor_of(value, is_sure=False):
                tape_of(frame).save(frame, root.node, tensor, cls.name, root.grad, is_output=tensor not in inputs)
        root.node.custom_backward = _backward(frame, cls, context, len(outputs))
        return tuple(outputs) if results is result else outputs[0]


FUNCTION.members["apply"] = _Apply()


def _run(frame: Frame, cls: Class, name: str, args: Args, kwargs: Kwargs) -> Value:
    method = cls.find(frame, name)
    with tape_of(frame).switched(Switch.GRAD, False):
        return protocol.call(frame, None if method is MISSING else method, args, kwargs)


def _output(frame: Frame, value: Value, cls: Class, root: Root, inputs: list[Tensor], context: _Context) -> Value:
    tensor = tensor_of(value, is_sure=False)
    if tensor is None or context.is_marked(tensor, "mark_non_differentiable"):
        return value
    if context.is_marked(tensor, "mark_dirty"):
        tensor.root.grad, tensor.root.node = root.grad, root.node
        return value
    if tensor in inputs or tensor.is_view:
        value = tensor = views.detached(frame, tensor, tensor.storage)
        views.refuse_writes(frame, tensor, Harm.FUNCTION_VIEW, cls.name)
    tensor.root = Root(root.grad, root.node)
    return value


def _backward(frame: Frame, cls: Class, context: _Context, count: int) -> Callable[[Frame], None]:
    """It reads the values as they were saved, and its writes reach the saved tensors' versions."""
    kept = context.given["save_for_backward"]
    snapshots = {value: value.duplicate(frame) for value in kept if isinstance(value, Tensor)}

    def restored(frame: Frame, value: Value) -> Value:
        if isinstance(value, Tensor) and isinstance(snapshot := snapshots[value], Tensor):
            return views.detached(frame, views.copy(frame, snapshot), value.storage)
        return value

    def backward(frame: Frame) -> None:
        saved = tuple([restored(frame, value) for value in kept])
        context.attributes.update(saved_tensors=saved, saved_variables=saved)
        gradients = [fresh(hash((cls.key, position))) for position in range(count)]
        frame.observer.used(_run(frame, cls, "backward", (context, *gradients), {}))

    return backward
