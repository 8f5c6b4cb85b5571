"""Turns a call that writes to a tensor into one whose result is kept."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from inplacefix_rules.repairs import targets
from inplacefix_rules.site import Candidate, Kind, WriteSite
from inplacefix_rules.syntax import edits, names
from inplacefix_rules.syntax.edits import Edits
from inplacefix_rules.syntax.place import Place, quoted


def keeping_result(
    site: WriteSite, change: Edits, written: Sequence[Place], title: str | None = None
) -> Iterator[Candidate]:
    """`change` makes the call out of place. If its result went nowhere, it now goes to what was written."""
    chain = whole_chain(site.at)
    statement = chain.statement
    assignable = bool(written) and all(targets.can_assign(target, site) for target in written)
    assignment = ", ".join(target.text for target in written) + " = "

    def candidate(shown: Place, *all_edits: edits.Edit) -> Candidate:
        use = f"Use {quoted(edits.applied(shown, all_edits))}"
        return Candidate(Kind.OUT_OF_PLACE, title if title and all_edits == change else use, all_edits)

    if names.is_statement(chain):
        if assignable:
            yield candidate(statement, edits.prefix(statement, assignment), *change)
        return
    yield candidate(site.at, *change)
    is_assigned = isinstance(statement.node, ast.Assign) and statement.node.value is chain.node
    elsewhere = {target.text for target in written}.isdisjoint(names.names_in(statement.node, ast.Store))
    if assignable and is_assigned and elsewhere:
        bracketed = statement.end != chain.end
        yield candidate(statement, edits.prefix(statement if bracketed else chain, assignment), *change)


def whole_chain(call: Place) -> Place:
    """In `x.sub_(a).div_(b)`, every call returns `x` itself."""
    while isinstance(call.parent.node, ast.Attribute) and targets.is_inplace_call(call.parent.parent.node):
        if getattr(call.parent.parent.node, "func", None) is not call.parent.node:
            break
        call = call.parent.parent
    return call


def chain_start(place: Place) -> Place:
    """`x` for `x.sub_(a)`."""
    while targets.is_inplace_call(place.node) and (owner := names.receiver(place)):
        place = owner
    return place


def casts_back(call: Place, written: Sequence[Place]) -> Iterator[Edits]:
    """A write keeps the dtype of its target, which has to be named a second time for that."""
    if len(written) == 1 and names.can_repeat(written[0].node):
        yield edits.call_on(call, f"to({edits.as_operand(written[0])}.dtype)")
