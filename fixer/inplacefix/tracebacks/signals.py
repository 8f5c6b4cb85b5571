"""Holds the error's sentence against one save and its write: node, dtype, shape and versions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inplacefix.findings import Form, Role, Save, TensorFacts, Write
from inplacefix.tracebacks import nodes
from inplacefix.tracebacks.clues import Sentence

RULES_OUT = -math.inf

_WEIGHT_RANKS = {"conv1d": 3, "conv2d": 4, "conv3d": 5, "conv_transpose1d": 3, "conv_transpose2d": 4}
_WEIGHT_RANKS |= {"conv_transpose3d": 5, "batch_norm": 1, "layer_norm": 1, "group_norm": 1, "instance_norm": 1}
_WEIGHT_RANKS |= dict.fromkeys(("lstm", "gru", "rnn", "embedding"), 2)
_SETTER_FORMS = (Form.STEP, Form.BROADCAST)


@dataclass(frozen=True)
class Signal:
    """One clue's vote for or against a conflict."""

    weight: float
    text: str


def sentence_signals(
    sentence: Sentence, tensor: TensorFacts, save: Save, write: Write, all_writes: Sequence[Write]
) -> Iterator[Signal]:
    """`all_writes` are those that spoil the same save: the error shows their sum, and the node of the last."""
    if sentence.node:
        yield node_signal(sentence.node, tensor, save, write, all_writes)
    elif sentence.has_node is False:
        yield _no_node_signal(sentence, tensor, save)
    if sentence.dtype and tensor.dtype:
        yield from _dtype_signals(sentence.dtype, tensor.dtype)
    elif sentence.dtype and not _is_floating(sentence.dtype) and tensor.role is Role.PARAMETER:
        yield Signal(RULES_OUT, f"a parameter is not {sentence.dtype}")
    if sentence.shape is not None:
        yield from _shape_signals(sentence, sentence.shape, tensor, write)
    yield from _version_signals(sentence, tensor, write, len(all_writes))


def shape_text(shape: Sequence[int | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def node_signal(node: str, tensor: TensorFacts, save: Save, write: Write, all_writes: Sequence[Write]) -> Signal:
    if save.is_output and nodes.comes_from(node, save.op):
        return Signal(4, f"the error names {node}, and {save.op} saves its own result")
    if tensor.role is Role.PARAMETER:
        if node in nodes.VIEWS and nodes.comes_from("Addmm", save.op):
            return Signal(3, f"{node} is how a transposed Linear weight appears")
        return Signal(0 if node in nodes.VIEWS else -3, f"a parameter would not be the output of {node}")
    # The node of a saved result never changes, unless the result is itself a view.
    scale = 0.25 if save.is_output else 1
    if any(nodes.comes_from(node, other.op) for other in all_writes if other.grad_enabled):
        return Signal(3 * scale, f"the error names {node}, the last write to the tensor")
    if node == nodes.COPY_SLICES:
        is_slice = any(other.form is Form.ITEM for other in all_writes)
        return Signal((3 if is_slice else 1) * scale, f"{node} is left by a write to a part of the tensor")
    if node in nodes.VIEWS:
        return Signal(1.5 * scale, f"{node} means that a view was saved and its storage written")
    if not save.is_output and (not write.grad_enabled or write.form is Form.CALL):
        return Signal(0, f"the write may leave {node} as it was")
    return Signal(-3, f"the error names {node}, which neither {save.op} nor this write leaves")


def _no_node_signal(sentence: Sentence, tensor: TensorFacts, save: Save) -> Signal:
    if tensor.role is Role.ACTIVATION:
        return Signal(-3 if save.is_output else -2, "the error's tensor has no grad_fn, unlike an activation")
    if tensor.role is not Role.PARAMETER:
        what = "a buffer" if tensor.role is Role.BUFFER else "data"
        return Signal(2, f"the error's tensor has no grad_fn, like {what}")
    if save.op == "linear":
        return Signal(-1, "a Linear weight would appear transposed, with a grad_fn")
    rank = _WEIGHT_RANKS.get(save.op)
    if rank is None or sentence.shape is None:
        return Signal(1.5, "the error's tensor has no grad_fn, like a parameter")
    if rank == len(sentence.shape):
        return Signal(3, f"a {rank}-D tensor with no grad_fn is what {save.op} has for a weight")
    return Signal(-1, f"the weight of {save.op} has {rank} dimensions")


def _dtype_signals(found: str, known: str) -> Iterator[Signal]:
    # Autocast and `.half()` change the width of a float, but never make it an integer or a mask.
    if _is_floating(found) != _is_floating(known) or {found, known} == {"bool", "int64"}:
        yield Signal(RULES_OUT, f"the tensor is {known}, not {found}")
    elif found == known != "float32":
        yield Signal(2, f"the tensor is {found}, as in the error")


def _is_floating(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def _shape_signals(
    sentence: Sentence, shape: Sequence[int | None], tensor: TensorFacts, write: Write
) -> Iterator[Signal]:
    # A step writes many tensors, and a view has a shape of its own, so there a difference proves nothing.
    strict = write.form not in _SETTER_FORMS and sentence.node not in nodes.VIEWS
    known = tensor.shape
    if known is not None and _same_sizes(shape, known):
        yield Signal(3, f"the shape is {shape_text(known)}, as in the error")
    elif known is not None and len(known) == 2 and _same_sizes(shape, known[::-1]):
        yield Signal(2.5, f"{shape_text(shape)} is its shape, transposed")
    elif shared := [size for size in (*tensor.sizes, *(known or ())[1:]) if size > 1 and size in shape]:
        yield Signal(1.5, f"its size {shared[0]} is in the error's shape {shape_text(shape)}")
    elif strict and known is not None and len(known) != len(shape):
        yield Signal(-2, f"the tensor has {len(known)} dimensions, and the error's has {len(shape)}")
    elif strict and (known or tensor.sizes):
        sizes = shape_text(known or tensor.sizes)
        yield Signal(-0.5, f"its sizes here, {sizes}, are not in the error's shape {shape_text(shape)}")


def _same_sizes(found: Sequence[int | None], known: Sequence[int]) -> bool:
    return len(found) == len(known) and all(size in (None, other) for size, other in zip(found, known, strict=True))


def _version_signals(sentence: Sentence, tensor: TensorFacts, write: Write, writes: int) -> Iterator[Signal]:
    if sentence.writes is None:
        return
    if write.form is Form.STEP and sentence.writes <= 2:
        yield Signal(0.5, f"the version rose by {sentence.writes}, as in one optimizer step")
    elif sentence.writes == writes > 1:
        yield Signal(1.5, f"the version rose by {writes}, and {writes} lines write this tensor")
    elif sentence.writes == writes:
        yield Signal(0.5, "the version rose by 1: a single write")
    if sentence.expected_version == 0 and tensor.role is Role.PARAMETER:
        yield Signal(-0.5, "a layer's parameter is seldom at version 0")
