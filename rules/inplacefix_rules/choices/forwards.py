"""Choices about the stale forward: run it again after the step, or run it on a copy of the weights."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from inplacefix_rules.repairs.flow import Flow, Line, stored_in
from inplacefix_rules.repairs.schedule import Schedule, calls_behind, calls_in, jumps
from inplacefix_rules.repairs.updates import torch_name
from inplacefix_rules.site import Proposal, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import Place, listed, quoted

_DRAWS = re.compile(r"rand|r?sample|normal_?$|uniform|multinomial|bernoulli|dropout|gumbel")
_TAKE_THE_NEXT = names.words("next __next__ pop popleft")


def forward_again(site: WriteSite, schedule: Schedule) -> Iterator[Proposal]:
    """Each backward that the step spoils gets the stale part of its loss computed anew."""
    block, step = schedule.block, quoted(site.at.text)
    failing = next(frame for frame in reversed(site.backward) if block[schedule.backward].contains(frame)).statement
    if (first := _recomputed(Flow(site, failing), schedule)) is None or any(_steps(site, each) for each in first[0]):
        return
    shown, change = first
    for statement in () if schedule.spans_iterations else block[schedule.write + 1 :]:
        if "backward" in calls_in(statement) and statement != block[schedule.backward]:
            flow = Flow(site, statement)
            # What both losses are made from is fresh already.
            if not any(line.place in shown for line in flow.stale) and (more := _recomputed(flow, schedule)):
                change += more[1]
    results = listed(sorted(stored_in(shown[-1]))) or quoted(shown[-1].text)
    when = "in every pass of the loop" if schedule.spans_iterations else f"after {step}"
    draws = any(_DRAWS.match(name) for each in shown for name in calls_behind(each))
    effect = (
        f"{quoted(failing.text)} reaches the same weights, but the lines that run again use their values after {step}. "
        f"Results that are not computed again stay as they were before it{'; random numbers are drawn anew' * draws}."
    )
    yield Proposal("forward-again", f"Run the forward for {results} {when}", effect, change)


def _steps(site: WriteSite, forward: Place) -> bool:
    """Whether the forward takes the step itself, as a loss that trains its own critic does."""
    return any(map(forward.contains, site.frames))


def _recomputed(flow: Flow, schedule: Schedule) -> tuple[list[Place], edits.Edits] | None:
    lines, write = flow.lines, schedule.block[schedule.write]
    at = len(lines) - 1
    while at and _may_follow(lines[at - 1], flow, lines[at].place):
        at -= 1
    anchor, earlier = lines[at].place, lines[:at]
    again = [line for line in earlier if line in flow.stale]
    if not any(line in flow.makers for line in again):
        return None
    if schedule.spans_iterations and not (anchor.loops and again[0].place.start < write.loops[0].start):
        return None
    again = [line for line in earlier if line in again or _starts_a_total(line, again, flow)]
    if any(line.is_header or line.updates or jumps(line.place) for line in again):
        return None
    moved = _movable(again, earlier, anchor)
    takes_more = any(calls_in(line.place) & _TAKE_THE_NEXT for line in again if line not in moved)
    if takes_more or not _sees_the_same_inputs(again, moved, earlier, anchor):
        return None
    places = [line.place for line in again]
    copy, removals = edits.copy_above(places, anchor), [edits.remove(line.place) for line in moved]
    return (places, (copy, *filter(None, removals))) if copy and all(removals) else None


def _may_follow(line: Line, flow: Flow, statement: Place) -> bool:
    """The new forward goes above the rest of its loss, and above `zero_grad`."""
    if line.is_header or line.place not in statement.block or line in flow.makers:
        return False
    return calls_in(line.place) == {"zero_grad"} or (line in flow.stale and not line.updates)


def _starts_a_total(line: Line, again: Sequence[Line], flow: Flow) -> bool:
    """`total = 0` or `parts = []`, which a stale statement adds to."""
    value = line.place.node.value if isinstance(line.place.node, ast.Assign) else None
    is_empty = isinstance(value, (ast.Constant, ast.List, ast.Dict)) and not line.loads
    return is_empty and line in flow.feeding and any(line.stores & each.stores for each in again)


def _movable(again: Sequence[Line], earlier: Sequence[Line], anchor: Place) -> list[Line]:
    """Those whose first run nothing would use. A forward also updates statistics, so it should not run for nothing."""
    moved: list[Line] = []
    for line in reversed(again):
        staying = [each for each in earlier[earlier.index(line) + 1 :] if each not in moved]
        is_used = any(line.stores & (each.loads | each.graphs) or jumps(each.place) for each in staying)
        is_shared = any("." in name for name in line.stores)  # any call in between may read an attribute
        if line.place in anchor.block and not is_used and not is_shared:
            moved.append(line)
    return moved


def _sees_the_same_inputs(again: Sequence[Line], moved: Sequence[Line], earlier: Sequence[Line], anchor: Place) -> bool:
    """And overwrites nothing that is still read."""
    rest = anchor.block[anchor.block.index(anchor) :]
    read_later = {name for statement in rest for name in names.names_in(statement.node, ast.Load)}
    fresh: set[str] = set()
    for line in again:
        staying = [each for each in earlier[earlier.index(line) :] if each not in moved]
        loops = {name for loop in anchor.loops if not loop.contains(line.place) for name in stored_in(loop)}
        changed = loops.union(*(each.stores for each in staying))
        own = line.stores if hasattr(line.place.node, "body") else set()  # a block's temporaries
        own = own - set().union(*(each.stores for each in earlier[: earlier.index(line)]))
        if (line.loads - fresh - own) & changed:
            return False
        fresh |= line.stores
    for name in fresh & read_later:
        last = next(line for line in reversed(earlier) if name in line.stores)
        if last not in again or any(name in stored_in(loop) for loop in anchor.loops if not loop.contains(last.place)):
            return False
    return True


def old_weights(site: WriteSite) -> Iterator[Proposal]:
    """The forward saves copies, which no step overwrites. Gradients flow through them to the weights."""
    calls = [_module_call(save.frames, save.op) for save in site.saves]
    change: list[edits.Edit] = []
    for call in dict.fromkeys(calls):
        if call is None or not isinstance(call.node, ast.Call) or _steps(site, call):
            return
        torch, imports = torch_name(call)
        model, name, weight = call.at(call.node.func), names.fresh_name(call, "n", "key"), names.fresh_name(call, "w")
        copies = f"{{{name}: {weight}.clone() for {name}, {weight} in {model.text}.named_parameters()}}"
        comma = "," if len(call.node.args) == 1 else ""
        change += (
            *imports,
            edits.prefix(model, f"{torch}.func.functional_call("),
            edits.suffix(model, f", {copies}, "),
        )
        change += (*[edits.suffix(call.at(call.node.args[0]), comma)] * len(comma), edits.suffix(call, ")"))
    if change:
        title = f"Run {listed(call.text for call in calls if call)} on a copy of the weights (torch 2.0 or newer)"
        effect = (
            "Every step stays where it is, and the later loss gives the same weights the gradients at the values that "
            "the forward used, although they have moved on by then (in meta-learning, the first-order method)."
        )
        yield Proposal("old-weights", title, effect, tuple(dict.fromkeys(change)))


def _module_call(frames: Sequence[Place], op: str) -> Place | None:
    """The outermost call of a module, if it has only plain arguments."""
    for call, inner in zip(frames, (*frames[1:], None), strict=True):
        node = call.node
        if not isinstance(node, ast.Call) or not names.can_repeat(node.func) or names.callee(node) == "forward":
            continue
        is_method = names.callee(node) == op and names.root_name(node) != "self" and "." in call.at(node.func).text
        is_layer = inner is None and not is_method and names.root_name(node) not in call.source.imported
        if is_layer or (inner and getattr(inner.scope.node, "name", "") == "forward"):
            is_plain = node.args and not node.keywords and not any(isinstance(each, ast.Starred) for each in node.args)
            ends_plainly = is_plain and call.source.text[call.at(node.args[-1]).end : call.end].strip() == ")"
            return call if ends_plainly else None
    return None
