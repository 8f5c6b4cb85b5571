"""The layers of `torch.nn`. Most are built from the table; recurrent and attention layers are written out."""

from __future__ import annotations

from functools import cache
from typing import Any

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value, argument, known
from inplacefix.analysis.interpreter.library import first_argument
from inplacefix.analysis.torch_model import ops, table
from inplacefix.analysis.torch_model.module_containers import CONTAINERS
from inplacefix.analysis.torch_model.modules import MODULE, Module, module_method
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Tensor, fresh, tensors_in
from inplacefix.findings import Role

_WIDTHS = ("out_channels", "out_features", "embedding_dim", "num_features", "hidden_size", "embed_dim", "d_model")
_RECURRENT = {
    "parameters": ["input_size", "hidden_size", "num_layers", "bias", "batch_first"],
    "defaults": {"batch_first": False},
}
_ATTENDING = ("MultiheadAttention", "Transformer", "TransformerEncoderLayer", "TransformerDecoderLayer",
              "TransformerEncoder", "TransformerDecoder")  # fmt: skip


@cache
def layer_class(name: str) -> Class | None:
    if name == "Module" or name in CONTAINERS:
        return CONTAINERS.get(name, MODULE)
    row = table.layer_row(name)
    if row is None:
        return None
    cls = Class(name, [base for one in row["bases"] if (base := layer_class(one))])
    _Layer(cls, row | _RECURRENT if name in ("RNN", "GRU", "LSTM") else row)
    if name in ("RNN", "GRU", "LSTM"):
        module_method(cls, "forward")(_recurrent)
    elif name in ("RNNCell", "GRUCell", "LSTMCell"):
        module_method(cls, "forward")(_cell)
    elif name in _ATTENDING:
        module_method(cls, "forward")(_attention)
    elif name == "Identity":
        module_method(cls, "forward")(lambda frame, module, args, kwargs: first_argument(frame, args, kwargs))
    return cls


