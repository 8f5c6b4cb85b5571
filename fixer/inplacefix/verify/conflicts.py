"""Turns what the tracer reported into conflicts."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import Conflict, Evidence, Form, Harm, Role, Save, Span, TensorFacts, Write
from inplacefix.index.syntax import last_name
from inplacefix.probe.wire.events import CodePosition, TracedConflict, TracedSave, TracedWrite
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.positions import Code, Locator, operand_in, span_of
from inplacefix.verify.recording import Recording

_OPERATOR_NAMES = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}


def conflicts_of(
    recording: Recording, workspace: Workspace, *, compiled: bool = False, left_out: Collection[str] = ()
) -> tuple[Conflict, ...]:
    """`compiled`: those that no backward ran into, but that fail once torch.compile has fused the graph.

    The tests in `left_out` do not count.
    """
    tests = {id(each): name for name, test in recording.tests.items() for each in test.conflicts}
    wanted = (each for each in recording.conflicts if each.unread == compiled and tests.get(id(each)) not in left_out)
    return read_conflicts(wanted, workspace, lambda message: tests.get(id(message)))


def read_conflicts(
    messages: Iterable[TracedConflict],
    workspace: Workspace,
    test_of: Callable[[TracedConflict], str | None] = lambda message: None,
) -> tuple[Conflict, ...]:
    locator = Locator(workspace)
    merged: dict[tuple[Span, Span | None], Conflict] = {}
    tests: defaultdict[tuple[Span, Span | None], set[str | None]] = defaultdict(set)
    for message in messages:
        if message.write and message.write.places:
            conflict = _conflict(message, message.write, locator)
            key = (conflict.write.at, conflict.write.flag_at)
            merged[key] = _together(merged[key], conflict) if key in merged else conflict
            tests[key].add(test_of(message))
    found = (replace(conflict, tests=tuple(sorted(filter(None, tests[key])))) for key, conflict in merged.items())
    return tuple(sorted(found, key=lambda conflict: conflict.write.at))


def unlocated(messages: Iterable[TracedConflict]) -> list[str]:
    """A sentence for each spoilt tensor whose writer is not a line of the project."""
    sentences = []
    for message in messages:
        save, write = message.save, message.write
        if not message.unread and not (write and write.places):
            saver = f"{save.op} saved at {_line(save.frames[0])}" if save else "a library saved"
            writer = "compiled code, which the tracer cannot see into"
            if write:
                writer = _line(write.library) if write.library else f"`{write.op}`"
                writer += ", with no line of this project on the stack"
            sentences.append(f"A tensor that {saver} is overwritten by {writer}.")
    return list(dict.fromkeys(sentences))


def as_written(path: str) -> str:
    """The probe's "update().critic.2.weight" is `critic[2].weight` to the user."""
    parts = path.rpartition("().")[2].rpartition(">.")[2].split(".")
    return "".join(f"[{part}]" if part.isdecimal() else f".{part}" for part in parts).removeprefix(".")


def _line(position: CodePosition) -> str:
    return f"{Path(position.path).name}:{position.line}"


def _together(first: Conflict, second: Conflict) -> Conflict:
    if (first.harm is Harm.SILENT) != (second.harm is Harm.SILENT):
        first, second = (second, first) if first.harm is Harm.SILENT else (first, second)
    elif first.harm is not second.harm:  # a write that raises on the spot never gets as far as a backward
        return second if first.harm is Harm.SAVED else first
    return replace(first, saves=tuple(dict.fromkeys(first.saves + second.saves)))


def _conflict(message: TracedConflict, write: TracedWrite, locator: Locator) -> Conflict:
    backward = locator.spans(message.backward)
    return Conflict(
        write=_write(write, locator),
        harm=Harm(message.harm),
        evidence=Evidence.TRACED,
        saves=(_save(message.save, locator),) if message.save else (),
        backward_at=backward[-1] if backward else None,
        backward_callers=backward[:-1],
        tensor=TensorFacts(
            Role(message.role), message.dtype, message.shape, name=message.name and as_written(message.name)
        ),
        only_compiled=message.unread,
        hook_at=locator.locate(message.hook).span if message.hook else None,
    )


def _save(save: TracedSave, locator: Locator) -> Save:
    at, node = locator.locate(save.frames[0])
    operand = operand_in(node, save.operand)
    return Save(
        at=at,
        op=save.op,
        is_output=save.is_output,
        callers=locator.spans(save.frames[1:]),
        operand=span_of(at.path, operand) if operand else None,
        module_path=save.module_path,
    )


def _write(write: TracedWrite, locator: Locator) -> Write:
    at, node = locator.locate(write.places[0])
    form, library = _form(write, node), write.library
    operand = operand_in(node, write.operand)
    return Write(
        at=at,
        form=form,
        op=_op(write, form),
        callers=locator.spans(write.frames[1:]),
        flag_at=locator.locate(write.flag).span if write.flag and form is Form.FLAG else None,
        operand=span_of(at.path, operand) if operand else None,
        library_at=Span(Path(library.path), library.line) if library else None,
        module_path=write.module_path,
        grad_enabled=write.grad_enabled,
        built_at=locator.locate(write.built).span if write.built else None,
    )


def _form(write: TracedWrite, node: Code | None) -> Form:
    if write.op == "_sync_buffers":
        return Form.BROADCAST
    if write.step:
        return Form.STEP
    if write.by_flag:
        return Form.FLAG
    if write.library or write.op == "data":
        return Form.CALL
    if isinstance(node, ast.Call):
        if any(keyword.arg == "out" for keyword in node.keywords):
            return Form.OUT
        return Form.METHOD if write.op.endswith("_") and last_name(node).endswith("_") else Form.CALL
    if isinstance(node, ast.AugAssign):
        return Form.AUGMENTED
    by_kind = {"augmented": Form.AUGMENTED, "store": Form.ITEM, "call": Form.METHOD}  # also where there is no source
    return by_kind.get(write.places[0].kind or "", Form.CALL)


def _op(write: TracedWrite, form: Form) -> str:
    name = write.op
    if form is Form.STEP:
        return "load_state_dict" if write.step == "load_state_dict" else "step"
    if form is Form.BROADCAST:
        return "broadcast"
    if name.startswith("__i"):
        return f"{_OPERATOR_NAMES.get(name[3:-2], name[3:-2])}_"
    return name.strip("_") + "_" if form is Form.FLAG else name.strip("_") if name.startswith("__") else name
