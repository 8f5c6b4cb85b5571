"""Applies a torch operation as the table describes it. `special` holds those that the table cannot describe."""

from __future__ import annotations

from collections.abc import Sequence

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.access import NamedValues
from inplacefix.analysis.interpreter.constants import LIKELY, UNLIKELY
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Point, Value, key_of, known, name_of
from inplacefix.analysis.torch_model import dtypes, opaque, table, views, writes
from inplacefix.analysis.torch_model.formats import KEEP_STRIDES
from inplacefix.analysis.torch_model.observer import Result, Slots, observer_of
from inplacefix.analysis.torch_model.table import SPECIAL, SPECIAL_METHODS, Behaviour, Operation
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Grad, Node, Root, Storage, Tensor, node_at, tensors_in
from inplacefix.analysis.torch_model.writes import connect
from inplacefix.findings import Form

Operands = dict[int, Sequence[Tensor]]

_FIRST_NAMED_SLOT = 100
DROPOUTS = frozenset({"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"})
_READING_METHODS = frozenset({"item", "tolist", "equal", "allclose", "is_nonzero"})
_REDUCTIONS = frozenset({"mean", "sum", "nanmean", "nansum", "norm", "linalg.norm", "trace"})
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}  # torch takes these too
_LABEL_LOSSES = frozenset({"cross_entropy", "nll_loss"})


