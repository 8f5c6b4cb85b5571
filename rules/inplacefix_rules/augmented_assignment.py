"""IPF001: `x += y`"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix_rules.repairs import targets
from inplacefix_rules.repairs.ladder import ladder
from inplacefix_rules.rule import Rule
from inplacefix_rules.site import Candidate, Kind, WriteSite
from inplacefix_rules.syntax import concrete, edits, names
from inplacefix_rules.syntax.place import quoted

_LEVELS = (
    (ast.BitOr,),
    (ast.BitXor,),
    (ast.BitAnd,),
    (ast.LShift, ast.RShift),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.Pow,),
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_LOOSE = (ast.IfExp, ast.BoolOp, ast.Compare, ast.Lambda, ast.Tuple, ast.Yield, ast.YieldFrom)


def candidates(site: WriteSite) -> Iterator[Candidate]:
    return ladder(site, _out_of_place(site))


def _out_of_place(site: WriteSite) -> Iterator[Candidate]:
    statement = site.at
    if not isinstance(statement.node, ast.AugAssign):
        return
    target = statement.at(statement.node.target)
    # The source may not say whether `xs` in `xs[i]` is a list. For a tensor, the new form would still write.
    unsure = bool(targets.indexed(target)) and names.can_repeat(target.node) and not targets.is_element(target)
    if not (unsure or targets.can_assign(target, site)) or not (parts := concrete.augmented_parts(statement)):
        return
    text = statement.source.text
    operator = text[parts.operator.start : parts.operator.stop - 1]
    space = " " if text[parts.operator.start - 1].isspace() or text[parts.operator.stop].isspace() else ""
    brackets = not parts.bracketed and _needs_brackets(statement.node)
    for converts in (False, True):
        head = f"={space}{'(' * converts}{target.text}{space}{operator}"
        tail = ")" * brackets + f").to({target.text}.dtype)" * converts
        change = (
            edits.splice(statement, parts.operator.start, parts.operator.stop, head),
            *([edits.splice(statement, parts.value.start, parts.value.start, "(")] if brackets else []),
            *([edits.splice(statement, parts.value.stop, parts.value.stop, tail)] if tail else []),
        )
        yield Candidate(Kind.OUT_OF_PLACE, f"Use {quoted(edits.applied(statement, change))}", change, is_guess=unsure)


def _needs_brackets(statement: ast.AugAssign) -> bool:
    match statement.value:
        case ast.BinOp(op=operator):
            # Also at the same level: floating-point addition is not associative.
            return _PRECEDENCE[type(operator)] <= _PRECEDENCE[type(statement.op)]
        case ast.UnaryOp(op=operator):
            return isinstance(operator, ast.Not)
    return isinstance(statement.value, _LOOSE)


RULE = Rule(
    code="IPF001",
    name="augmented-assignment",
    summary="`x += y` overwrites a tensor that backward needs.",
    explanation="""
        On a tensor, `+=`, `*=` and the other augmented assignments write into the existing storage. That fails if an
        earlier operation saved the tensor. ReLU, sigmoid, tanh and softmax save their result, so the usual residual
        connection breaks as soon as the branch ends in one of them.
    """,
    example="""
         import torch
         from torch import nn

         layer = nn.Linear(4, 4)
         x = torch.randn(2, 4)
         out = torch.relu(layer(x))
        -out += x
        +out = out + x
         out.sum().backward()
    """,
    repairs="""
        The right-hand side gets brackets where it needs them. If the two sides may differ in dtype, the repair is
        `x = (x + y).to(x.dtype)`. A part of a tensor (`x[:, 0] += y`) has no out-of-place form, so the tensor is
        copied first. If other code must see the write, the copy goes to the save instead.
    """,
    candidates=candidates,
)
