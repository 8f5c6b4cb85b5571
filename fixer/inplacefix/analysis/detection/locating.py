"""Turns the frames of a pass into places in the user's source."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from inplacefix.analysis.interpreter.assignments import Target
from inplacefix.analysis.interpreter.core import Frame, Point, Step, Value
from inplacefix.analysis.torch_model.modules import Module
from inplacefix.analysis.torch_model.sketched import SKETCHES
from inplacefix.analysis.torch_model.tensor import ModuleChain, Mutation, Saved, Tensor
from inplacefix.findings import Save, Span, Write


def write_of(mutation: Mutation) -> Write | None:
    """None where no code of the user's leads to it."""
    steps = users_steps(mutation.place) or _built_at(mutation.module)
    if not steps:
        return None
    frame, step = mutation.place
    in_library = step is not None and not frame.namespace.is_users and SKETCHES not in frame.namespace.path.parents
    flag = mutation.flag_place
    is_users_flag = flag is not None and flag[1] is not None and flag[0].namespace.is_users
    if flag and flag[1] and not is_users_flag and SKETCHES not in flag[0].namespace.path.parents:
        frame, step, in_library = flag[0], flag[1], True
    return Write(
        at=_span(*steps[-1]),
        form=mutation.form,
        op=mutation.op,
        callers=tuple(_span(*each) for each in steps[:-1]),
        flag_at=_span(*users_steps(flag)[-1]) if flag and is_users_flag else None,
        operand=_operand(*steps[-1], mutation.tensor),
        library_at=_span(frame.namespace.path, step) if in_library and step else None,
        module_path=_module_path(mutation.module),
        grad_enabled=mutation.grad_enabled,
        built_at=next((_span(*each) for each in _built_at(mutation.module)), None) if in_library else None,
    )


def save_of(saved: Saved) -> Save | None:
    steps = users_steps(saved.place) or _built_at(saved.module)
    if not steps:
        return None
    operand = None if saved.is_output else _operand(*steps[-1], saved.tensor)
    callers = tuple(_span(*each) for each in steps[:-1])
    return Save(_span(*steps[-1]), saved.op, saved.is_output, callers, operand, _module_path(saved.module))


def hook_of(saved: Saved | None) -> Span | None:
    """The user's call that attached the backward hook which made this view."""
    layer = saved.module[0] if saved and saved.module and saved.op == "backward hook" else None
    return next(reversed(spans_of(layer.hooked_at)), None) if isinstance(layer, Module) else None


def spans_of(place: Point | None) -> tuple[Span, ...]:
    return tuple(_span(*each) for each in users_steps(place)) if place else ()


def users_steps(place: Point) -> list[tuple[Path, Step]]:
    """What each frame of the user's code was doing, outermost first."""
    frame: Frame | None = place[0]
    step, found = place[1], []
    while frame is not None:
        if frame.namespace.is_users and step is not None:
            found.append((frame.namespace.path, step))
        step = frame.called_at
        frame = frame.caller
    return found[::-1]


def _built_at(chain: ModuleChain) -> list[tuple[Path, Step]]:
    """A `Sequential` calls its layers from no line of the user's, so the line that builds the layer stands in."""
    return users_steps(chain[0].built_at)[-1:] if chain and isinstance(chain[0], Module) else []


def span_of(path: Path, node: ast.stmt | ast.expr) -> Span:
    return Span(path, node.lineno, node.col_offset, node.end_lineno or -1, node.end_col_offset or 0)


def _span(path: Path, step: Step) -> Span:
    return span_of(path, step[0])


def _operand(path: Path, step: Step, tensor: Tensor) -> Span | None:
    """The expression that is the tensor, or else one that is another view of its memory."""
    given = [(node, getattr(value, "tensor", None) or value) for node, value in _expressions(step)]
    same = [node for node, value in given if value is tensor]
    alike = [node for node, value in given if isinstance(value, Tensor) and value.storage is tensor.storage]
    return next((span_of(path, node) for node in (*same, *alike)), None)


def _expressions(step: Step) -> Iterator[tuple[ast.expr, Value]]:
    node, args, kwargs, receiver = step
    pairs: list[tuple[ast.expr, Value]] = []
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute):
            pairs.append((node.func.value, receiver))
        if not any(isinstance(argument, ast.Starred) for argument in node.args):
            pairs += zip(node.args, args, strict=False)
        pairs += ((keyword.value, (kwargs or {}).get(keyword.arg or "")) for keyword in node.keywords)
    elif isinstance(receiver, Target):
        pairs += zip((receiver.node.value, receiver.node.slice), args, strict=False)
    else:
        parts = [getattr(node, name, None) for name in ("target", "left", "operand", "value", "right", "slice")]
        pairs += zip(filter(None, parts), args, strict=False)
    for expression, value in pairs:
        yield expression, value
        if (
            isinstance(expression, (ast.List, ast.Tuple))
            and isinstance(value, (list, tuple))
            and len(value) == len(expression.elts)
        ):
            yield from zip(expression.elts, value, strict=True)


def _module_path(chain: ModuleChain) -> str | None:
    if chain is None:
        return None
    module = outermost = chain[0]
    while chain is not None:
        outermost, chain = chain
    layers = outermost.walk() if isinstance(outermost, Module) else ()
    return next((name for name, child in layers if child is module), None) or None
