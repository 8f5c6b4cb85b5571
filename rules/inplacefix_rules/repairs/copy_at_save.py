"""Gives the saving operation a tensor of its own. The write stays as it is, so every holder still sees it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from inplacefix_rules.repairs import targets
from inplacefix_rules.site import Candidate, Fault, Holder, Kind, SaveSite, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.edits import Edits
from inplacefix_rules.syntax.place import Place, quoted

_MOST_PER_SAVE = 8
_RESULT_FIELDS = frozenset({"values", "indices"})
_SIZES = frozenset({"size", "dim", "len", "item", "numel", "shape", "dtype", "device", "training"})


def copy_at_saves(site: WriteSite) -> Iterator[Candidate]:
    if site.fault not in (Fault.SAVED, Fault.VIEW):
        return
    for index, save in enumerate(site.saves):
        is_output = save.is_output or site.fault is Fault.VIEW
        copies = _of_result(site, save) if is_output else _of_input(site, save)
        distinct: dict[Edits, Candidate] = {}
        for copy in islice(copies, 2 * _MOST_PER_SAVE):
            distinct.setdefault(copy.edits, replace(copy, save=index))
        yield from islice(distinct.values(), _MOST_PER_SAVE)


def _own_frames(site: WriteSite, save: SaveSite) -> Sequence[Place]:
    """The save's frames, from the function where it parts from the write inwards."""
    pairs = enumerate(zip(save.frames[:-1], site.frames, strict=False))
    fork = next((index for index, (a, b) in pairs if a != b), min(len(save.frames), len(site.frames)) - 1)
    same_scope = [index for index, frame in enumerate(save.frames) if frame.scope == site.frames[fork].scope]
    return save.frames[same_scope[-1] if same_scope else fork :]


def _of_result(site: WriteSite, save: SaveSite) -> Iterator[Candidate]:
    """The outermost frame goes first: a copy inside a shared layer would cost memory at every use of it."""
    *outer, innermost = _own_frames(site, save)
    for frame in (*outer[:1], innermost, *save.lookalikes, *reversed(outer[1:])):
        yield from _result_copies(frame, is_guess=frame != innermost)


def _result_copies(result: Place, is_guess: bool) -> Iterator[Candidate]:
    match result.parent.node:
        case ast.Subscript(value=result.node, slice=ast.Constant(value=int())) if isinstance(result.node, ast.Call):
            result = result.parent
        case ast.Attribute(attr=field) if field in _RESULT_FIELDS:
            result = result.parent
    statement = result.statement
    match statement.node:
        case ast.Assign(targets=[ast.Tuple() | ast.List() as unpacked], value=result.node):
            variables = [node for node in ast.walk(unpacked) if isinstance(node, ast.Name) and node.id != "_"]
            bound = (node.id for node in variables if isinstance(node.ctx, ast.Store))
            yield from (_copy_after(statement, name, is_guess or len(variables) > 1) for name in bound)
        case ast.AugAssign(target=ast.Name(id=name)) if statement == result:
            yield _copy_after(statement, name, is_guess)
        case ast.Expr(value=result.node):
            owner = names.receiver(result) if targets.is_inplace_call(result.node) else None
            if owner and isinstance(owner.node, ast.Name) and names.can_rebind(owner, owner.node.id):
                yield _copy_after(statement, owner.node.id, is_guess)
        case _ if isinstance(result.node, ast.expr):
            title = f"Pass on a copy of the saved result: {quoted(edits.with_call(result, 'clone()'))}"
            yield Candidate(Kind.COPY_AT_SAVE, title, edits.call_on(result, "clone()"), is_guess=is_guess)


def _copy_after(statement: Place, name: str, is_guess: bool) -> Candidate:
    code = f"{name} = {name}.clone()"
    change = (edits.insert_after(statement, code),)
    return Candidate(Kind.COPY_AT_SAVE, f"Add {quoted(code)} after the save", change, is_guess=is_guess)


