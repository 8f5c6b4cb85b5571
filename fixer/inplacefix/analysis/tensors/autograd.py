"""Grad modes, backward, custom Functions, checkpoints and `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import protocol
from inplacefix.analysis.machine.classes import Class, Instance
from inplacefix.analysis.machine.functions import Function
from inplacefix.analysis.machine.library import PROVIDED, constant, first_argument, provides
from inplacefix.analysis.machine.values import MISSING, Args, Bound, Kwargs, Native, Thing, Value, argument, known
from inplacefix.analysis.tensors import opaque, ops, views
from inplacefix.analysis.tensors.graph import CERTAIN, Node, Root
from inplacefix.analysis.tensors.modules import MODULE, Module, module_method
from inplacefix.analysis.tensors.opaque import Opaque, tensor_of
from inplacefix.analysis.tensors.special import on_tensor
from inplacefix.analysis.tensors.tensor import Tensor, fresh, tensors_in
from inplacefix.findings import Harm

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame


class _Mode(Thing):
    """Sets one of the tape's switches for the length of a `with`."""

    def __init__(self, switch: str, value: bool, previous: bool | None = None) -> None:
        self._switch, self._value, self._previous = switch, value, previous

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        tape = frame.run.tape
        previous = getattr(tape, self._switch) if self._previous is None else self._previous
        setattr(tape, self._switch, self._value)
        ledger = frame.run.ledger if self._switch == "autocast" else None
        if ledger:
            ledger.autocast_region += 1
        try:
            body(None)
        finally:
            setattr(tape, self._switch, previous)
            if ledger:
                ledger.autocast_region -= 1

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        function = first_argument(frame, args, kwargs)

        def wrapped(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
            results = []
            self.within(frame, lambda _: results.append(protocol.call(frame, function, args, kwargs)))
            return results[0]

        return Native("wrapped", wrapped)


provides("torch.no_grad", "torch.autograd.no_grad")(constant(_Mode("grad_enabled", False)))
provides("torch.enable_grad", "torch.autograd.enable_grad")(constant(_Mode("grad_enabled", True)))
provides("torch.is_grad_enabled")(lambda frame, args, kwargs: frame.run.tape.grad_enabled)
provides("torch.is_inference_mode_enabled")(lambda frame, args, kwargs: not frame.run.tape.grad_enabled)
provides("torch.is_autocast_enabled")(lambda frame, args, kwargs: frame.run.tape.autocast)


@provides("torch.inference_mode")
def _inference_mode(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return _Mode("grad_enabled", not protocol.truth(frame, argument(args, kwargs, 0, "mode", True)))


@provides("torch.set_grad_enabled", "torch.autograd.set_grad_enabled")
def _set_grad_enabled(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    tape = frame.run.tape
    previous, tape.grad_enabled = tape.grad_enabled, protocol.truth(frame, argument(args, kwargs, 0, "mode", True))
    return _Mode("grad_enabled", tape.grad_enabled, previous)


@provides("torch.autocast", "torch.amp.autocast", "torch.cuda.amp.autocast", "torch.cpu.amp.autocast")
def _autocast(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    enabled = kwargs.get("enabled", next((value for value in args if type(value) is bool), True))
    return _Mode("autocast", protocol.truth(frame, enabled, -1))


def run_backward(
    frame: Frame, outputs: Value, retain: Value = None, create: Value = None, inputs: Value = None
) -> list[Root]:
    frame.run.observe(outputs, inputs)
    retain = create if known(frame, retain) is None else retain
    wanted = None if known(frame, inputs) is None else {tensor.root for tensor in tensors_in(_spread(frame, inputs))}
    roots = [tensor.root for tensor in tensors_in(outputs) if tensor.root.grad]
    return frame.run.tape.backward(frame, roots, protocol.truth(frame, retain, -1), wanted)


def accumulate(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    """`backward(outputs, gradient, retain_graph, create_graph)`"""
    retain, create = argument(args, kwargs, 2, "retain_graph"), argument(args, kwargs, 3, "create_graph")
    frame.run.observe(args[1:2], kwargs.get("gradient"))
    for leaf in run_backward(frame, argument(args, kwargs, 0, "tensors"), retain, create, kwargs.get("inputs")):
        leaf.gradient = leaf.gradient or True


def _spread(frame: Frame, value: Value) -> list[Value]:
    return [value] if tensor_of(value, is_sure=False) else protocol.listed(frame, value)


provides("torch.autograd.backward")(accumulate)
on_tensor("backward", methods_only=True)(lambda frame, tensor, args, kwargs: accumulate(frame, (tensor, *args), kwargs))


@provides("torch.autograd.grad")
def _grad(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    outputs, inputs = argument(args, kwargs, 0, "outputs"), _spread(frame, argument(args, kwargs, 1, "inputs"))
    create = protocol.truth(frame, argument(args, kwargs, 4, "create_graph"), -1)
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
        leaf.require_grad(frame, True)
        args = (leaf, *args[1:])
    results = []
    _Mode("grad_enabled", True).within(frame, lambda _: results.append(protocol.call(frame, function, args, kwargs)))
    frame.step = step
    frame.run.tape.check([tensor.root for tensor in tensors_in(results)], CERTAIN)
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
provides("torch.autograd.graph.allow_mutation_on_saved_tensors")(constant(_Mode("keeps_copies", True)))
provides("torch.autograd.graph.saved_tensors_hooks", "torch.autograd.graph.save_on_cpu")(constant(_Mode("packs", True)))


@provides("contextlib.ExitStack")
class _ExitStack(Thing):
    """It is its own `enter_context`. Of what it enters, only the grad modes matter here."""

    def __init__(self, frame: Frame, args: Args, kwargs: Kwargs) -> None:
        self._grad_enabled = frame.run.tape.grad_enabled

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        _Mode("grad_enabled", self._grad_enabled).within(frame, lambda _: body(self))

    def get(self, frame: Frame, name: str) -> Value:
        return self if name == "enter_context" else super().get(frame, name)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        if args and isinstance(args[0], _Mode) and args[0]._switch == "grad_enabled":
            frame.run.tape.grad_enabled = args[0]._value
        return Opaque(hash("entered")).pass_through(frame, args, kwargs)


@provides("torch.autograd.Variable", "torch.autograd.variable.Variable")
def _variable(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    tensor = tensor_of(first_argument(frame, args, kwargs), is_sure=True) or fresh(0)
    result = views.detached(frame, tensor, tensor.storage)
    result.require_grad(frame, argument(args, kwargs, 1, "requires_grad", False))
    return result


FUNCTION = PROVIDED["torch.autograd.Function"] = PROVIDED["torch.autograd.function.Function"] = Class("Function")
_CONTEXT = Class("FunctionContext")


def _remember(name: str) -> None:
    _CONTEXT.method(name)(lambda frame, args, kwargs: args[0].attributes.update({f"{name} given": tuple(args[1:])}))


for _name in ("save_for_backward", "mark_dirty", "mark_non_differentiable"):
    _remember(_name)


class _Apply(Thing):
    shared = True

    def bind(self, frame: Frame, instance: Value, cls: Value) -> Value:
        bound = Bound(self, cls)
        bound.shared = cls.shared
        return bound

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        cls, *given = args
        tape = frame.run.tape
        inputs = [tensor for value in given if (tensor := tensor_of(value, is_sure=False))]
        root = ops.connect(frame, inputs)
        context = Instance(frame, _CONTEXT)
        context.attributes["needs_input_grad"] = frame.run.unknown("needs_input_grad")
        results = []

        def forward(_: Value) -> None:
            has_setup = cls.owner_of("setup_context")
            results.append(
                protocol.call(frame, cls.find(frame, "forward"), given if has_setup else (context, *given), kwargs)
            )
            if has_setup:
                protocol.call(frame, cls.find(frame, "setup_context"), (context, tuple(given), results[0]), {})

        _Mode("grad_enabled", False).within(frame, forward)
        if frame.run.ledger:
            frame.run.ledger.keep_for_backward([v for name, v in context.attributes.items() if " given" not in name])
        if root.node is None:
            return results[0]
        several = isinstance(results[0], (tuple, list))
        outputs = [
            self._output(frame, value, cls, root, inputs, context) for value in (results[0] if several else results)
        ]
        kept = context.attributes.get("save_for_backward given", ())
        for value in kept:
            if tensor := tensor_of(value, is_sure=False):
                tape.save(frame, root.node, tensor, cls.name, root.grad, is_output=tensor not in inputs)
        self._prepare_backward(frame, root.node, cls, context, kept, len(outputs))
        return tuple(outputs) if several else outputs[0]

    def _output(
        self, frame: Frame, value: Value, cls: Class, root: Root, inputs: list[Tensor], context: Instance
    ) -> Value:
        def marked(how: str) -> bool:
            return any(tensor_of(other, False) is tensor for other in context.attributes.get(f"{how} given", ()))

        tensor = tensor_of(value, is_sure=False)
        if tensor is None or marked("mark_non_differentiable"):
            return value
        if marked("mark_dirty"):
            tensor.root.grad, tensor.root.node = root.grad, root.node
            return value
        if tensor in inputs or tensor.is_view:
            value = tensor = views.detached(frame, tensor, tensor.storage)
            views.refuse_writes(frame, tensor, Harm.FUNCTION_VIEW, cls.name)
        tensor.root = Root(root.grad, root.node)
        return value

    def _prepare_backward(
        self, frame: Frame, node: Node, cls: Class, context: Instance, kept: Args, count: int
    ) -> None:
        ledger = frame.run.ledger
        snapshots = [views.copy(frame, value) if ledger and type(value) is Tensor else value for value in kept]

        def backward(frame: Frame) -> None:
            """It reads the values as they were saved, and its writes reach the saved tensors' versions."""
            restored = []
            for value, snapshot in zip(kept, snapshots, strict=True):
                if type(value) is Tensor:
                    value = views.detached(frame, views.copy(frame, snapshot), value.storage)
                restored.append(value)
            context.attributes["saved_tensors"] = context.attributes["saved_variables"] = tuple(restored)
            gradients = [fresh(hash((cls.key, position))) for position in range(count)]
            method = cls.find(frame, "backward")
            _Mode("grad_enabled", False).within(
                frame, lambda _: frame.run.observe(protocol.call(frame, method, (context, *gradients), {}))
            )

        node.custom_backward = backward


FUNCTION.members["apply"] = _Apply()


@provides("torch.utils.checkpoint.checkpoint", "deepspeed.checkpointing.checkpoint")
def checkpoint(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    """It saves its inputs. What the block itself saves is computed again, so only the block's own writes spoil that."""
    tape = frame.run.tape
    function, *given = args or [None]
    options = {name: value for name, value in kwargs.items() if name not in _CHECKPOINT_OPTIONS}
    if frame.run.ledger and isinstance(function, Function):
        frame.run.ledger.keep_for_backward([function])
    node = Node([])
    saves = [
        tape.save(frame, node, tensor, "checkpoint", CERTAIN) for value in given if (tensor := tensor_of(value, False))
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
    lambda frame, module, args, kwargs: module.attributes["_orig_mod"].get(frame, args[0])
)


@module_method(_COMPILED, "forward")
def _run_compiled(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    """The compiler differentiates every tensor that leaves the graph, so also those left on attributes."""
    inner = module.attributes["_orig_mod"]
    result = inner.call(frame, args, kwargs)
    left = [value for _, child in inner.walk() for value in child.attributes.values() if type(value) is Tensor]
    frame.run.tape.check([tensor.root for tensor in (*left, *tensors_in(result))], CERTAIN, only_compiled=True)
    return result


@provides("torch.compile")
def _compile(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    model = argument(args, kwargs, 0, "model", MISSING)
    if not isinstance(model, Module) or kwargs.get("backend") == "eager":
        return PROVIDED["functools.identity"] if model is MISSING else model
    wrapper = Module(frame, _COMPILED)
    wrapper.attributes["_orig_mod"] = model
    return wrapper


def _backward_method(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value:
    """`accelerator.backward(loss)`, `fabric.backward(loss)` and `self.manual_backward(loss)`."""
    return accumulate(frame, args[:1], kwargs) if args and tensor_of(args[0], is_sure=False) else MISSING


opaque.METHODS.update(backward=_backward_method, manual_backward=_backward_method)
