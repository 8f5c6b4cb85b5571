"""All that a pass lets the outside see, as digests, so that two passes can be compared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from inplacefix.analysis.conflicts import conflicts_of
from inplacefix.analysis.machine.classes import Class
from inplacefix.analysis.machine.namespaces import Namespace
from inplacefix.analysis.passes import run_pass
from inplacefix.analysis.project import Project
from inplacefix.analysis.routes import Route
from inplacefix.analysis.tensors.ledger import Ledger
from inplacefix.analysis.tensors.tensor import Tensor, tensors_in
from inplacefix.findings import Conflict

HELD_ELSEWHERE = "code that cannot be followed may hold the tensor and rely on the write"


@dataclass(frozen=True)
class Outcome:
    observations: list[tuple[int, Path | None, int]]
    results: int
    state: int
    held_elsewhere: tuple[int, Counter[int]]
    made_elsewhere: Counter[int]  # the written tensors that unread code returned
    arguments: Counter[int]
    left_in_arguments: dict[str, list[tuple[int, ...]]]
    optional_arguments: frozenset[int]
    tensor_arguments: frozenset[int]  # those that turned out to be tensors
    reached: set[tuple[Path, int, int]]
    conflicts: list[Conflict]


@dataclass(frozen=True)
class Comparison:
    """One pass before and after an edit."""

    difference: str | None  # in the user's words
    hides_write_from_unread_code: bool
    changes_arguments: bool
    quietened: frozenset[str]  # the functions that no longer write to an argument
    visited: set[tuple[Path, int, int]]  # the lines of the original that ran
    reached: list[tuple[Path, int, int]]  # those of the edited files that ran
    before: list[Conflict]
    after: list[Conflict]


def compare(old: Outcome, new: Outcome, edited: Collection[Path]) -> Comparison:
    return Comparison(
        _difference(old, new),
        old.made_elsewhere != new.made_elsewhere,
        old.arguments != new.arguments,
        frozenset(name for name, left in old.left_in_arguments.items() if left != new.left_in_arguments.get(name)),
        old.reached,
        [lines for lines in new.reached if lines[0] in edited],
        old.conflicts,
        new.conflicts,
    )


def _difference(old: Outcome, new: Outcome) -> str | None:
    for (ours, path, line), (theirs, *_) in zip(old.observations, new.observations, strict=False):
        if ours != theirs:
            return f"the edit could change a value that {f'{path.name}:{line}' if path else 'later code'} uses"
    checks = (
        (len(old.observations) != len(new.observations), "the edit could change what later code does"),
        (old.results != new.results, "the edit could change the result"),
        (old.state != new.state, "the edit could change what the object keeps between calls"),
        (old.held_elsewhere != new.held_elsewhere, HELD_ELSEWHERE),
        (
            (new.tensor_arguments - old.tensor_arguments) & new.optional_arguments,
            "an optional argument may be no tensor",
        ),
    )
    return next((reason for differs, reason in checks if differs), None)


def outcome_of(
    project: Project, route: Route, training: bool, tensor_arguments: frozenset[int] = frozenset()
) -> Outcome:
    ledger = Ledger(tensor_arguments)
    done = run_pass(project, route.entry, route.choices, ledger=ledger, training=training)
    arguments = list(tensors_in(done.arguments))
    memories = {id(tensor.content[0]) for tensor in arguments if tensor.content}
    foreign = [tensor for tensor in ledger.foreign if tensor.content and id(tensor.content[0]) not in memories]
    script = project.namespace(route.entry.path) if route.entry.name is None else None
    module_level = [
        scope
        for owner, scope in done.run.scopes.items()
        if isinstance(owner, (Namespace, Class)) and owner is not script
    ]
    return Outcome(
        observations=ledger.observations,
        results=ledger.digest((done.raised, done.results)),
        state=ledger.digest((done.receiver, done.state)),
        held_elsewhere=(ledger.digest(ledger.watched), _written(ledger, tensors_in(module_level))),
        made_elsewhere=_written(ledger, foreign),
        arguments=_written(ledger, arguments),
        tensor_arguments=frozenset(value.key for value in done.arguments if getattr(value, "is_sure", False)),
        left_in_arguments=ledger.left_in_arguments,
        optional_arguments=frozenset(
            value.key for value in done.arguments if done.run.decisions.answers.get(getattr(value, "key", 0))
        ),
        reached=ledger.reached(),
        conflicts=conflicts_of(run_pass(project, route.entry, route.choices) if route.has_faults else done)
        if training
        else [],
    )


def _written(ledger: Ledger, tensors: Iterable[Tensor]) -> Counter[int]:
    return Counter(ledger.value(tensor) for tensor in tensors if tensor.content and tensor.content[0].writes)
