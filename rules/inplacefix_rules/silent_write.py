"""IPF009: a write that torch does not notice"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from inplacefix_rules.repairs import updates
from inplacefix_rules.repairs.advice import general_advice, step_advice
from inplacefix_rules.repairs.ladder import ladder, training_edits
from inplacefix_rules.rule import Rule
from inplacefix_rules.site import Candidate, WriteSite


def candidates(site: WriteSite) -> Iterator[Candidate]:
    # The program runs as it is, and any repair changes its gradients: only a run can show that they were wrong.
    found = training_edits(site) if site.op == "step" else ladder(site)
    return (replace(candidate, needs_run=True) for candidate in found)


def advice(site: WriteSite) -> Iterator[str]:
    return step_advice(site) if site.op == "step" or updates.is_weight_update(site) else general_advice(site)


RULE = Rule(
    code="IPF009",
    name="silent-write",
    summary="Backward reads an overwritten value and computes wrong gradients, with no error.",
    explanation="""
        Writes through `.data`, fused optimizers and writes inside a non-reentrant checkpoint get past torch's check.
        `inplacefix trace` and `apply --run` report one only when backward really reads a value that has changed.
    """,
    example="""
         import torch

         x = torch.randn(4, requires_grad=True)
         y = torch.sigmoid(x)
        +y = y.clone()
         y.data.clamp_(0.4, 0.6)
         y.sum().backward()
    """,
    repairs="""
        The write or the save is given a copy, so that backward sees the value that the forward used. The forward
        values stay the same and the gradients change, so the edit is written only when a run has verified it.
    """,
    candidates=candidates,
    advice=advice,
)
