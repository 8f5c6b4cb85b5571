"""Lets the write go to a copy. That keeps dtype, layout and indexing, whatever the write is."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from inplacefix_rules.repairs import targets
from inplacefix_rules.repairs.rebinding import whole_chain
from inplacefix_rules.site import Candidate, Fault, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.place import FUNCTIONS, Place, quoted


def copy_at_write(site: WriteSite) -> Iterator[Candidate]:
    written = targets.written(site)
    is_guess = len(written) > 1
    for target in written:
        if isinstance(site.at.node, ast.Call) and _result_is_used(site.at):
            yield _copy_in_passing(target, site.at, is_guess)
        holder = targets.holder(target)
        if targets.can_assign(holder, site):
            yield from _rebind(site, site.at, holder, is_guess)
        else:
            yield from _copy_in_hook(site, holder)


def copy_in_callers(site: WriteSite) -> Iterator[Candidate]:
    """A helper that is there to change its argument keeps doing so, and its caller hands it a copy."""
    for written in targets.written(site)[:1]:
        target: Place | None = written
        for call in reversed(site.frames[:-1]):
            target = target and names.argument_for(targets.base(target), call)
            if target is None:
                return
            if _result_is_used(call) and not _saves_within(site, call):
                yield _copy_in_passing(target, call, is_guess=True)
            holder = targets.holder(target)
            if isinstance(holder.node, ast.Name) and targets.can_assign(holder, replace(site, frames=(call,))):
                yield from _rebind(site, call, holder, is_guess=True)


def _result_is_used(call: Place) -> bool:
    return not names.is_statement(whole_chain(call))


def _copy_in_passing(target: Place, call: Place, is_guess: bool) -> Candidate:
    change = edits.call_on(target, "clone()")
    title = f"Write to a copy: {quoted(edits.applied(call, change))}"
    return Candidate(Kind.COPY_BEFORE, title, change, is_guess=is_guess)


def _rebind(site: WriteSite, write: Place, holder: Place, is_guess: bool) -> Iterator[Candidate]:
    if _saves_within(site, write.statement):
        return  # the save would get the copy too
    code = f"{holder.text} = {holder.text}.clone()"
    loop = _loop_to_precede(site, write, holder)
    for spot in (loop, write) if loop else (write,):
        if edit := edits.insert_before(spot, code):
            title = f"Add {quoted(code)} before the {'loop' if spot == loop else 'write'}"
            yield Candidate(Kind.COPY_BEFORE, title, (edit,), is_guess=is_guess)


def _loop_to_precede(site: WriteSite, write: Place, holder: Place) -> Place | None:
    """The outermost loop that one copy can serve: it neither saves the tensor nor changes what `holder` means."""
    found = None
    needed = names.names_in(holder.node, ast.Load) | {holder.text}
    for loop in write.loops:
        always_runs = write.statement.parent == loop or write.statement.parent == found
        if _saves_within(site, loop) or needed & names.names_in(loop.node, ast.Store):
            break
        # Under a condition, the name might be None or unbound when the loop starts.
        if not always_runs and _is_tested(write, loop, holder):
            break
        found = loop
    return found


def _is_tested(write: Place, loop: Place, holder: Place) -> bool:
    tests = (place.node.test for place in write.ancestors() if isinstance(place.node, ast.If) and loop.contains(place))
    surely_bound = any(place.parent.parent.contains(loop) for place in names.bindings(write.scope, holder.text))
    return not surely_bound or any(holder.text in names.names_in(test, ast.Load) for test in tests)


def _saves_within(site: WriteSite, place: Place) -> bool:
    """Whether a save happens during `place`. A save in the very same call belongs to an earlier run of it."""
    frames = (frame for save in site.saves for frame in save.frames if frame != site.at or place != site.at.statement)
    return site.fault is not Fault.LEAF and any(map(place.contains, frames))


def _copy_in_hook(site: WriteSite, holder: Place) -> Iterator[Candidate]:
    """A forward hook that changes its output in place can return a new one instead."""
    hook = holder.scope
    if not isinstance(hook.node, FUNCTIONS) or names.parameters(hook)[-1:] != [holder.text]:
        return
    registers = "register_forward_hook" in hook.source.text and len(names.parameters(hook)) in (3, 4)
    if not registers or any(isinstance(place.node, ast.Return) for place in names.own_nodes(hook)):
        return
    code = f"{holder.text} = {holder.text}.clone()"
    copy = edits.insert_before(site.at, code)
    result = edits.insert_after(hook.at(hook.node.body[-1]), f"return {holder.text}")
    if copy:
        title = f"Add {quoted(code)} before the write, and return the copy from the hook"
        yield Candidate(Kind.COPY_BEFORE, title, (copy, result))
