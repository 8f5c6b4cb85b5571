"""The causes that are known to give each signature, for errors that lead to no line."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum

from inplacefix.findings import Harm
from inplacefix.tracebacks import nodes
from inplacefix.tracebacks.clues import Clues, ErrorKind, Sentence

_WRITES = {
    "Add": "`+=` or `add_`",
    "Sub": "`-=` or `sub_`",
    "Mul": "`*=`, `mul_` or an in-place dropout",
    "Div": "`/=` or `div_`",
    "Clamp": "`clamp_`",
    "IndexPut": "`x[index] = value`",
    "MaskedFill": "`masked_fill_` or `x[mask] = value`",
}
_IN_PLACE_LAYERS = ("Relu", "LeakyRelu", "Threshold", "Hardtanh", "Elu", "Silu", "Hardswish", "Mish")


class Cause(StrEnum):
    BROADCAST = (
        "DistributedDataParallel re-broadcasts its buffers (BatchNorm statistics, position ids) at a second forward "
        "before the first one's backward. Older torch raises for this, and 2.13 does not."
    )
    STEP = (
        "An optimizer step, or another update of the weights, comes between a forward and a later backward through it: "
        "two losses with a step after each, a GAN or an actor-critic, or a state carried into the next batch."
    )
    LABELS = "Labels or indices are overwritten after a loss saved them: by another loss, a metric, or a refill."
    MASK = "A mask is updated after `masked_fill`, `where` or indexing used it."
    BATCH = "The input batch, or a noise tensor, is changed after the forward: by a preview helper, or a refill."
    BANK = "A queue, memory bank, codebook or moving-average teacher is updated between its use and the backward."
    MAX_NORM = "An `Embedding(max_norm=...)` renormalises its table at a lookup, after the table was used elsewhere."
    OUTPUT = (
        "An operation that saves its own result has that result changed: by `+=`, `x[i] = ` or an in-place dropout."
    )
    FLAG = "A layer with `inplace=True` overwrites a tensor that another branch has already used."
    INPUT = "A tensor is changed in place after an operation took it as an input: `x += f(x)`, `x /= x.norm()`."
    VIEW = "A slice or reshape was used, and then its base was written: a cache, or a buffer filled row by row."
    SLICE = "A slice of a tensor that was already used is assigned to, or written through a view."
    CACHE = "`copy_` puts a new state into a cache that was read earlier in the same forward."
    LEAF = "A parameter, or an input with `requires_grad`, is updated outside `torch.no_grad()` or without a copy."
    SPLIT = "A piece from `chunk`, `split`, `unbind` or a loop over a tensor is changed in place."
    FUNCTION = "The result of a custom Function, or of a module with a backward hook, goes into an in-place layer."
    NO_GRAD = "A slice taken under `no_grad`, or a tensor made in inference mode, is written outside that block."


def causes_of(clues: Clues) -> tuple[str, ...]:
    """The likeliest first."""
    sentence = clues.sentence
    causes = list(_of_saved(sentence) if sentence.kind is ErrorKind.SAVED else _of_sister(sentence))
    if clues.recent_torch and Cause.BROADCAST in causes:
        causes.remove(Cause.BROADCAST)
    spelling = _WRITES.get(sentence.node or "")
    suffix = f" {sentence.node} suggests that the write is {spelling}." if spelling else ""
    return tuple(cause.value + (suffix if cause is Cause.INPUT else "") for cause in causes)


def may_be_weight(sentence: Sentence) -> bool:
    """Whether the tensor looks like a parameter that was updated."""
    is_told = sentence.has_node is not None and sentence.expected_version != 0
    return sentence.kind is ErrorKind.SAVED and is_told and Cause.STEP in _of_saved(sentence)


def _of_sister(sentence: Sentence) -> Iterator[Cause]:
    if sentence.kind in (ErrorKind.LEAF, ErrorKind.MOVED_LEAF):
        yield Cause.LEAF
    elif sentence.kind is ErrorKind.NO_GRAD_VIEW:
        yield Cause.NO_GRAD
    else:
        if sentence.view_harm is not Harm.FUNCTION_VIEW:
            yield Cause.SPLIT
        if sentence.view_harm is not Harm.SPLIT_VIEW:
            yield Cause.FUNCTION


def _of_saved(sentence: Sentence) -> tuple[Cause, ...]:
    if sentence.dtype == "bool":
        return (Cause.MASK,)
    if sentence.dtype and "int" in sentence.dtype:
        is_row = sentence.shape is not None and len(sentence.shape) == 2 and sentence.shape[0] == 1
        return (Cause.BROADCAST, Cause.LABELS) if is_row else (Cause.LABELS,)
    if sentence.node:
        return _of_node(sentence.node, sentence)
    if sentence.has_node is False:
        return _of_plain_tensor(sentence)
    return Cause.OUTPUT, Cause.FLAG, Cause.INPUT, Cause.SLICE, Cause.STEP


def _of_node(node: str, sentence: Sentence) -> tuple[Cause, ...]:
    if node in nodes.VIEWS:
        is_matrix = (sentence.shape is None or len(sentence.shape) == 2) and sentence.expected_version != 0
        return (Cause.STEP, Cause.VIEW) if is_matrix else (Cause.VIEW, Cause.INPUT, Cause.FLAG)
    if node in _WRITES:
        return (Cause.INPUT,)
    if node in _IN_PLACE_LAYERS:
        return Cause.OUTPUT, Cause.FLAG
    return {nodes.COPY_SLICES: (Cause.SLICE,), nodes.COPY: (Cause.CACHE,)}.get(node, (Cause.OUTPUT, Cause.INPUT))


def _of_plain_tensor(sentence: Sentence) -> tuple[Cause, ...]:
    """A float tensor with no grad_fn: a parameter, a buffer or data. Parameters start at version 1."""
    rank = len(sentence.shape) if sentence.shape is not None else None
    fresh = sentence.expected_version == 0
    if rank in (None, 0, 1):
        return (Cause.LABELS, Cause.BANK, Cause.STEP) if fresh else (Cause.BROADCAST, Cause.STEP, Cause.LABELS)
    if rank == 2:
        return (Cause.BANK, Cause.BATCH, Cause.STEP) if fresh else (Cause.STEP, Cause.BANK, Cause.MAX_NORM)
    if rank == 3:
        return (Cause.BATCH, Cause.BANK) if fresh else (Cause.STEP, Cause.BANK)
    return (Cause.BATCH, Cause.STEP) if fresh else (Cause.STEP, Cause.BATCH)