def call(frame: Frame, name: str, args: Args, kwargs: Kwargs, is_method: bool = False) -> Value:
    """Call a function of torch, or a method of the tensor in `args[0]`."""
    if "memory_format" in kwargs and not name_of(kwargs["memory_format"]).endswith("_format"):
        result = call(frame, name, args, {key: kwargs[key] for key in kwargs if key != "memory_format"}, is_method)
        result = args[0] if name == "to" and len(args) == len(kwargs) == 1 else result
        return views.in_channels_last(frame, result) if isinstance(result, Tensor) else result
    if "axis" in kwargs or "keepdims" in kwargs:
        kwargs = {_NUMPY_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    special = (is_method and SPECIAL_METHODS.get(name)) or SPECIAL.get(name)
    if special:
        return special(frame, args, kwargs)
    if name[-1] == "_" and name in table.names("writers"):
        return compute(frame, name[:-1], args, kwargs, Form.METHOD)
    if is_method and name not in table.names("methods"):
        frame.observer.used(name, args, kwargs)
        if name not in _READING_METHODS:
            frame.observer.called_unread(frame, (args, kwargs))
        return frame.state.unknown(key_of(args), name)
    return compute(frame, name, args, kwargs)


def compute(
    frame: Frame,
    name: str,
    args: Args,
    kwargs: Kwargs,
    form: Form | None = None,
    flag_place: Point | None = None,
    way: str = "",
) -> Value:
    """Run the operation with this out-of-place name; in place, if `form` says how that is spelt.

    `way` names one of the table's other forms of it.
    """
    op = table.operation(name)
    slots: Slots = dict(enumerate(args))
    out = None
    for keyword, value in kwargs.items():
        if keyword == "out":
            out = known(frame, value)
        else:
            slots[op.slots.get(keyword, _FIRST_NAMED_SLOT + hash(keyword) % 9973)] = value
    if op.flag_slot in slots and protocol.truth(frame, slots.pop(op.flag_slot), UNLIKELY):
        form = Form.FLAG
    if op.name in DROPOUTS and not _drops(frame, slots, form, flag_place):
        return slots.get(0)
    operands = _operands(slots, op)
    if form is not None and 0 not in operands:
        frame.observer.called_unread(frame, (name, args, kwargs))
        return slots.get(0)
    way = way or (_way_of(frame, op, slots, operands[0][0]) if 0 in operands else "")
    result = _apply(frame, op, slots, operands, form, flag_place, out, way)
    if way == "dropout" and isinstance(result, Tensor):  # CUDA's fused kernels take a dropout, and the CPU's does not
        for tensor in (*operands[0], *operands.get(1, ()), result):
            save_on_cuda(frame, result, tensor, op.name)
    return result


def save_on_cuda(frame: Frame, result: Tensor, tensor: Tensor, op: str, is_output: bool = False) -> None:
    """A save that only CUDA's kernel makes. It counts unless the program is seen to stay on the CPU."""
    tape, root = tape_of(frame), result.root
    if root.node and (tape.on_cuda or frame.state.is_invented):
        saved = tape.save(frame, root.node, tensor, op, root.grad, is_output or tensor is result)
        saved.condition = "it runs on CUDA"


def _way_of(frame: Frame, op: Operation, slots: Slots, first: Tensor) -> str:
    if op.name == "group_norm" and (first.is_scrambled or first.is_permuted):
        return "permuted"
    if op.name != "scaled_dot_product_attention":
        return ""
    if first.shape and len(first.shape) != 4:
        return "no heads"
    rate = known(frame, slots.get(op.slots["dropout_p"]))
    return "dropout" if type(rate) is float and rate else ""


def result_of(frame: Frame, op: str, inputs: Sequence[Tensor], saved: Sequence[Tensor] = (), *details: Value) -> Tensor:
    """A new tensor that depends on `inputs`, for operations written out by hand."""
    root = connect(frame, inputs)
    result = Tensor.make(hash((op, inputs[0].key if inputs else 0)), root, Storage())
    if inputs and inputs[-1].dtype not in (*dtypes.INTEGRAL, dtypes.NUMPY):  # weights come last
        result.dtype = inputs[-1].dtype
    if root.node:
        for tensor in saved:
            tape_of(frame).save(frame, root.node, tensor, op, root.grad)
    observer_of(frame).derived(frame, result, op, inputs, (saved, details))
    return result


def _drops(frame: Frame, slots: Slots, form: Form | None, flag_place: Point | None) -> bool:
    if not protocol.truth(frame, slots.get(2, True), LIKELY):
        return False
    decisions = frame.state.decisions
    decisions.latest = None
    drops = protocol.truth(frame, slots.get(1, True), LIKELY)
    if form is not None and frame.step:
        decisions.note_branch(
            (frame.step[0], node_at(flag_place)),
            (flag_place or (frame,))[0].receiver,
            drops,
        )
    return drops


def _operands(slots: Slots, op: Operation) -> Operands:
    operands: Operands = {}
    for slot, value in slots.items():
        if isinstance(value, Tensor):
            operands[slot] = (value,)
        elif type(value) is opaque.Opaque:
            if slot in op.tensor_slots or value.is_data:
                operands[slot] = (value.as_tensor(is_sure=slot in op.required_slots and not op.takes_list),)
        elif isinstance(value, (list, tuple)) and (slot in op.tensor_slots or not op.tensor_slots):
            found = [one for item in value if (one := opaque.tensor_of(item, is_sure=op.takes_list))]
            if found:
                operands[slot] = found
        elif op.takes_list and slot == 0 and isinstance(value, Object):
            operands[slot] = list(tensors_in(value))
    return {slot: found for slot, found in operands.items() if found} if op.takes_list else operands


def _apply(
    frame: Frame,
    op: Operation,
    slots: Slots,
    operands: Operands,
    form: Form | None,
    flag: Point | None,
    out: Value,
    way: str,
) -> Value:
    tape = tape_of(frame)
    if frame.step:
        tape.followed[frame.step[0]] = frame.namespace
    mode = table.mode_of(op.name, {s: known(frame, v) for s, v in slots.items()}, 1 in operands) if op.has_modes else ""
    behaviour = table.form(op.name, way) if way else op.behaviour(tuple(operands), mode, form is not None)
    first = next(iter(operands.values()))[0] if operands else None
    if op.gives_views and first and 0 in operands:
        return views.apply(frame, op, first, slots, form)

    flowing = [tensor for slot, found in operands.items() if slot not in behaviour.constants for tensor in found]
    if (
        first
        and first.dtype in (None, dtypes.NUMPY)
        and op.name in dtypes.LOW_PRECISION
        and len(flowing) > 1
        and not tape.autocast
    ):
        first.dtype = flowing[1].dtype  # these refuse to mix types
    dtype = _result_dtype(op, behaviour, slots, flowing or [first] if first else [], tape.autocast)
    root = connect(frame, flowing) if dtype not in dtypes.INTEGRAL or len(behaviour.outputs) > 1 else Root()
    if root.node:
        _save_inputs(frame, op, behaviour, operands, root.node)
        root.node.is_reduction = op.is_loss or (op.name in _REDUCTIONS and len(slots) == 1)
    result = _new(op, operands, first, root, dtype, slots)
    observer_of(frame).computed(frame, result, op, slots, flowing or [first] if first else [])
    if form is not None and first:
        result = writes.write(frame, first, form, f"{op.name}_", root, Result(result, op.name), flag)
    elif len(behaviour.outputs) > 1:
        return _several(frame, op, behaviour, operands, result, out)
    elif target := opaque.tensor_of(out, is_sure=True):
        result = writes.write(frame, target, Form.OUT, op.name, root, Result(result))
    if behaviour.saves_outputs and result.root.node and root.node:
        _save_outputs(frame, op, behaviour, operands, [result], root.node)
    return slots[0] if form is not None and result is first else result


def _result_dtype(
    op: Operation, behaviour: Behaviour, slots: Slots, inputs: Sequence[Tensor], autocast: bool
) -> str | None:
    if behaviour.outputs[0] != "same":
        return behaviour.outputs[0]
    if autocast and (op.name in dtypes.LOW_PRECISION or op.name in dtypes.FULL_PRECISION):
        return dtypes.AUTOCAST if op.name in dtypes.LOW_PRECISION else "float32"
    dtype = inputs[0].dtype if inputs else None
    for tensor in inputs:
        if tensor.dtype != dtype:
            dtype = dtypes.promoted([tensor.dtype for tensor in inputs])
            break
    if dtype in dtypes.INTEGRAL:
        is_closed = op.name in table.CLOSED_ON_INTEGERS and not any(type(value) is float for value in slots.values())
        return dtype if is_closed else None
    return dtype


def _new(
    op: Operation, operands: Operands, first: Tensor | None, root: Root, dtype: str | None, slots: Slots
) -> Tensor:
    if first is None:
        return Tensor.make(hash((op.name, key_of(tuple(slots.values())))), root, Storage(), dtype)
    key = first.key if op.keeps_shape else hash((op.name, first.key, key_of(slots.get(1))))
    is_sure = (
        first.storage.is_sure or any(found[0].storage.is_sure for found in operands.values()) or not op.is_operator
    )
    result = Tensor.make(key, root, Storage(is_sure), dtype)
    result.is_permuted = first.is_permuted and op.name in KEEP_STRIDES
    if op.keeps_shape or op.keeps_width:
        result.sizes = first.sizes
        result.shape = first.shape if op.keeps_shape and len(operands) == 1 else None
    return result


def _trigger(operands: Operands, slots: tuple[int, ...]) -> Grad:
    grad = Grad.NONE
    for slot in slots:
        for tensor in operands.get(slot, ()):
            if tensor.root.grad > grad:
                grad = tensor.root.grad
    return grad


def _save_inputs(frame: Frame, op: Operation, behaviour: Behaviour, operands: Operands, node: Node) -> None:
    tape = tape_of(frame)
    casts = tape.autocast and op.name in dtypes.LOW_PRECISION
    for slot, needs in behaviour.saves:
        if slot in operands and (grad := _trigger(operands, needs)):
            for tensor in operands[slot]:
                # These save a converted or contiguous copy, which no write can reach.
                if (casts and tensor.dtype != dtypes.AUTOCAST) or (tensor.is_scrambled and op.name == "linear"):
                    continue
                saved = tape.save(frame, node, tensor, op.name, grad)
                if slot == 1 and op.name in _LABEL_LOSSES:
                    tape.label_saves.append(saved)


def _save_outputs(
    frame: Frame,
    op: Operation,
    behaviour: Behaviour,
    operands: Operands,
    results: Sequence[Tensor],
    node: Node,
) -> None:
    for position, needs in behaviour.saves_outputs:
        if position < len(results) and (grad := _trigger(operands, needs)):
            tape_of(frame).save(frame, node, results[position], op.name, grad, is_output=True)


def _several(frame: Frame, op: Operation, behaviour: Behaviour, operands: Operands, first: Tensor, out: Value) -> Value:
    results = [first]
    for position, kind in enumerate(behaviour.outputs[1:], 1):
        root = Root(first.root.grad, first.root.node) if kind == "same" else Root()
        results.append(Tensor.make(first.key, root, Storage(), first.dtype if kind == "same" else kind))
        observer_of(frame).also_computed(results[-1], first, position, has_same_dtype=kind == "same")
    for result, target in zip(results, out if isinstance(out, (tuple, list)) else (), strict=False):
        if isinstance(target, Tensor):
            writes.write(frame, target, Form.OUT, op.name, result.root, Result(result))
    if first.root.node:
        _save_outputs(frame, op, behaviour, operands, results, first.root.node)
    return NamedValues.of(("values", "indices"), results)
