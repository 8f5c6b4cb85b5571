"""Optimizers, data-parallel wrappers, collectives, and the training frameworks that pass them through."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeGuard

from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import MISSING, Missing, Raised
from inplacefix.analysis.interpreter.core import (
    Args,
    Body,
    Frame,
    Kwargs,
    Object,
    Value,
    argument,
    attributes_of,
    known,
)
from inplacefix.analysis.interpreter.library import PROVIDED, External, constant, first_argument, provides
from inplacefix.analysis.torch_model import opaque, writes
from inplacefix.analysis.torch_model.autograd import accumulate
from inplacefix.analysis.torch_model.formats import words
from inplacefix.analysis.torch_model.modules import MODULE, Module, module_method
from inplacefix.analysis.torch_model.observer import Assignment, observer_of
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Grad, Tensor, tensors_in
from inplacefix.analysis.torch_model.writes import require_grad
from inplacefix.findings import Form, Role

_PLAIN_WORDS = frozenset({"opt", "optim", "optimizer", "optimiser", "model", "net", "network"})

OPTIMIZER = Class("Optimizer")
_DATA_PARALLEL = Class("DataParallel", [MODULE])
_DISTRIBUTED = Class("DistributedDataParallel", [MODULE])
LIGHTNING_MODULE = Class("LightningModule", [MODULE])
LIGHTNING_MODULE.unread_base = True


def _parameters(frame: Frame, optimizer: Value) -> list[Tensor]:
    groups = protocol.listed(frame, access.attribute(frame, optimizer, "param_groups"))
    return list(tensors_in([group.get("params") for group in groups if isinstance(group, dict)]))


@OPTIMIZER.method("__init__")
def _build_optimizer(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    if not args or not isinstance(args[0], Instance):
        return
    given = protocol.listed(frame, argument(args, kwargs, 1, "params"))
    defaults = argument(args, kwargs, 2, "defaults")
    frame.observer.escaped(
        (args[2:], [value for name, value in kwargs.items() if name != "params"])
    )  # a rate may be a tensor
    state = access.DefaultDict()
    state.factory = PROVIDED["builtins.dict"]
    defaults = defaults if isinstance(defaults, dict) else {}
    args[0].attributes.update(param_groups=[], state=state, defaults=defaults, fused=kwargs.get("fused"))
    for group in given if given and isinstance(given[0], dict) else [{"params": given}]:
        _add_param_group(frame, (args[0], group), {})


@OPTIMIZER.method("add_param_group")
def _add_param_group(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    if len(args) == 2 and isinstance(args[1], dict) and "defaults" in attributes_of(args[0]):
        given = args[1].get("params")
        parameters = [given] if isinstance(given, Tensor) else protocol.listed(frame, given)
        attributes = attributes_of(args[0])
        if isinstance(attributes["param_groups"], list) and isinstance(attributes["defaults"], dict):
            attributes["param_groups"].append(attributes["defaults"] | args[1] | {"params": parameters})


@OPTIMIZER.method("step")
def _step(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    optimizer, closure = first_argument(frame, args, kwargs), argument(args, kwargs, 1, "closure")
    step = frame.step
    loss = None if known(frame, closure) is None else protocol.call(frame, closure, (), {})
    frame.step = step
    is_fused = isinstance(optimizer, Instance) and optimizer.attributes.get("fused") is True
    if not is_fused:  # fused kernels leave the versions alone
        for parameter in _parameters(frame, optimizer):
            if parameter.root.gradient is not False:
                writes.write_without_graph(frame, parameter, Form.STEP, "step")
    return loss


@OPTIMIZER.method("zero_grad")
def _zero_grad(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    if argument(args, kwargs, 1, "set_to_none") is not False:
        for parameter in _parameters(frame, first_argument(frame, args, kwargs)):
            parameter.root.gradient = False


def _wrap(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    inner = argument(args, kwargs, 0, "module")
    if type(inner) is Opaque:
        inner.is_module = True
    module.attributes.update(module=inner, broadcast_buffers=kwargs.get("broadcast_buffers", True))


def _forward(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    return protocol.call(frame, module.get(frame, "module"), args, kwargs)


module_method(_DATA_PARALLEL, "__init__")(_wrap)
module_method(_DISTRIBUTED, "__init__")(_wrap)
module_method(_DATA_PARALLEL, "forward")(_forward)


@module_method(_DISTRIBUTED, "forward")
def _distributed_forward(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    if known(frame, module.attributes.get("broadcast_buffers")) is True:
        for _, buffer in module.tensors(Role.BUFFER):
            writes.write_without_graph(frame, buffer, Form.BROADCAST, "broadcast")
    return _forward(frame, module, args, kwargs)


@provides("torch.nn.SyncBatchNorm.convert_sync_batchnorm")
def convert_sync_batchnorm(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    model = first_argument(frame, args, kwargs)
    for _, child in model.walk() if isinstance(model, Module) else ():
        if "running_mean" in child.buffer_names:
            child.attributes["converted_to"] = "SyncBatchNorm"
    return model


for _package in ("torch.nn", "torch.nn.parallel", "torch.nn.parallel.data_parallel"):
    PROVIDED[f"{_package}.DataParallel"] = _DATA_PARALLEL
for _package in ("torch.nn.parallel", "torch.nn.parallel.distributed"):
    PROVIDED[f"{_package}.DistributedDataParallel"] = _DISTRIBUTED
for _package in ("pytorch_lightning", "lightning", "lightning.pytorch", "pytorch_lightning.core.lightning"):
    PROVIDED[f"{_package}.LightningModule"] = LIGHTNING_MODULE


def _collective(name: str) -> Body:
    """The backends write without counting a version, so a collective changes values and spoils no save."""

    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        for tensor in tensors_in(args[:1]):
            observer_of(frame).written(frame, tensor, name, Assignment((name,), args, is_view=False))
        return frame.state.unknown(name)

    return body


for _name in words("all_reduce broadcast reduce all_gather all_gather_into_tensor reduce_scatter_tensor recv"):
    provides(f"torch.distributed.{_name}")(_collective(_name))


@provides("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes", "torch.multiprocessing.spawn.spawn")
def _spawn(frame: Frame, args: Args, kwargs: Kwargs) -> None:
    protocol.call(
        frame, argument(args, kwargs, 0, "fn"), (0, *protocol.listed(frame, argument(args, kwargs, 1, "args"))), {}
    )


@module_method(LIGHTNING_MODULE, "optimizers")
def lightning_optimizers(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    if "configured optimizers" not in module.attributes:
        step = frame.step
        module.attributes["configured optimizers"] = _optimizers_in(module.special(frame, "configure_optimizers"))
        frame.step = step
    found = protocol.listed(frame, module.attributes["configured optimizers"])
    return found[0] if len(found) == 1 else found or frame.state.opaque("optimizers")


def _optimizers_in(value: Value | Missing) -> list[Value]:
    if isinstance(value, (list, tuple, dict)):
        return [one for part in (value.values() if isinstance(value, dict) else value) for one in _optimizers_in(part)]
    return [value] if _is_optimizer(value) else []


def _is_optimizer(value: object) -> TypeGuard[Instance]:
    return isinstance(value, Instance) and OPTIMIZER in value.cls.mro


@module_method(LIGHTNING_MODULE, "toggle_optimizer", "untoggle_optimizer")
def _toggle(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
    if "toggled off" in module.attributes:
        for parameter in tensors_in(module.attributes.pop("toggled off")):
            require_grad(frame, parameter, True)
    elif args:
        own = _parameters(frame, args[0])
        others = [each for _, each in module.tensors(Role.PARAMETER) if each.root.grad and each not in own]
        module.attributes["toggled off"] = others
        for parameter in others:
            require_grad(frame, parameter, False)


def _prepared(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value | Missing:
    if not any(isinstance(value, Module) or _is_optimizer(value) for value in args):
        return MISSING
    return args[0] if len(args) == 1 else tuple(args)


def _scaled(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value | Missing:
    is_scaler = "Scaler" in owner.origin or "scaler" in (owner.name or owner.label or "")
    return args[0] if is_scaler and args and tensor_of(args[0], is_sure=False) else MISSING


def _stepped(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value | Missing:
    if args or "opt" not in (name := owner.label or owner.name).lower():
        return access.call_method(frame, args[0], "step") if args and _is_optimizer(args[0]) else MISSING
    # Which weights an unread optimizer holds shows only in the names: `optimizer_D` steps `netD`.
    hints = _words(name) - _PLAIN_WORDS
    trained = {weight: _words(layer) for weight, layer in tape_of(frame).unread_layers.items() if weight.root.gradient}
    meant = [
        weight
        for weight, parts in trained.items()
        if all(any(word.startswith(lean) for word in parts) for lean in hints) and (hints or parts <= _PLAIN_WORDS)
    ]
    if len(meant) == 1:
        writes.write_without_graph(frame, meant[0], Form.STEP, "step")
    return MISSING


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)}


def _unread_parameters(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value:
    return [owner.parameter()]


def _unread_module(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value | Missing:
    if owner.is_data or len(args) > 1:
        return MISSING
    owner.is_module = True
    return owner


def _unread_requires_grad(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value:
    require_grad(frame, owner.parameter(), argument(args, kwargs, 0, "requires_grad", True))
    return owner


class _ExpectedError(Object):
    """A test's `raises` block. What torch refuses inside it is meant to fail."""

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        tape = tape_of(frame)
        known = len(tape.violations)
        with suppress(Raised):
            body(frame.state.unknown("exception"))
        for violation in tape.violations[known:]:
            if violation.saved:
                violation.saved.is_freed = True
        del tape.violations[known:]