class _Layer:
    """A class's constructor, which keeps its arguments as attributes, and its forward, which passes them on."""

    def __init__(self, cls: Class, row: dict[str, Any]) -> None:
        self._parameters: list[str] = row["parameters"]
        self._defaults: dict[str, Value] = row["defaults"]
        self._operation: str | None = row["operation"]
        self._slots = table.operation(self._operation).slots if self._operation else {}
        self._width = next((name for name in _WIDTHS if name in self._parameters), None)
        ancestry = " ".join(base.name for base in cls.mro)
        is_composite = self._operation is None and (self._width or cls.name in _ATTENDING)
        self._has_weights = ("weight" in self._slots or is_composite) and "_Loss" not in ancestry
        self._has_statistics = "track_running_stats" in self._parameters
        module_method(cls, "__init__")(self.build)
        if self._operation:
            module_method(cls, "forward")(self.forward)

    def build(self, frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> None:
        attributes = module.attributes
        attributes.update(self._defaults)
        attributes.update(zip(self._parameters, args))  # noqa: B905 (the keyword makes every call slower)
        attributes.update(kwargs)
        if "inplace" in attributes:
            module.flag_site = (frame, frame.step)
        if self._has_weights:
            switch = attributes.get("affine", attributes.get("elementwise_affine", True))
            is_affine = switch is True or protocol.truth(frame, known(frame, switch))
            has_bias = is_affine and known(frame, attributes.get("bias", "bias" in self._slots)) not in (False, None)
            attributes["weight"] = self._tensor(frame, module, "weight", Role.PARAMETER) if is_affine else None
            attributes["bias"] = self._tensor(frame, module, "bias", Role.PARAMETER) if has_bias else None
        if self._has_statistics:
            module.buffer_names += ("running_mean", "running_var")
            tracks = known(frame, attributes["track_running_stats"]) is not False
            for name in ("running_mean", "running_var"):
                attributes[name] = self._tensor(frame, module, name, Role.BUFFER) if tracks else None

    def _tensor(self, frame: Frame, module: Module, name: str, role: Role) -> Tensor:
        tensor = fresh(hash((module.key, name)), role=role)
        width = module.attributes.get(self._width or "")
        if type(width) is int:
            tensor.sizes = (width,)
            tensor.shape = (width,) if self._has_statistics or name == "bias" else None
        return tensor

    def forward(self, frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
        assert self._operation
        attributes = module.attributes
        given = {
            name: attributes[name] for name, slot in self._slots.items() if slot >= len(args) and name in attributes
        }
        if "SyncBatchNorm" in (module.cls.name, attributes.get("converted_to")):  # its kernels keep no statistics
            given.update(running_mean=None, running_var=None)
        if self._operation in table.SPECIAL:
            result = ops.call(frame, self._operation, args, given | kwargs)
        else:
            is_plain_conv = self._operation in ("conv1d", "conv2d", "conv3d")
            way = "circular" if is_plain_conv and known(frame, attributes.get("padding_mode")) == "circular" else ""
            named = given | kwargs if kwargs else given
            result = ops.compute(frame, self._operation, args, named, None, module.flag_site, way)
        if self._width and isinstance(result, Tensor) and type(width := attributes.get(self._width)) is int:
            result.sizes = (width,)
        if attributes.get("return_indices") is True and isinstance(result, Tensor):
            return result, fresh(hash((result.key, "indices")), "int64")
        return result


def _composite(
    frame: Frame, module: Module, op: str, inputs: list[Tensor], saved: list[Tensor], part: int = 0
) -> Tensor:
    weights = [tensor for _, tensor in module.tensors(Role.PARAMETER)][:1]
    result = ops.result_of(frame, op, [*inputs, *weights], [*saved, *weights], part)
    width = next((module.attributes[name] for name in _WIDTHS if name in module.attributes), None)
    result.sizes = (width,) if type(width) is int else ()
    return result


def _states(frame: Frame, args: Args, kwargs: Kwargs, is_pair: bool) -> list[Tensor]:
    state = known(frame, argument(args, kwargs, 1, "hx"))
    parts = protocol.listed(frame, state, 2) if is_pair else [state]
    return [tensor for part in parts if (tensor := tensor_of(part, is_sure=False))]


def _recurrent(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    given = argument(args, kwargs, 0, "input")
    sequence = given.as_tensor(is_sure=False) if type(given) is Opaque else tensor_of(given, is_sure=False)
    if sequence is None:
        return Opaque(module.key).pass_through(frame, args, kwargs)
    op = next(cls.name for cls in module.cls.mro if cls.name in ("RNN", "GRU", "LSTM")).lower()
    states = _states(frame, args, kwargs, op == "lstm")
    is_copied = known(frame, module.attributes.get("batch_first")) is not False
    output = _composite(frame, module, op, [sequence, *states], states if is_copied else [sequence, *states])
    # cuDNN keeps the input and output of every kind; on the CPU only the LSTM kernel keeps the output.
    if is_copied:
        ops.save_on_cuda(frame, output, sequence, op)
    if op != "lstm":
        ops.save_on_cuda(frame, output, output, op)
    elif output.root.node:
        tape_of(frame).save(frame, output.root.node, output, op, output.root.grad, is_output=True)
    finals = [ops.result_of(frame, op, [output], (), part) for part in range(2)]
    return output, tuple(finals) if op == "lstm" else finals[0]


def _cell(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    op = next(cls.name for cls in module.cls.mro if cls.name.endswith("Cell") and cls.node is None)
    step = tensor_of(argument(args, kwargs, 0, "input"), is_sure=True)
    inputs = [*([step] if step else []), *_states(frame, args, kwargs, op == "LSTMCell")]
    hidden = _composite(frame, module, op.lower().replace("cell", "_cell"), inputs, inputs)
    if op == "RNNCell" and hidden.root.node:
        tape_of(frame).save(frame, hidden.root.node, hidden, "tanh", hidden.root.grad, is_output=True)
    if op != "LSTMCell":
        return hidden
    cell = ops.result_of(frame, "lstm_cell", [hidden])
    ops.save_on_cuda(frame, hidden, cell, "lstm_cell", is_output=True)
    return hidden, cell


def _attention(frame: Frame, module: Module, args: Args, kwargs: Kwargs) -> Value:
    is_attention = any(cls.name == "MultiheadAttention" for cls in module.cls.mro)
    named = [value for name, value in kwargs.items() if name in ("query", "key", "value", "src", "tgt", "memory")]
    count = 3 if is_attention else 1 if "Encoder" in module.cls.name else 2
    inputs = [tensor for value in (*args[:count], *named) if (tensor := tensor_of(value, is_sure=True))]
    layer = module.attributes.get("encoder_layer") or module.attributes.get("decoder_layer")
    settings = getattr(layer, "attributes", None) or module.attributes
    # With the batch first, the projections see a transposed input, and save a copy of it.
    is_copied = known(frame, settings.get("batch_first")) is not False and settings.get("norm_first") is not True
    output = _composite(frame, module, "linear", inputs, [] if is_copied else inputs)
    frame.observer.used(list(tensors_in((args[count:], kwargs))))
    return (output, _attention_map(frame, output, args, kwargs)) if is_attention else output


def _attention_map(frame: Frame, output: Tensor, args: Args, kwargs: Kwargs) -> Tensor:
    """The average over the heads is a new tensor. The map of each head is the very one that weighs the values."""
    is_averaged = known(frame, argument(args, kwargs, 6, "average_attn_weights")) is not False
    if is_averaged:
        return ops.result_of(frame, "mean", [output])
    weights = ops.result_of(frame, "softmax", [output])
    if output.root.node:
        tape_of(frame).save(frame, output.root.node, weights, "multi_head_attention", output.root.grad, is_output=True)
    return weights
