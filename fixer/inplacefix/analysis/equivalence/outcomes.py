"""All that a pass lets the outside see, as digests, so that two passes can be compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from inplacefix.analysis.detection.conflicts import conflicts_of
from inplacefix.analysis.detection.passes import Aim, run_pass
from inplacefix.analysis.equivalence.branches import BranchingLedger
from inplacefix.analysis.equivalence.ledger import Ledger, Premises
from inplacefix.analysis.equivalence.routes import Lines, Route
from inplacefix.analysis.equivalence.trail import Callee, CallRecord, Line
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.tensor import Grad, Tensor, tensors_in
from inplacefix.findings import Conflict


@dataclass(frozen=True)
class Observed:
    observations: list[tuple[int, Line | None]]
    results: int
    state: int
    written_while_held: list[tuple[int, Line | None]]
    read_by_backward: list[tuple[int | None, bool]]
    written_elsewhere: Counter[int]  # the tensors that are global, or that unread code returned
    arguments: Counter[int]
    effects: dict[Callee, list[int]]
    sure_tensors: frozenset[int]  # all that came from elsewhere, and are used as only a tensor can be
    tensor_arguments: frozenset[int]  # those that turned out to be tensors
    reached: set[Lines]
    calls: set[CallRecord]
    blind: set[tuple[Path, int, str]]
    handed_over: set[str]
    lacks_layers: bool  # it hands tensors to code that cannot be read
    cannot_train: bool  # it has a violation, if only on what unread code returned
    conflicts: list[Conflict]


@dataclass(frozen=True)
class Contrast:
    """One pass before and after an edit."""

    difference: str | None  # in the user's words
    changes_arguments: bool
    changed: list[Callee]  # those whose callers could tell
    reached: list[Lines]  # those of the edited files that ran
    before: list[Conflict]
    after: list[Conflict]


def compare(old: Observed, new: Observed, edited: Collection[Path]) -> Contrast:
    return Contrast(
        _difference(old, new),
        old.arguments != new.arguments,
        [callee for callee, effects in old.effects.items() if effects != new.effects.get(callee)],
        [lines for lines in new.reached if lines[0] in edited],
        old.conflicts,
        new.conflicts,
    )


def _difference(old: Observed, new: Observed) -> str | None:
    for (ours, line), (theirs, _) in zip(old.observations, new.observations, strict=False):
        if ours != theirs:
            return f"it could change a value that {_named(line)} uses"
    for was_held, is_held in zip_longest(old.written_while_held, new.written_while_held, fillvalue=(0, None)):
        if was_held[0] != is_held[0]:
            place = _named(was_held[1] or is_held[1])
            return f"what receives the tensor at {place} may keep it, and would no longer see the write"
    for (was, is_violation), (now, _) in zip(old.read_by_backward, new.read_by_backward, strict=False):
        if now != (None if is_violation else was):
            return (
                "a custom Function or a checkpoint reads the tensor in backward, unchecked, and could get other values"
            )
    checks = (
        (len(old.observations) != len(new.observations), "it could change what later code does"),
        (old.results != new.results, "it could change the values, dtype or strides of the result"),
        (old.state != new.state, "it could change what the object keeps between calls"),
        (old.written_elsewhere != new.written_elsewhere, "code that cannot be followed may hold the tensor"),
        (new.sure_tensors - old.sure_tensors, "it needs a tensor where the code may also be given a number"),
    )
    return next((reason for differs, reason in checks if differs), None)


def _named(line: Line | None) -> str:
    return f"{line[0].name}:{line[1]}" if line else "later code"


def outcome_of(project: Project, route: Route, training: bool, premises: Premises) -> Observed:
    ledger = BranchingLedger(premises, is_invented=route.entry.name is not None)
    done = run_pass(
        project,
        route.entry,
        route.choices,
        observer=ledger,
        aim=Aim.COVER,
        training=training,
        as_configured=route.as_configured,
    )
    arguments = list(tensors_in(done.arguments))
    memories = {ledger.memory(tensor) for tensor in arguments if tensor in ledger.contents}
    foreign = [tensor for tensor in ledger.foreign if ledger.memory(tensor) not in memories]
    script = project.namespace(route.entry.path) if route.entry.name is None else None
    module_level = [
        scope
        for owner, scope in done.state.scopes.items()
        if isinstance(owner, (SourceModule, Class, Function)) and owner is not script
    ]
    results = ledger.appearance((done.raised, done.results))
    held, elsewhere = ledger.written_while_held(), _written(ledger, [*foreign, *tensors_in(module_level)])
    left_in_arguments, for_backward = _written(ledger, arguments), ledger.read_by_backward()
    ledger.disturb(tensors_in(done.results[-1:]))  # a caller may write to a result, and count on who sees that
    return Observed(
        observations=ledger.observations,
        results=results,
        state=ledger.appearance((done.receiver, ledger.held)),
        written_while_held=held,
        read_by_backward=for_backward,
        written_elsewhere=elsewhere,
        arguments=left_in_arguments,
        effects=ledger.trail.effects(),
        tensor_arguments=frozenset(value.key for value in done.arguments if type(value) is Opaque and value.is_sure),
        sure_tensors=frozenset(tensor.key for tensor in ledger.foreign if tensor.storage.is_sure),
        reached=ledger.trail.reached(),
        calls=ledger.trail.calls(),
        blind=ledger.trail.blind,
        handed_over=ledger.trail.handed_over,
        cannot_train=any(each.grad is Grad.CERTAIN for each in done.tape.violations),
        lacks_layers=bool(done.tape.unfollowed),
        conflicts=[] if not training else conflicts_on(project, route) if route.has_violations else conflicts_of(done),
    )


def conflicts_on(project: Project, route: Route) -> list[Conflict]:
    return conflicts_of(run_pass(project, route.entry, route.choices, aim=Aim.FIND_AGAIN))


def _written(ledger: Ledger, tensors: Iterable[Tensor]) -> Counter[int]:
    return Counter(
        ledger.value(tensor) for tensor in tensors if tensor in ledger.contents and ledger.memory(tensor).writes
    )
