"""Moves statements of a training step, so that the backward runs before the write."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from inplacefix_rules.repairs.flow import read_first, stored_in
from inplacefix_rules.repairs.schedule import (
    PREPARES_A_STEP,
    Schedule,
    calls_behind,
    calls_in,
    jumps,
    stepped_by,
    writes_weights,
)
from inplacefix_rules.site import Candidate, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place, quoted

_BEFORE_BACKWARD = frozenset({"zero_grad"})
_AFTER_BACKWARD = PREPARES_A_STEP | {"step", "update", "zero_grad"}
_LOGGING = names.words("print format item info debug log write append add_scalar len str round float mean time")


def delay_write(site: WriteSite, with_sequels: bool = False) -> Iterator[Candidate]:
    schedule = Schedule.of(site)
    if schedule is None or schedule.spans_iterations:
        return
    block, first = schedule.block, schedule.write
    end = first + 1
    while end < schedule.backward and (
        _belongs_to_step(block[end], block[first]) or (with_sequels and is_sequel(block[end]))
    ):
        end += 1
    later = [index for index in range(schedule.backward + 1, len(block)) if "backward" in calls_in(block[index])]
    for anchor in (schedule.backward, *later[-1:]):
        moved = block[first:end]
        if _can_cross(moved, block[end : anchor + 1]) and (change := edits.move(moved, block[anchor], after=True)):
            title = f"Move {quoted(_heading(block[first]))} below {quoted(_heading(block[anchor]))}"
            yield Candidate(Kind.TRAINING, title, change, needs_run=True)


def advance_backward(site: WriteSite) -> Iterator[Candidate]:
    """Take the whole later update, with its `zero_grad` and `step`, ahead of the earlier ones."""
    schedule = Schedule.of(site)
    if schedule is None or schedule.spans_iterations:
        return
    block, first, last = schedule.block, schedule.backward, schedule.backward
    while first - 1 > schedule.write and _only(block[first - 1], _BEFORE_BACKWARD):
        first -= 1
    stepped = False
    while last + 1 < len(block) and _only(block[last + 1], _AFTER_BACKWARD):
        if stepped and not _belongs_to_step(block[last + 1], block[last]):
            break
        last += 1
        stepped = stepped or "step" in calls_in(block[last])
    moved = block[first : last + 1]
    earliest = schedule.write
    while earliest and _is_update(block[earliest - 1], block[schedule.write]):
        earliest -= 1
    crossed = block[earliest:first]
    if _can_cross(moved, crossed) and (change := edits.move(moved, block[earliest], after=False)):
        title = f"Move the update with {quoted(block[schedule.backward].text)} above {quoted(block[earliest].text)}"
        yield Candidate(Kind.TRAINING, title, change, needs_run=True)


def updates_to_swap(schedule: Schedule) -> tuple[list[Place], list[Place]]:
    """The updates around the write, and what follows up to the later step. Empty unless they can change places."""
    block, write = schedule.block, schedule.block[schedule.write]
    first = last = schedule.write
    while first and _is_update(block[first - 1], write):
        first -= 1
    for index in range(schedule.write + 1, schedule.backward):
        follows = last == index - 1 and is_sequel(block[index])
        if not (follows or _is_update(block[index], write)):
            break
        if follows or _steps(block[index], write) or _belongs_to_step(block[index], block[index - 1]):
            last = index
    steps = (index for index in range(schedule.backward, len(block)) if _steps(block[index], write))
    moved, crossed = block[first : last + 1], block[last + 1 : next(steps, last) + 1]
    rest = block[last + 1 + len(crossed) :]
    ours, theirs = _stored(moved), _stored(crossed)
    clashes = read_first(moved) & theirs or read_first(crossed) & ours or ours & theirs & read_first(rest)
    return ([], []) if clashes or jumps(*moved, *crossed) else (moved, crossed)


def is_sequel(statement: Place) -> bool:
    """It only works on the weights that a step has left, and so goes wherever the step goes."""
    is_training = calls_behind(statement) & {"backward", "step", "zero_grad"}
    return writes_weights(statement) and not is_training and not isinstance(statement.node, ast.Assign)


def _steps(statement: Place, write: Place) -> bool:
    return "step" in calls_in(statement) or _only(statement, _helper_of(write))


def _stored(statements: Sequence[Place]) -> set[str]:
    return {name for each in statements for name in stored_in(each)}


def _helper_of(write: Place) -> frozenset[str]:
    return frozenset({names.callee(getattr(write.node, "value", write.node))})


def _heading(statement: Place) -> str:
    return f"{statement.text.splitlines()[0]} ..." if hasattr(statement.node, "body") else statement.text


def _only(statement: Place, calls: frozenset[str]) -> bool:
    """One of these calls, or a loop or a branch of them. Clipping may keep the norm that it returns."""
    match statement.node:
        case ast.For(body=body, orelse=orelse) | ast.If(body=body, orelse=orelse):
            return all(_only(statement.at(each), calls - {""}) for each in (*body, *orelse))
        case ast.Assign(value=value):
            return names.callee(value) in calls & PREPARES_A_STEP
    return isinstance(statement.node, ast.Expr) and names.callee(statement.node.value) in calls


def _is_update(statement: Place, write: Place) -> bool:
    """Part of an update, or another call of the helper that the write is in."""
    return _only(statement, _AFTER_BACKWARD | _helper_of(write) | {"backward"})


def _belongs_to_step(statement: Place, step: Place) -> bool:
    """`scheduler.step()`, `scaler.update()` and the same optimizer's `zero_grad()` stay behind their step."""
    optimizer = stepped_by(step)
    if optimizer is None:
        return False
    if _only(statement, frozenset({"zero_grad"})):
        return statement.text.startswith(f"{optimizer.text}.")
    return _only(statement, frozenset({"update"})) or (
        _only(statement, frozenset({"step"})) and "sched" in statement.text
    )


def _can_cross(moved: Sequence[Place], crossed: Sequence[Place]) -> bool:
    """A short run cannot vouch for jumps and branches that it may never take."""
    if jumps(*moved, *crossed):
        return False
    for statement in crossed:
        calls = calls_in(statement)
        if isinstance(statement.node, ast.If) and not (calls <= _LOGGING or calls & {"backward", "step"}):
            return False

    def all_names(statements: Sequence[Place], context: type[ast.expr_context]) -> set[str]:
        return {name for statement in statements for name in names.names_in(statement.node, context)}

    return not (
        all_names(moved, ast.Load) & all_names(crossed, ast.Store)
        or all_names(moved, ast.Store) & all_names(crossed, ast.Load)
    )