def _of_input(site: WriteSite, save: SaveSite) -> Iterator[Candidate]:
    *outer, innermost = _own_frames(site, save)
    known = _tensors_in(save.operand) if save.operand else []
    if len(known) == 1 and not _is_written_by(innermost, known[0]):
        handed: Place | None = known[0]
        for call in reversed(outer):
            handed = handed and names.argument_for(targets.base(handed), call)
        if handed and outer:
            yield _copy_of([handed], is_guess=True)
        yield _copy_of(known, is_guess=False)
    for frame in (innermost, *save.lookalikes, *reversed(outer)):
        found = [operand for operand in _operands(frame) if _could_be_it(operand, frame, site)]
        found.sort(key=lambda operand: (operand not in known, not _resembles_target(operand, site)))
        alike = [operand for operand in found if _resembles_target(operand, site)]
        if len(alike) > 1:
            yield _copy_of(alike, is_guess=True)
        yield from (_copy_of([operand], is_guess=len(found) > 1 or frame != innermost) for operand in found)
        if len(found) > 1:
            yield _copy_of(found, is_guess=True)


def _copy_of(operands: Sequence[Place], is_guess: bool) -> Candidate:
    shown = " and ".join(quoted(edits.with_call(operand, "clone()")) for operand in operands)
    change = tuple(edit for operand in operands for edit in edits.call_on(operand, "clone()"))
    return Candidate(Kind.COPY_AT_SAVE, f"Let backward keep a copy: {shown}", change, is_guess=is_guess)


def _operands(operation: Place) -> list[Place]:
    parts: list[ast.expr]
    match operation.node:
        case ast.Call(args=arguments, keywords=keywords):
            owner = names.receiver(operation)
            is_layer = owner is None or names.dotted(owner.node) == "self"
            parts = [] if is_layer else [operation.node.func.value]  # type: ignore[attr-defined]
            parts += [*arguments, *(keyword.value for keyword in keywords if keyword.arg not in (None, "out"))]
        case ast.BinOp(left=left, right=right):
            parts = [left, right]
        case ast.Subscript(slice=index):
            parts = [index]
        case ast.AugAssign(target=target, value=value):
            parts = [value, *([target.slice] if isinstance(target, ast.Subscript) else [])]
        case ast.Assign(targets=assigned):
            parts = [target.slice for target in assigned if isinstance(target, ast.Subscript)]
        case _:
            parts = []
    return [tensor for part in parts for tensor in _tensors_in(operation.at(part))]


def _tensors_in(operand: Place) -> list[Place]:
    """`(h, c)` carries two."""
    if isinstance(operand.node, (ast.Tuple, ast.List)):
        return [tensor for element in operand.node.elts for tensor in _tensors_in(operand.at(element))]
    return [operand] if targets.may_be_alias(operand) else []


def _could_be_it(operand: Place, operation: Place, site: WriteSite) -> bool:
    if _is_written_by(operation, operand) or (names.callee(operand.node) or operand.text.rpartition(".")[2]) in _SIZES:
        return False
    # A layer's own weights and statistics are saved without being handed to it.
    return site.holder is Holder.VALUE or _is_attribute(operand) or _resembles_target(operand, site)


def _is_attribute(operand: Place) -> bool:
    origin = targets.base(operand)
    values = names.assigned_values(origin.scope, origin.text) if isinstance(origin.node, ast.Name) else []
    return any(isinstance(targets.base(value).node, ast.Attribute) for value in (origin, *values))


def _is_written_by(operation: Place, operand: Place) -> bool:
    """Copying the tensor that the saving call writes to would lose that write."""
    if isinstance(operation.node, ast.AugAssign):
        return operation.node.target is operand.node
    return targets.is_inplace_call(operation.node) and operand == names.receiver(operation)


def _resembles_target(operand: Place, site: WriteSite) -> bool:
    def word(place: Place) -> str:
        return targets.base(place).text.rpartition(".")[2]

    return word(operand) in map(word, targets.written(site))
