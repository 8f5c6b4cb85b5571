"""Stops a backward short of weights whose gradients no optimizer would use."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix_rules.repairs import targets
from inplacefix_rules.repairs.schedule import Schedule, next_optimizer, stepped_by
from inplacefix_rules.site import Candidate, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place, quoted

BACKWARDS = ("backward", "manual_backward")
_NOT_A_TENSOR = frozenset({"detach", "size", "shape", "item", "device", "dtype", "data", "backward"})


def may_cut(site: WriteSite) -> bool:
    """Where one optimizer takes every step, it uses whatever gradient would be cut."""
    stepped = stepped_by(site.at)
    following = next_optimizer(site.backward[-1]) if site.backward else None
    if stepped is None or following is None or stepped.text != following.text:
        return bool(site.backward)
    name = names.root_name(stepped.node)
    in_loops = (names.names_in(loop.node, ast.Store) for loop in stepped.loops)
    return (name != "self" and name in names.parameters(stepped.scope)) or any(name in bound for bound in in_loops)


def detach_stale(site: WriteSite) -> Iterator[Candidate]:
    """Where the results of the stale forward enter the later loss, they enter without their graph."""
    schedule = Schedule.of(site)
    if schedule and schedule.spans_iterations:
        return
    makers = [frame.statement for save in site.saves for frame in save.frames]
    stale = {(None if "." in name else maker.scope, name) for maker in makers for name in _assigned(maker)}
    uses = [use for call in site.backward for use in _stale_inputs(call, stale, makers)]
    above = (call for each in (schedule.block[: schedule.write + 1] if schedule else ()) for call in each.walk())
    shared = (_stale_inputs(call, stale, makers) for call in above if names.callee(call.node) in BACKWARDS)
    if uses and set(uses).isdisjoint(use for each in shared for use in each):  # or the earlier loss is cut too
        change = tuple(edit for use in dict.fromkeys(uses) for edit in edits.call_on(use, "detach()"))
        shown = " and ".join(dict.fromkeys(quoted(f"{use.text}.detach()") for use in uses))
        yield Candidate(Kind.TRAINING, f"Use {shown} in the later loss", change, needs_run=True)


def _assigned(statement: Place) -> set[str]:
    return names.names_in(statement.node, ast.Store) if isinstance(statement.node, ast.Assign) else set()


def _stale_inputs(call: Place, stale: set[tuple[Place | None, str]], makers: list[Place]) -> Iterator[Place]:
    """Follow the loss back through the assignments of its function."""
    needed = names.names_in(call.node, ast.Load)
    assignments = [p for p in names.own_nodes(call.scope) if isinstance(p.node, (ast.Assign, ast.AugAssign))]
    earlier = sorted((p for p in assignments if p.end <= call.start), key=lambda place: -place.start)
    for statement in (call, *earlier):
        stored = names.names_in(statement.node, ast.Store)
        if statement != call and (statement in makers or needed.isdisjoint(stored)):
            continue
        if isinstance(statement.node, ast.Assign):
            needed -= stored
        for use in statement.walk():
            name = names.dotted(use.node)
            if name and isinstance(getattr(use.node, "ctx", None), ast.Load) and _carries_graph(use):
                own = [maker for maker in makers if maker.scope == call.scope and name in _assigned(maker)]
                if {(None, name), (call.scope, name)} & stale and not (own and all(use.end < m.start for m in own)):
                    yield use.parent if isinstance(use.parent.node, ast.Subscript) else use
                else:
                    needed.add(name)


def _carries_graph(use: Place) -> bool:
    return not (isinstance(use.parent.node, ast.Attribute) and use.parent.node.attr in _NOT_A_TENSOR)


def restrict_backward(site: WriteSite) -> Iterator[Candidate]:
    """`backward(inputs=...)` goes only as far as the parameters of the optimizer that steps next."""
    for call in site.backward[-1:]:
        yield from restrictions(call)


def restrictions(call: Place) -> Iterator[Candidate]:
    if not isinstance(call.node, ast.Call) or names.callee(call.node) not in BACKWARDS:
        return
    optimizer = next_optimizer(call)
    if optimizer is None or not names.can_repeat(optimizer.node):
        return
    if names.keyword(call, "inputs") or names.keyword(call, None):
        return
    p, group = names.fresh_name(call, "p", "param"), names.fresh_name(call, "group", "param_group")
    general = f'[{p} for {group} in {optimizer.text}.param_groups for {p} in {group}["params"] if {p}.requires_grad]'
    for inputs in filter(None, (_as_constructed(optimizer), general)):
        title = f"Let backward reach only the parameters of {quoted(optimizer.text)}"
        yield Candidate(Kind.TRAINING, title, (edits.add_argument(call, f"inputs={inputs}"),), needs_run=True)


def _as_constructed(optimizer: Place) -> str | None:
    """`list(net.parameters())`, if the file builds the optimizer from just that and freezes nothing."""
    owner, _, last = optimizer.text.rpartition(".")
    found = set()
    for place in optimizer.at(optimizer.source.tree).walk():
        match place.node:
            case ast.Assign(targets=[target], value=ast.Call(args=[ast.Call(args=[]) as given, *_])):
                if names.dotted(target) == (f"self.{last}" if owner else last) and names.callee(given) == "parameters":
                    visible = owner or place.scope in (optimizer.scope, place.at(place.source.tree))
                    found.add(place.at(given).text if visible and targets.may_be_alias(place.at(given)) else "")
    if len(found) != 1 or "requires_grad" in optimizer.source.text:
        return None
    [parameters] = found
    if owner:
        return f"list({owner}{parameters.removeprefix('self')})" if parameters.startswith("self.") else None
    return parameters and f"list({parameters})"