provides("pytest.raises")(constant(_ExpectedError()))
opaque.METHODS.update(dict.fromkeys(("assertRaises", "assertRaisesRegex"), lambda *call: _ExpectedError()))


def _fit(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Missing:
    """One step of Lightning's loop. Most of its hooks are left out, so it cannot show that a write is harmless."""
    model, step = argument(args, kwargs, 0, "model"), frame.step
    if isinstance(model, Module) and model.cls.owner_of("training_step"):
        frame.state.decisions.configured = True
        for hook, *given in (("setup", "fit"), ("configure_optimizers",), ("on_fit_start",), ("on_train_start",)):
            model.special(frame, hook, *given)
        batch = Opaque(hash((model.key, "batch")))
        batch.is_data = True
        loss = access.call_method(frame, model, "training_step", batch, frame.state.unknown("batch_idx"))
        frame.observer.used(loss)
        losses = tensors_in(loss.get("loss") if isinstance(loss, dict) else loss)
        if model.attributes.get("automatic_optimization") is not False:
            tape_of(frame).check([each.root for each in losses], Grad.CERTAIN)
        frame.step = step
    return MISSING


@provides("peft.get_peft_model")
def _adapt(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    """It freezes the model. The linear layers stay trainable here, in place of the adapters beside them."""
    model = argument(args, kwargs, 0, "model")
    result = External("peft.get_peft_model").call(frame, args, kwargs)
    for _, layer in model.walk() if isinstance(model, Module) else ():
        for weight in tensors_in(layer.attributes, 1) if layer.cls.name != "Linear" else ():
            if weight.role is Role.PARAMETER:
                require_grad(frame, weight, False)
    return model if isinstance(model, Module) else result


def _launch(frame: Frame, owner: Opaque, args: Args, kwargs: Kwargs) -> Value:
    return protocol.call(frame, args[0], (owner, *args[1:]), kwargs) if args else None


opaque.METHODS.update(
    dict.fromkeys(("prepare", "setup", "setup_module", "setup_optimizers", "initialize", "unwrap_model"), _prepared),
    scale=_scaled, scale_loss=_scaled, step=_stepped, parameters=_unread_parameters, eval=_unread_module,
    train=_unread_module, requires_grad_=_unread_requires_grad, launch=_launch, fit=_fit,
    named_parameters=lambda frame, owner, args, kwargs: [(frame.state.unknown("name"), owner.parameter())],
)  # fmt: skip
module_method(LIGHTNING_MODULE, "manual_backward")(
    lambda frame, module, args, kwargs: accumulate(frame, args[:1], kwargs) if args else None
)
module_method(LIGHTNING_MODULE, "freeze")(
    lambda frame, module, args, kwargs: access.call_method(frame, module, "requires_grad_", False)
)
