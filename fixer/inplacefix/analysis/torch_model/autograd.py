"""Grad modes, backward, checkpoints and `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.constants import MISSING, UNLIKELY, Missing
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, argument, known
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.library import PROVIDED, constant, first_argument, provides
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.torch_model import opaque, ops, views
from inplacefix.analysis.torch_model.modules import MODULE, Module, module_method
from inplacefix.analysis.torch_model.observer import observer_of
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.special import on_tensor
from inplacefix.analysis.torch_model.tape import Switch, tape_of
from inplacefix.analysis.torch_model.tensor import Grad, Node, Root, Tensor, fresh, tensors_in
from inplacefix.analysis.torch_model.writes import require_grad


class _Mode(Object):
    """Sets one of the tape's switches for the length of a `with`, or of a call that it decorates."""

    def __init__(self, switch: Switch, value: bool, previous: bool | None = None) -> None:
        self.switch, self.value, self._previous = switch, value, previous

    @contextmanager
    def _entered(self, frame: Frame) -> Iterator[None]:
        tape, levels = tape_of(frame), int(self.switch is Switch.AUTOCAST)
        if self._previous is not None:
            setattr(tape, self.switch, self._previous)
        observer_of(frame).autocast_nested(levels)
        try:
            with tape.switched(self.switch, self.value):
                yield
        finally:
            observer_of(frame).autocast_nested(-levels)

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        with self._entered(frame):
            body(None)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        function = first_argument(frame, args, kwargs)

        def wrapped(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
            with self._entered(frame):
                return protocol.call(frame, function, args, kwargs)

        return Native("wrapped", wrapped)


provides("torch.no_grad", "torch.autograd.no_grad")(constant(_Mode(Switch.GRAD, False)))
provides("torch.enable_grad", "torch.autograd.enable_grad")(constant(_Mode(Switch.GRAD, True)))
provides("torch.is_grad_enabled")(lambda frame, args, kwargs: tape_of(frame).grad_enabled)
provides("torch.is_inference_mode_enabled")(lambda frame, args, kwargs: not tape_of(frame).grad_enabled)
provides("torch.is_autocast_enabled")(lambda frame, args, kwargs: tape_of(frame).autocast)


@provides("torch.inference_mode")
def _inference_mode(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return _Mode(Switch.GRAD, not protocol.truth(frame, argument(args, kwargs, 0, "mode", True)))


@provides("torch.set_grad_enabled", "torch.autograd.set_grad_enabled")
def _set_grad_enabled(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    tape = tape_of(frame)
    previous, tape.grad_enabled = tape.grad_enabled, protocol.truth(frame, argument(args, kwargs, 0, "mode", True))
    return _Mode(Switch.GRAD, tape.grad_enabled, previous)


@provides("torch.autocast", "torch.amp.autocast", "torch.cuda.amp.autocast", "torch.cpu.amp.autocast")
def _autocast(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    enabled = kwargs.get("enabled", next((value for value in args if type(value) is bool), True))
    return _Mode(Switch.AUTOCAST, protocol.truth(frame, enabled, UNLIKELY))


def run_backward(
    frame: Frame, outputs: Value, retain: Value = None, create: Value = None, inputs: Value = None
) -> list[Root]:
    frame.observer.used(outputs, inputs)
    retain = create if known(frame, retain) is None else retain
    wanted = None if known(frame, inputs) is None else {tensor.root for tensor in tensors_in(_spread(frame, inputs))}
    roots = [tensor.root for tensor in tensors_in(outputs) if tensor.root.grad]
    return tape_of(frame).backward(frame, roots, protocol.truth(frame, retain, UNLIKELY), wanted)


def accumulate(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    """`backward(outputs, gradient, retain_graph, create_graph)`"""
    retain, create = argument(args, kwargs, 2, "retain_graph"), argument(args, kwargs, 3, "create_graph")
    frame.observer.used(args[1:2], kwargs.get("gradient"))
    for leaf in run_backward(frame, argument(args, kwargs, 0, "tensors"), retain, create, kwargs.get("inputs")):
        leaf.gradient = leaf.gradient or True
    return None


def _spread(frame: Frame, value: Value) -> list[Value]:
    return [value] if tensor_of(value, is_sure=False) else protocol.listed(frame, value)


provides("torch.autograd.backward")(accumulate)
on_tensor("backward", methods_only=True)(lambda frame, tensor, args, kwargs: accumulate(frame, (tensor, *args), kwargs))


@provides("torch.autograd.grad")
def _grad(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    outputs, inputs = argument(args, kwargs, 0, "outputs"), _spread(frame, argument(args, kwargs, 1, "inputs"))
    create = protocol.truth(frame, argument(args, kwargs, 4, "create_graph"), UNLIKELY)
    run_backward(frame, outputs, argument(args, kwargs, 3, "retain_graph"), create, inputs)
    sources = list(tensors_in(outputs))
    results = [ops.result_of(frame, "grad", sources, (), position) for position in range(len(inputs))]
    for result in results if not create else ():
        result.root = Root()
    return tuple(results)


def _differentiated(frame: Frame, function: Value, args: Args, kwargs: Kwargs) -> Value:
    """Call a function on a new leaf in place of its first argument, and run a backward from the result."""
    step, given = frame.step, tensor_of(first_argument(frame, args, kwargs), is_sure=False)
    if given is not None:
        leaf = views.detached(frame, given, given.storage)
        require_grad(frame, leaf, True)
        args = (leaf, *args[1:])
    with tape_of(frame).switched(Switch.GRAD, True):
        results = [protocol.call(frame, function, args, kwargs)]
    frame.step = step
    tape_of(frame).check([tensor.root for tensor in tensors_in(results)], Grad.CERTAIN)
    return Opaque(hash("derivative")).pass_through(frame, results, {})


@provides(*(f"torch.func.{name}" for name in ("grad", "grad_and_value", "jacrev", "hessian")))
def _derivative(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    function = first_argument(frame, args, kwargs)
    if len(args) > 1 or "argnums" in kwargs:
        return Opaque(hash("derivative"))
    return Native("derivative", lambda frame, args, kwargs: _differentiated(frame, function, args, kwargs))


provides("torch.vmap", "torch.func.vmap")(first_argument)
provides("torch.autograd.functional.jacobian", "torch.autograd.functional.hessian")(
    lambda frame, args, kwargs: _differentiated(frame, args[0], _spread(frame, args[1]), {}) if args[1:] else None
)
provides("torch.autograd.graph.allow_mutation_on_saved_tensors")(constant(_Mode(Switch.KEEPS_COPIES, True)))
provides("torch.autograd.graph.saved_tensors_hooks", "torch.autograd.graph.save_on_cpu")(
    constant(_Mode(Switch.PACKS, True))
)


@provides("contextlib.ExitStack")
class _ExitStack(Object):
    """It is its own `enter_context`. Of what it enters, only the grad modes matter here."""

    def __init__(self, frame: Frame, args: Args, kwargs: Kwargs) -> None:
        self._grad_enabled = tape_of(frame).grad_enabled

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        _Mode(Switch.GRAD, self._grad_enabled).within(frame, lambda _: body(self))

    def get(self, frame: Frame, name: str) -> Value:
        return self if name == "enter_context" else super().get(frame, name)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        if args and isinstance(args[0], _Mode) and args[0].switch is Switch.GRAD:
            tape_of(frame).grad_enabled = args[0].value
        return Opaque(hash("entered")).pass_through(frame, args, kwargs)


@provides("torch.autograd.Variable", "torch.autograd.variable.Variable")
def _variable(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    tensor = tensor_of(first_argument(frame, args, kwargs), is_sure=True) or fresh(0)
    result = views.detached(frame, tensor, tensor.storage)
    require_grad(frame, result, argument(args, kwargs, 1, "requires_grad", False))
    return result


@provides("torch.utils.checkpoint.checkpoint", "deepspeed.checkpointing.checkpoint")
def checkpoint(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    """It saves its inputs. What the block itself saves is computed again, so only the block's own writes spoil that."""
    tape = tape_of(frame)
    function, *given = args or [None]
    options = {name: value for name, value in kwargs.items() if name not in _CHECKPOINT_OPTIONS}
    if isinstance(function, Function):
        observer_of(frame).kept_for_backward([function])
    node = Node([])
    saves = [
        tape.save(frame, node, tensor, "checkpoint", Grad.CERTAIN)
        for value in given
        if (tensor := tensor_of(value, False))
    ]
    outer, tape.recomputed = tape.recomputed, []
    try:
        result = protocol.call(frame, function, given, options)
    finally:
        inner, tape.recomputed = tape.recomputed, outer
    for saved in inner:
        if saved in saved.tensor.storage.saves:
            saved.tensor.storage.saves.remove(saved)
    for tensor in tensors_in(result):
        if tensor.root.node:
            tensor.root.node.inputs.append(node)
            for saved in saves:
                saved.grad = tensor.root.grad
    return result


_CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug")
provides("torch.utils.checkpoint.checkpoint_sequential")(
    lambda frame, args, kwargs: protocol.call(frame, first_argument(frame, args, kwargs), args[2:3], {})
)

_COMPILED = Class("OptimizedModule", [MODULE])
module_method(_COMPILED, "__getattr__")(
    lambda frame, module, args, kwargs: access.attribute(frame, module.attributes["_orig_mod"], str(args[0]))
)


@module_method(_COMPILED, "forward")
def _run_compiled(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    """The compiler differentiates every tensor that leaves the graph, so also those left on attributes."""
    inner = module.attributes["_orig_mod"]
    assert isinstance(inner, Module)
    result = inner.call(frame, args, kwargs)
    left = [value for _, child in inner.walk() for value in child.attributes.values() if isinstance(value, Tensor)]
    tape_of(frame).check([tensor.root for tensor in (*left, *tensors_in(result))], Grad.CERTAIN, only_compiled=True)
    return result


@provides("torch.compile")
def _compile(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    model = argument(args, kwargs, 0, "model")
    if not isinstance(model, Module) or kwargs.get("backend") == "eager":
        return PROVIDED["functools.identity"] if model is None else model
    wrapper = Module(frame, _COMPILED)
    wrapper.attributes["_orig_mod"] = model
    return wrapper


def _backward_method(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value | Missing:
    """`accelerator.backward(loss)`, `fabric.backward(loss)` and `self.manual_backward(loss)`."""
    return accumulate(frame, args[:1], kwargs) if args and tensor_of(args[0], is_sure=False) else MISSING


opaque.METHODS.update(backward=_backward_method, manual_backward=_backward_method)
