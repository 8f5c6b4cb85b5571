"""Choices about the optimizer's step: take it later, or once for several losses."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix_rules.repairs import gradient_cuts, reordering
from inplacefix_rules.repairs.schedule import Schedule, calls_in, feeds_one_optimizer, next_optimizer, stepped_by
from inplacefix_rules.site import Proposal, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import FUNCTIONS, Place, quoted

_PREPARES_A_STEP = names.words("clip_grad_norm_ clip_grad_value_ clip_grad_norm unscale_")


def step_later(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """For several optimizers. A later loss must not add to the gradients that now wait for their step."""
    step, later = schedule.block[schedule.write], schedule.block[schedule.write + 1 :]
    optimizer, delays = stepped_by(step), list(reordering.delay_write(site))
    if not (optimizer and delays and _is_bare(step)):
        return
    calls = [call for each in later for call in each.walk() if names.callee(call.node) in gradient_cuts.BACKWARDS]
    restrictions = [next(gradient_cuts.restrictions(call), None) for call in calls]
    if not calls or not all(restrictions) or any(_text(next_optimizer(call)) == optimizer.text for call in calls):
        return
    if not all(map(feeds_one_optimizer, calls)):
        return
    crossed = [each for each in later if each.start < calls[-1].start]
    if any(name.endswith("_") for each in crossed for name in calls_in(each) - _PREPARES_A_STEP - {"requires_grad_"}):
        return  # such as weight clipping, which is meant to follow the step
    change = (*delays[-1].edits, *(edit for each in restrictions if each for edit in each.edits))
    effect = (
        "All gradients are taken at the weights that the forward used, and each later loss trains only the weights "
        "of the optimizer that steps after it. A `zero_grad` in between must not clear the gradients that wait."
    )
    yield Proposal("step-later", delays[-1].title, effect, change)


def step_once(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """For one optimizer: the gradients of several losses add up, and it steps on their sum."""
    holder = schedule.block[schedule.write]
    step = next(frame for frame in reversed(site.frames) if holder.contains(frame)).statement
    optimizer = stepped_by(step)
    if optimizer is None or not _is_bare(step) or optimizer.text != _text(next_optimizer(site.backward[-1])):
        return
    if schedule.spans_iterations:
        title, change = f"Move {quoted(step.text)} below the loop", _after_the_loop(step)
    else:
        title, change = f"Drop the first {quoted(step.text)}", _merged(step, schedule)
    effect = (
        f"{quoted(optimizer.text)} takes one step, on the sum of the losses' gradients, all taken at the weights that "
        "the forward used."
    )
    if change:
        yield Proposal("step-once", title, effect, change)


def _merged(step: Place, schedule: Schedule) -> edits.Edits | None:
    block, holder = schedule.block, schedule.block[schedule.write]
    crossed = block[schedule.write + 1 : schedule.backward]
    if step.loops != holder.loops or any(calls_in(each) & {"step", "update"} for each in crossed):
        return None
    between = [each for each in crossed if "zero_grad" in calls_in(each)]
    # A helper that is called for its effect, or the branch around the later backward, may clear the gradients too.
    helpers = [each for each in crossed if isinstance(each.node, ast.Expr) and "print" not in calls_in(each)]
    if not all(map(_zeroes, (*between, *helpers))) or "zero_grad" in calls_in(block[schedule.backward]):
        return None
    change = [edits.remove(each) for each in (*_update_around(step), *between)]
    if holder != step and between:  # the first update may be skipped, and its `zero_grad` with it
        change.append(edits.copy_above(between, holder))
    elif not {each.text for each in between} <= {each.text for each in block[: schedule.write]}:
        backwards = [each for each in block[: schedule.write] if "backward" in calls_in(each)]
        change.append(edits.copy_above(between, backwards[0]) if backwards else None)
    return tuple(filter(None, change)) if all(change) else None


def _after_the_loop(step: Place) -> edits.Edits | None:
    loop = step.parent
    if step.loops[:1] != [loop] or not (loop.loops or isinstance(loop.scope.node, FUNCTIONS)):
        return None  # the whole training would be one step
    if any(isinstance(each.node, ast.Return) for each in loop.walk()):
        return None
    block, update = step.block, _update_around(step)
    zeroing = [each for each in block if "zero_grad" in calls_in(each)]
    if len(zeroing) != 1 or not _zeroes(zeroing[0]) or sum("step" in calls_in(each) for each in block) > 1:
        return None
    needed = {name for each in (*update, *zeroing) for name in names.names_in(each.node, ast.Load)}
    if "update" in calls_in(loop) or needed & names.names_in(loop.node, ast.Store):
        return None
    change = [edits.copy_above(zeroing, loop), edits.copy_below(update, loop), *map(edits.remove, (*zeroing, *update))]
    return tuple(filter(None, change)) if all(change) else None


def _update_around(step: Place) -> list[Place]:
    """The step, with the clipping before it."""
    block = step.block
    first = last = block.index(step)
    while first and names.callee(getattr(block[first - 1].node, "value", step.node)) in _PREPARES_A_STEP:
        first -= 1
    return block[first : last + 1]


def _is_bare(step: Place) -> bool:
    """`optimizer.step()`. A loss scaler keeps state between its calls, which a move would upset."""
    return isinstance(step.node, ast.Expr) and isinstance(step.node.value, ast.Call) and not step.node.value.args


def _zeroes(statement: Place) -> bool:
    return isinstance(statement.node, ast.Expr) and calls_in(statement) == {"zero_grad"}


def _text(place: Place | None) -> str | None:
    return place.text if place else None
