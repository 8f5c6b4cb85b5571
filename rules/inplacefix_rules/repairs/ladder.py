"""The order in which repairs are tried."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from inplacefix_rules.repairs import gradient_cuts, installed, reordering, targets, updates
from inplacefix_rules.repairs.copy_at_save import copy_at_saves
from inplacefix_rules.repairs.copy_before import copy_at_write, copy_in_callers
from inplacefix_rules.repairs.flow import Flow
from inplacefix_rules.repairs.split_views import separate_views
from inplacefix_rules.site import Candidate, Fault, Holder, WriteSite


def ladder(site: WriteSite, out_of_place: Iterable[Candidate] = (), is_flag: bool = False) -> Iterator[Candidate]:
    """A rule supplies its own out-of-place forms; the other rungs are the same for all."""
    if site.fault is Fault.NONE:
        yield from out_of_place
    elif installed.is_out_of_reach(site):
        yield from installed.at_construction(site, is_flag)
    elif updates.is_leaf_update(site) or updates.is_initialisation(site):
        yield from updates.without_gradients(site)
    elif updates.is_weight_update(site):
        yield from training_edits(site)
    else:
        is_state = site.fault is Fault.SAVED and site.holder is not Holder.VALUE
        # Rebinding an attribute strands whoever else holds the old tensor, so it comes after the other copies.
        is_attribute = any(isinstance(targets.holder(place).node, ast.Attribute) for place in targets.written(site))
        copy_late = is_state or (is_attribute and site.fault is Fault.SAVED)
        yield from () if is_state else out_of_place
        yield from () if copy_late else copy_at_write(site)
        yield from () if is_state else copy_in_callers(site)
        yield from separate_views(site)
        yield from copy_at_saves(site)
        yield from installed.at_construction(site, is_flag)
        if site.holder is Holder.PARAMETER or is_state:
            yield from updates.without_gradients(site)
            yield from reordering.delay_write(site)
        yield from out_of_place if is_state else ()
        yield from copy_at_write(site) if copy_late else ()
        yield from updates.without_gradients(site)
        yield from (replace(move, is_guess=True) for move in reordering.delay_write(site))


def training_edits(site: WriteSite) -> Iterator[Candidate]:
    """For a step between a forward and its backward. Each is right only if no gradient that is used changes."""
    may_cut = gradient_cuts.may_cut(site)
    restrictions = list(gradient_cuts.restrict_backward(site)) if may_cut else []
    delays = list(reordering.delay_write(site))
    cuts = [*gradient_cuts.detach_stale(site), *restrictions[:1]] if may_cut else []
    # A delayed step must not also pick up the gradients of the backward that it now follows.
    restricted_delays = [
        replace(delay, title=f"{delay.title}. {restriction.title}", edits=(*delay.edits, *restriction.edits))
        for restriction in restrictions
        for delay in delays[:1]
    ]
    # Each try costs a run, so the likeliest goes first.
    likely = cuts if cuts and Flow(site, site.backward[-1].statement).may_be_cut else []
    may_be_frozen = "requires_grad" in site.at.source.text
    moves = [*(delays if may_be_frozen or not restrictions else ()), *restricted_delays[:1]]
    rest = [*reordering.advance_backward(site), *cuts, *delays, *restricted_delays, *restrictions]
    yield from dict.fromkeys([*likely, *moves, *rest])
