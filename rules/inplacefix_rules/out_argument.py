"""IPF005: `torch.add(a, b, out=x)`"""

from __future__ import annotations

from collections.abc import Iterator

from inplacefix_rules.repairs.ladder import ladder
from inplacefix_rules.repairs.rebinding import casts_back, keeping_result
from inplacefix_rules.rule import Rule
from inplacefix_rules.site import Candidate, WriteSite
from inplacefix_rules.syntax import concrete, edits, names

# These take their dtype and device from `out`.
_FACTORIES = names.words("arange empty eye full linspace logspace normal ones rand randint randn randperm range zeros")


def candidates(site: WriteSite) -> Iterator[Candidate]:
    return ladder(site, _out_of_place(site))


def _out_of_place(site: WriteSite) -> Iterator[Candidate]:
    call = site.at
    outs = names.keyword(call, "out")
    if not outs or names.callee(call.node) in _FACTORIES or not (gone := concrete.keyword_extent(call, "out")):
        return
    written = names.elements(outs[0])
    for cast in ((), *casts_back(call, written)):
        yield from keeping_result(site, (edits.splice(call, gone.start, gone.stop, ""), *cast), written)


RULE = Rule(
    code="IPF005",
    name="out-argument",
    summary="A call with `out=x` overwrites a tensor that backward needs.",
    explanation="""
        `out=` reuses a tensor's storage. In a loop that refills a mask or an index, every earlier pass has saved the
        tensor that the next one overwrites.
    """,
    example="""
         import torch

         state = torch.randn(3, requires_grad=True)
         lengths = torch.tensor([1, 2, 3])
         running = torch.ones(3, dtype=torch.bool)
         for t in range(3):
        -    torch.gt(lengths, t, out=running)
        +    running = torch.gt(lengths, t)
             state = torch.where(running, state * 2, state)
         state.sum().backward()
    """,
    repairs="""
        The result is assigned instead. Factories such as `torch.randn(..., out=x)` take their dtype and device from
        `x`, so they write to a copy. A module's buffer keeps being written, and the copy goes to the save.
    """,
    candidates=candidates,
)
