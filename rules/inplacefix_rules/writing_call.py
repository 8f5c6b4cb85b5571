"""IPF007: a call that writes, where no syntax shows it"""

from inplacefix_rules.repairs.ladder import ladder
from inplacefix_rules.rule import Rule

RULE = Rule(
    code="IPF007",
    name="writing-call",
    summary="A call overwrites a tensor that backward needs, although nothing in its spelling says so.",
    explanation="""
        `dist.all_reduce(x)` writes into its argument, `nn.Embedding(max_norm=...)` rescales its own weight at every
        call, and library code may do the like. The finding is at the innermost call in your code.
    """,
    example="""
         import torch
         from torch import nn

         table = nn.Embedding(5, 3, max_norm=1.0)
         query = torch.randn(3, requires_grad=True)
        -scores = table.weight @ query
        +scores = table.weight.clone() @ query
         rows = table(torch.tensor([1, 2]))
         (scores.sum() + rows.sum()).backward()
    """,
    repairs="""
        The call or the saving operation is given a copy. If a run shows that nothing changes, the call may instead
        be moved below the backward. A dependency is never edited: where a write is inside an installed model, the model
        is passed to `inplacefix.out_of_place`, once a run has verified that.
    """,
    candidates=ladder,
)
