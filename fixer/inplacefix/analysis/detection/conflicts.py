"""Describes the violations of a pass as conflicts."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from inplacefix.analysis.detection import locating, recipes
from inplacefix.analysis.detection.entries import Standing
from inplacefix.analysis.detection.passes import Pass
from inplacefix.analysis.interpreter.conditions import always_fails
from inplacefix.analysis.interpreter.configuration import FileFlag
from inplacefix.analysis.interpreter.functions import function_of
from inplacefix.analysis.results import CALLED_TWICE, WriteKey, merged, write_key
from inplacefix.analysis.torch_model.dtypes import SPELLINGS
from inplacefix.analysis.torch_model.modules import Module
from inplacefix.analysis.torch_model.tape import Violation, is_reduced
from inplacefix.analysis.torch_model.tensor import Grad, node_at, tensors_in
from inplacefix.analysis.torch_model.training import LIGHTNING_MODULE
from inplacefix.findings import Conflict, Evidence, Form, Harm, Role, TensorFacts, Write


def conflicts_of(done: Pass) -> list[Conflict]:
    return merged(_described(done))


def _described(done: Pass) -> Iterator[Conflict]:
    seen: set[object] = set()
    with_subjects: set[tuple[WriteKey, Evidence]] = set()
    violations = done.violations
    least = _certain_from(done) if violations else None
    for violation in violations:
        saved = violation.saved
        identity = (
            violation.mutation,
            saved and node_at(saved.place),
            saved and saved.place[0].called_at and saved.place[0].called_at[0],
            violation.grad,
        )
        write = None if identity in seen or _is_expected(violation) else locating.write_of(violation.mutation)
        seen.add(identity)
        if write is not None:
            key = (write_key(write), evidence := _evidence(done, violation, least))
            yield _conflict(done, violation, write, evidence, key not in with_subjects)
            with_subjects.add(key)


def _is_expected(violation: Violation) -> bool:
    """Whether it is raised in a `try` that fails unless something is, as in a test of the error."""
    frame, step = violation.backward or violation.mutation.place
    frames = list(frame.stack())
    for each, at in zip(frames, (step, *(each.called_at for each in frames)), strict=False):
        function = function_of(each)
        for node in ast.walk(function.node) if function and at and "try:" in each.namespace.text else ():
            body = getattr(node, "body", None)
            for block, following in pairwise([*body, None]) if isinstance(body, list) else ():
                if isinstance(block, ast.Try) and block.handlers and at:
                    is_inside = block.lineno <= at[0].lineno < block.handlers[0].lineno
                    if is_inside and any(map(always_fails, filter(None, (block.body[-1], *block.orelse, following)))):
                        return True
    return False


def _evidence(done: Pass, violation: Violation, least: Grad | None) -> Evidence:
    if violation.mutation.is_suspected:
        return Evidence.SUSPECTED
    mutation = violation.mutation
    is_late = mutation.is_postponed and violation.harm is Harm.SAVED and violation.backward
    # An update under `no_grad` is meant, and most who write one call the module once for each backward.
    is_update = done.needs_repeat.get(violation) == CALLED_TWICE and not mutation.grad_enabled
    # What a function returns after it has trained is a record, such as its validation losses.
    is_record = mutation.form is Form.STEP and violation.backward is None and done.tape.backwards > 0
    is_doubtful = mutation.tensor.storage.is_cache or is_late or is_update or is_record
    return Evidence.CERTAIN if least is not None and violation.grad >= least and not is_doubtful else Evidence.ASSUMED


def _certain_from(done: Pass) -> Grad | None:
    """The least for which a backward is to be expected, if any. The code decides, and not what it is called."""
    entry, receiver = done.entry, done.receiver
    is_outermost = isinstance(receiver, Module) and LIGHTNING_MODULE in receiver.cls.mro
    if is_outermost and entry.method in ("forward", "training_step"):
        return Grad.CERTAIN  # a loader's batch needs no gradient
    is_loss = any(is_reduced(each.root) for each in tensors_in(done.results) if each.root.grad)
    if is_loss and entry.standing is not Standing.CALLED:
        return Grad.EXPECTED
    if entry.standing is Standing.TRAINS:
        return Grad.CERTAIN
    if not isinstance(receiver, Module) or (done.tape.infers and receiver.attributes["training"] is False):
        return None
    is_layer = entry.method == "forward" and ("inplace" in receiver.attributes or receiver.tensors(Role.PARAMETER))
    return Grad.EXPECTED if is_layer else Grad.CERTAIN


def _conflict(done: Pass, violation: Violation, write: Write, evidence: Evidence, with_subjects: bool) -> Conflict:
    saved = violation.saved
    save = saved and locating.save_of(saved)
    tensor = saved.tensor if saved else violation.mutation.tensor
    role = tensor.role or (Role.ACTIVATION if tensor.root.grad else Role.DATA)
    backward = locating.spans_of(violation.backward)
    key = _configured_flag(violation)
    conditions = [
        *done.state.decisions.conditions.values(),
        saved and saved.condition,
        done.needs_repeat.get(violation),
        key and f"{key.file_name}:{key.span.line} sets {key.label}",
    ]
    return Conflict(
        write,
        violation.harm,
        evidence,
        saves=(save,) if save else (),
        backward_at=backward[-1] if backward else None,
        tensor=TensorFacts(role, SPELLINGS.get(tensor.dtype or ""), tensor.shape, tensor.sizes),
        conditions=tuple(each for each in conditions if isinstance(each, str) and not _is_missing_key(each)),
        subjects=recipes.subjects_of(violation) if with_subjects else (),
        only_compiled=violation.only_compiled,
        backward_callers=backward[:-1],
        hook_at=locating.hook_of(saved),
        keys=(key.span,) if key else (),
    )


def _configured_flag(violation: Violation) -> FileFlag | None:
    layer = violation.mutation.module
    flag = layer and violation.mutation.form is Form.FLAG and layer[0].attributes.get("inplace")
    return flag if isinstance(flag, FileFlag) and flag.value else None


def _is_missing_key(condition: str) -> bool:
    """`cfg.get('x')=False` is what a configuration gives without being asked, so it tells the user nothing."""
    return condition.endswith(")=False")
