"""Choices that keep the later backward out of the stale graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import dropwhile, pairwise

from inplacefix_rules.repairs import gradient_cuts
from inplacefix_rules.repairs.flow import Flow, read_first, stored_in
from inplacefix_rules.repairs.schedule import (
    Schedule,
    calls_in,
    feeds_one_optimizer,
    next_optimizer,
    share_weights,
    stepped_by,
)
from inplacefix_rules.repairs.updates import torch_name
from inplacefix_rules.site import Proposal, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import FUNCTIONS, Place, listed, quoted


def within_a_pass(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    call = site.backward[-1]
    if not gradient_cuts.may_cut(site) or not Flow(site, call.statement).may_be_cut:
        return
    for cut in gradient_cuts.detach_stale(site):
        effect = (
            "The later loss takes that value as a constant: it no longer trains the weights that made it, and its "
            "other gradients stay as they are."
        )
        yield Proposal("detach", cut.title, effect, cut.edits)
    optimizer, cuts = next_optimizer(call), list(gradient_cuts.restrictions(call))
    stepped = stepped_by(site.at)
    if optimizer and cuts and feeds_one_optimizer(call) and not (stepped and share_weights(stepped, optimizer)):
        effect = (
            f"The later loss trains only the weights of {quoted(optimizer.text)}, at the values that the forward "
            "used, provided that their gradients pass through no weight that was stepped."
        )
        yield Proposal("own-weights", cuts[0].title, effect, cuts[0].edits)


def carried_state(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """What one pass of the loop hands to the next goes without its graph."""
    step = schedule.block[schedule.write]
    carried = sorted(_carried_by_the_loop(site, schedule) or set(_kept_by_modules(site, step.scope)))
    if not carried:
        return
    last = [each for each in schedule.block if each == step or (stored_in(each) & set(carried) and not _resets(each))][
        -1
    ]
    effect = (
        "Each loss reaches the weights only through its own pass of the loop, at the values that this pass used "
        "(truncated backpropagation)."
    )
    is_pair = len(carried) == 1 and any("lstm" in save.op for save in site.saves)
    torch, imports = torch_name(last)
    for as_several in (is_pair, not is_pair):  # a run settles which
        code = [_detaching(last, name, as_several, torch, len(carried) == 1) for name in carried]
        if (indent := edits.indentation(last)) is not None:
            change = edits.insert_after(last, (edits.newline(last) + indent).join(code))
            needed = imports if any(".is_tensor(" in line for line in code) else ()
            yield Proposal("detach", f"Detach {listed(carried)} after each step", effect, (change, *needed))


def _carried_by_the_loop(site: WriteSite, schedule: Schedule) -> set[str]:
    loops, flow = schedule.block[schedule.write].loops, Flow(site, schedule.block[schedule.backward])
    inside = [line for line in flow.lines if loops and loops[0].contains(line.place) and not line.is_header]
    if not any(line in flow.makers for line in inside):
        return set()
    made = {name for line in inside if line in flow.makers or line in flow.stale for name in line.stores}
    for later in schedule.block[schedule.backward + 1 :]:  # `previous = output`
        if isinstance(later.node, ast.Assign) and names.dotted(later.node.value) in made:
            made |= stored_in(later)
    handed_on = read_first(inside[0].place.block)
    return {name for name in made & flow.needs[inside[0].place] if name in handed_on or "." in name}


def _kept_by_modules(site: WriteSite, scope: Place) -> Iterator[str]:
    """`model.hidden`, where a method of `model` feeds `self.hidden` to the stale operation, and then replaces it."""
    for save in site.saves:
        owner = None
        for call, inner in pairwise(dropwhile(lambda frame: frame.scope != scope, save.frames)):
            method, called = inner.scope.node, names.dotted(getattr(call.node, "func", None))
            if not called or not isinstance(method, FUNCTIONS) or (owner and not f"{called}.".startswith("self.")):
                break
            called = called.removesuffix(f".{method.name}")
            owner = owner + called.removeprefix("self") if owner else called
            kept = read_first([*map(inner.at, method.body)]) & names.names_in(method, ast.Store)
            fed = kept & names.names_in(inner.node, ast.Load)
            yield from (owner + name.removeprefix("self") for name in fed if name.startswith("self."))


def _resets(statement: Place) -> bool:
    """All that it assigns is a constant, such as None."""
    values = [each.node.value for each in statement.walk() if isinstance(each.node, ast.Assign)]
    return bool(values) and all(isinstance(value, ast.Constant) for value in values)


def _detaching(place: Place, name: str, as_several: bool, torch: str, is_alone: bool) -> str:
    """A state may hold counters beside its tensors, and may have been reset to None."""
    part, is_set = names.fresh_name(place, "part"), _is_set(place, name)
    detached = f"{part}.detach() if {torch}.is_tensor({part}) else {part}"
    each, start = f"{detached} for {part} in {name}", f"{name} = " + f"None if {name} is None else " * (not is_set)
    values = (value.node for value in names.assigned_values(place.scope, name))
    if any(isinstance(value, (ast.Dict, ast.DictComp)) or names.callee(value) == "dict" for value in values):
        key = names.fresh_name(place, "key")
        return f"{start}{{{key}: {detached} for {key}, {part} in {name}.items()}}"
    if any(names.is_container(use) for use in place.scope.walk() if names.dotted(use.node) == name):
        return f"{start}[{each}]" if names.can_rebind(place, name) else f"{name}[:] = [{each}]"
    if as_several:
        return f"{start}tuple({each})"
    return f"{name} = {name}.detach()" + f" if {torch}.is_tensor({name}) else {name}" * (not (is_set and is_alone))


def _is_set(place: Place, name: str) -> bool:
    """Every pass has computed it by the end of this statement. Any call may reset an attribute."""
    stores = [each.node for each in place.block[: place.block.index(place) + 1] if name in stored_in(each)]
    is_plain = bool(stores) and isinstance(stores[-1], (ast.Assign, ast.Expr)) and "." not in name
    return is_plain and not any(isinstance(node, ast.Constant) and node.value is None for node in ast.walk(stores[-1]))


def fixed_targets(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """A forward that runs once, ahead of the steps, runs without a graph. The loop must have a forward of its own."""
    step = schedule.block[schedule.write]
    flow = Flow(site, schedule.block[schedule.backward])
    parted = [_where_it_parts(save.frames, site.backward) for save in site.saves]
    forwards = list(dict.fromkeys(frame.statement for frame in parted if frame))
    if not step.loops or not all(parted) or any(map(step.loops[0].contains, forwards)):
        return
    own = {name for line in flow.makers for name in flow.networks_in(line)}
    if (
        not forwards
        or (flow.makers and not own & flow.other_networks())
        or any("backward" in calls_in(f) for f in forwards)
    ):
        return
    change: list[edits.Edit] = []
    for statement in forwards:
        torch, imports = torch_name(statement)
        if (nested := edits.nest_under([statement], f"with {torch}.no_grad():")) is None:
            return
        change += (*imports, *nested)
    effect = (
        "Its results are constants, as old log-probabilities and targets are meant to be: only the forward inside "
        "the loop trains the weights, at their current values."
    )
    title = f"Run {listed(frame.text for frame in parted if frame)} under `torch.no_grad()`"
    yield Proposal("detach", title, effect, tuple(dict.fromkeys(change)))


def _where_it_parts(forward: tuple[Place, ...], backward: tuple[Place, ...]) -> Place | None:
    return next((ours for ours, theirs in zip(forward, backward, strict=False) if ours != theirs), None)
