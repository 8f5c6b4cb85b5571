"""Choices about the optimizer's step: take it later, or once for several losses."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from inplacefix_rules.repairs import gradient_cuts, reordering
from inplacefix_rules.repairs.flow import Flow
from inplacefix_rules.repairs.schedule import (
    PREPARES_A_STEP,
    Schedule,
    calls_behind,
    calls_in,
    feeds_one_optimizer,
    freezes_weights,
    networks_of,
    next_optimizer,
    outwards,
    prepares_gradients,
    share_weights,
    stepped_by,
    writes_weights,
)
from inplacefix_rules.site import Proposal, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import FUNCTIONS, Place, listed, quoted


def step_later(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """For several optimizers. A later loss adds to the gradients that now wait for their step, unless restricted."""
    step, later = schedule.block[schedule.write], schedule.block[schedule.write + 1 :]
    optimizer, delays = stepped_by(step), list(reordering.delay_write(site, with_sequels=True))
    if not (optimizer and delays and _only_steps(step)):
        return
    calls = [call for each in later for call in each.walk() if names.callee(call.node) in gradient_cuts.BACKWARDS]
    restrictions = [next(gradient_cuts.restrictions(call), None) for call in calls]
    own = list(filter(None, map(next_optimizer, calls)))
    if (
        not calls
        or not all(restrictions)
        or optimizer.text in map(_text, own)
        or not all(map(feeds_one_optimizer, calls))
    ):
        return
    crossed = [each for each in later if each.start <= calls[-1].start and not _is_moved(each, delays[-1].edits)]
    between = [call for each in crossed for call in each.walk() if isinstance(call.node, ast.Call)]
    clears = [call for call in between if "zero_grad" in calls_behind(call) and call.start < calls[-1].start]
    if any(map(writes_weights, crossed)) or not all(map(_is_zeroing, clears)):  # a helper may clear all gradients
        return
    if not _is_bare(step) and any("update" in calls_in(each) for each in later if each.end < calls[-1].start):
        return  # the loss scaler's factor would change between a backward and its step
    shared = any(share_weights(optimizer, each) for each in own)
    change = (*delays[-1].edits, *(edit for each in restrictions if each for edit in each.edits))
    effect = (
        "All gradients are taken at the weights that the forward used, and each later loss trains only the weights "
        "of the optimizer that steps after it, provided that no `zero_grad` in between clears those that wait"
        f"{(passing := _on_passing(crossed, schedule.block[schedule.backward]))}."
    )
    if not shared:
        yield Proposal("step-later", delays[-1].title, effect, change)
    ahead = [each for each in schedule.block if each.start <= calls[-1].start]
    if any(map(prepares_gradients, _since_the_backward(step))) or any(map(freezes_weights, ahead)):
        return
    effect = (
        "The delayed step takes the sum of the losses' gradients, all at the weights that the forward used: the later "
        "loss now trains these weights too, which an adversary's loss should not"
        f"{'; a weight that both optimizers have would lose the earlier gradient' * bool(clears)}{passing}."
    )
    if {_text(names.receiver(call)) for call in clears} <= (set() if shared else set(map(_text, own))):
        yield Proposal("merge-losses", f"{delays[-1].title}, with no other change", effect, delays[-1].edits)


def _since_the_backward(step: Place) -> Iterator[Place]:
    """The statements above a step, back to the one that gives it its gradients."""
    for outer in outwards(step):
        for statement in reversed(outer.block[: outer.block.index(outer)]):
            yield statement
            if "backward" in calls_behind(statement):
                return


def _on_passing(crossed: Sequence[Place], backward: Place) -> str:
    """More than updates may lie in the way of a step."""
    of_updates = {"zero_grad", "step", *gradient_cuts.BACKWARDS, *PREPARES_A_STEP}
    calls = {name for each in crossed if each != backward or hasattr(each.node, "body") for name in calls_in(each)}
    return "; any forward or target update that the step passes sees its old weights too" * bool(calls - of_updates)


def _is_moved(statement: Place, change: edits.Edits) -> bool:
    return any(edit.start <= statement.start < edit.end for edit in change)


def _only_steps(statement: Place) -> bool:
    if isinstance(statement.node, (ast.For, ast.If)):
        return all(_only_steps(statement.at(each)) for each in (*statement.node.body, *statement.node.orelse))
    return isinstance(statement.node, ast.Expr) and calls_in(statement) == {"step"}


def swap_updates(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """For several optimizers. The earlier updates, each with its backward, go below the later one."""
    earlier, crossed = reordering.updates_to_swap(schedule)
    call = site.backward[-1]
    is_helper = site.at.scope != schedule.block[schedule.write].scope
    around = [site.at.scope] if is_helper else earlier
    calls = [each for part in around for each in part.walk() if isinstance(each.node, ast.Call)]
    backwards = [each for each in calls if names.callee(each.node) in gradient_cuts.BACKWARDS]
    own = [each for each in backwards if each.start < site.at.start]
    if not (crossed and own and site.op == "step" and gradient_cuts.may_cut(site)):
        return
    ours, theirs = stepped_by(site.at), next_optimizer(call)
    if not (is_helper or feeds_one_optimizer(call)) or (ours and theirs and share_weights(ours, theirs)):
        return
    if any(writes_weights(each) for each in crossed if each != schedule.block[schedule.backward]):
        return
    if any(map(freezes_weights, crossed)) or (not is_helper and any("update" in calls_in(each) for each in earlier)):
        return  # the moved backward would meet frozen weights, or the loss scaler be updated twice in a row
    own.sort(key=lambda each: each.start)
    first, later = schedule.block[schedule.write] if is_helper else own[-1].statement, schedule.block[schedule.backward]
    spoilt = {names.dotted(getattr(frame.node, "func", None)) for save in site.saves for frame in save.frames}
    steps = [stepped_by(each) for each in calls if names.callee(each.node) == "step" and "sched" not in each.text]
    spoilt |= {name[:-1] for each in steps if each for name in networks_of(each)}
    flow = Flow(site, later if is_helper else call.statement)
    shared = Flow(site, first).networks() & flow.networks() - spoilt
    keeps_graph = any(each.text == "True" for backward in own for each in names.keyword(backward, "retain_graph"))
    # The later step would spoil the earlier backward in its turn, unless that can stop short of these networks.
    at_risk = {name for name in shared if keeps_graph or _has_weights(name, call)}
    stops = [next(gradient_cuts.restrictions(each), None) for each in backwards if at_risk]
    can_stop = not is_helper and all(stops) and all(map(feeds_one_optimizer, backwards))
    if at_risk and not (can_stop and at_risk <= flow.upstream_networks()):
        return
    within = [edit for each in stops if each for edit in each.edits]
    change = list(edits.move(earlier, crossed[-1], after=True, within=within) or [None])
    cleared = {_text(names.receiver(each)) for each in calls if _is_zeroing(each) and each.start < site.at.start}
    if not set(map(_text, steps)) <= cleared:
        restriction = not is_helper and next(gradient_cuts.restrictions(call), None)
        change += restriction.edits if restriction else [None]
    if keeps_graph and not names.keyword(call, "retain_graph"):
        change.append(None if is_helper else edits.add_argument(call, "retain_graph=True"))
    effect = (
        "Each loss trains only the weights of its own optimizer, and the later one now goes first, so that both take "
        f"their gradients at the weights that the forward used{_on_passing(crossed, later)}."
    )
    if all(change):
        title = f"Move the update with {quoted(site.at.text)} below the one with {quoted(call.text)}"
        title = f"Move {listed(each.text for each in earlier)} below {quoted(later.text)}" if is_helper else title
        yield Proposal("swap-updates", title, effect, _joined(filter(None, change)))


def _has_weights(callee: str, place: Place) -> bool:
    """A model or its method, as opposed to a function that gives a batch."""
    return any(f"{name}.parameters" in place.source.text for name in (callee, callee.rpartition(".")[0]) if name)


def _joined(change: Iterable[edits.Edit]) -> edits.Edits:
    """Two arguments that are added to an empty call need a comma between them."""
    by_place: dict[tuple[object, ...], edits.Edit] = {}
    for edit in change:
        other = by_place.get(key := (edit.path, edit.start, edit.end))
        by_place[key] = replace(edit, text=f"{other.text}, {edit.text.removeprefix(', ')}") if other else edit
    return tuple(by_place.values())


def _is_zeroing(call: Place) -> bool:
    return names.callee(call.node) == "zero_grad"


def step_once(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """For one optimizer: the gradients of several losses add up, and it steps on their sum."""
    holder = schedule.block[schedule.write]
    step = next(frame for frame in reversed(site.frames) if holder.contains(frame)).statement
    optimizer, backward = stepped_by(step), site.backward[-1]
    between = schedule.block[schedule.write + 1 : schedule.backward]
    if nearer := next(
        (each for each in between if isinstance(each.node, ast.Expr) and "backward" in calls_in(each)), None
    ):
        backward, schedule = nearer, replace(schedule, backward=schedule.block.index(nearer))
    if optimizer is None or not _is_bare(step) or optimizer.text != _text(next_optimizer(backward)):
        return
    staying = {*_since_the_backward(step), *schedule.block[schedule.write + 1 : schedule.backward]}
    if any(map(prepares_gradients, staying.difference(_update_around(step)))):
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
    while first and names.callee(getattr(block[first - 1].node, "value", step.node)) in PREPARES_A_STEP:
        first -= 1
    return block[first : last + 1]


def _is_bare(step: Place) -> bool:
    """`optimizer.step()`. A loss scaler keeps state between its calls, which a move would upset."""
    return isinstance(step.node, ast.Expr) and isinstance(step.node.value, ast.Call) and not step.node.value.args


def _zeroes(statement: Place) -> bool:
    return isinstance(statement.node, ast.Expr) and calls_in(statement) == {"zero_grad"}


def _text(place: Place | None) -> str | None:
    return place.text if place else None
