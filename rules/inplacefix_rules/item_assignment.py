"""IPF004: `x[i] = y`"""

from inplacefix_rules.repairs.ladder import ladder
from inplacefix_rules.rule import Rule

RULE = Rule(
    code="IPF004",
    name="item-assignment",
    summary="`x[i] = y` overwrites a tensor that backward needs.",
    explanation="""
        Torch counts writes per storage, not per element. Assigning to one row therefore spoils every save of the
        tensor and of its views, even of rows that do not change.
    """,
    example="""
         import torch

         x = torch.randn(4, 4, requires_grad=True)
         heat = torch.sigmoid(x)
        +heat = heat.clone()
         heat[:, 0] = 0
         heat.sum().backward()
    """,
    repairs="""
        The tensor is copied once, before the first write or before the loop that holds it. Where the same statement
        or loop reads one part and writes another, the part that is read is copied: `h[t + 1] = cell(h[t].clone())`.
        `torch.where` is not used, because it can give NaN gradients where the assignment does not.
    """,
    candidates=ladder,
)
