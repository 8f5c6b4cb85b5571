"""The choices for a step between a forward and its backward, the usual one first."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from inplacefix_rules.choices import cuts, forwards, steps
from inplacefix_rules.repairs import updates
from inplacefix_rules.repairs.schedule import Schedule
from inplacefix_rules.site import Proposal, WriteSite


def step_choices(site: WriteSite) -> Iterator[Proposal]:
    schedule, restores = Schedule.of(site), site.op == "load_state_dict"
    yield from forwards.old_weights(site) if restores else ()  # the adapted weights are what such a loss is about
    ways: tuple[Callable[[WriteSite, Schedule], Iterator[Proposal]], ...]
    if schedule and schedule.spans_iterations:
        ways = (cuts.carried_state, cuts.fixed_targets, forwards.forward_again, steps.step_once)
    else:
        ways = (forwards.forward_again, steps.step_later, steps.swap_updates, steps.step_once, cuts.within_a_pass)
    found = [proposal for way in ways if schedule for proposal in way(site, schedule)]
    found += () if restores else forwards.old_weights(site)
    yield from sorted(found, key=lambda proposal: proposal.name == "merge-losses")


def update_choices(site: WriteSite) -> Iterator[Proposal]:
    """For a write of any spelling, which may be a step written by hand."""
    return step_choices(site) if updates.is_weight_update(site) else iter(())
