"""`x[index]`: a view for numbers and slices, a copy that saves the index for masks and index tensors."""

from __future__ import annotations

import ast
from enum import IntEnum

from inplacefix.analysis.interpreter.core import Frame, Value, key_of, known
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.analysis.torch_model import opaque, ops, table, views, writes
from inplacefix.analysis.torch_model.observer import Assignment
from inplacefix.analysis.torch_model.tape import tape_of
from inplacefix.analysis.torch_model.tensor import Tensor
from inplacefix.analysis.torch_model.writes import connect
from inplacefix.findings import Form


class _Index(IntEnum):
    BASIC = 0
    UNSURE = 1
    ADVANCED = 2


def get_item(frame: Frame, base: Tensor, index: Value) -> Tensor:
    parts, kind, index_tensors = _read(frame, index)
    if kind == _Index.ADVANCED:
        result = ops.result_of(frame, "index", (base,), index_tensors, parts)
        result.dtype, result.storage.is_sure = base.dtype, base.storage.is_sure
        result.key = hash((base.key, key_of(parts)))
        return result
    if kind == _Index.UNSURE:
        return views.maybe_copy(frame, base, "index", parts)
    result = views.view(frame, base, "index", parts)
    if base.shape and len(parts) == 1 and type(parts[0]) is int:
        result.shape = base.shape[1:] or None
    result.is_strided |= any(part is not None and part is not ... and part != slice(None) for part in parts[1:])
    # A range cut from a middle dimension cannot be folded into a matrix without a copy.
    result.is_scrambled |= (
        len(parts) > 1 and parts[0] is not ... and isinstance(parts[1], slice) and parts[1] != slice(None)
    )
    return result


def set_item(frame: Frame, base: Tensor, index: Value, value: Value) -> None:
    parts, kind, index_tensors = _read(frame, index)
    source = opaque.tensor_of(value, is_sure=False)
    is_augmented = isinstance(frame.statement, ast.AugAssign)
    if is_augmented and kind == _Index.BASIC and base.root.is_leaf and tape_of(frame).grad_enabled:
        return  # the write to the view has been refused already
    root = connect(frame, (base, source) if source else (base,))
    if root.node:
        for tensor in index_tensors:
            tape_of(frame).save(frame, root.node, tensor, "index_put", root.grad)
    form = Form.AUGMENTED if is_augmented else Form.ITEM
    writes.write(frame, base, form, "setitem", root, Assignment(parts, value, kind is _Index.BASIC))


def _scalars_give_views() -> bool:
    return table.form("index", "scalar").returns is table.Returns.VIEW


def _read(frame: Frame, index: Value) -> tuple[tuple[Value, ...], _Index, list[Tensor]]:
    parts = tuple([known(frame, part) for part in (index if isinstance(index, tuple) else (index,))])
    if isinstance(index, list) and any(isinstance(part, slice) for part in index):
        parts = tuple(index)
    kind, found = _Index.BASIC, []
    for part in parts:
        if type(part) is opaque.Opaque and not part.is_sure:
            kind = max(kind, _Index.UNSURE)
        elif isinstance(part, Tensor) and part.shape == () and part.dtype == "int64" and _scalars_give_views():
            continue
        elif tensor := opaque.tensor_of(part, is_sure=False):
            kind = _Index.ADVANCED
            found.append(tensor)
        elif isinstance(part, (list, tuple, range)) or part is True:
            kind = _Index.ADVANCED
        elif isinstance(part, Unknown) and part.origin.startswith("numpy"):
            kind = max(kind, _Index.UNSURE)
    return parts, kind, found
