"""IPF003: `x.relu_()`"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix_rules import inplace_flag
from inplacefix_rules.repairs import targets
from inplacefix_rules.repairs.ladder import ladder
from inplacefix_rules.repairs.rebinding import casts_back, chain_start, keeping_result
from inplacefix_rules.rule import Rule
from inplacefix_rules.site import Candidate, WriteSite
from inplacefix_rules.syntax import edits, names

# Those whose name without the underscore computes the same thing. `bernoulli`, `resize` and `detach` do not.
SAME_DTYPE = names.words(
    """abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr arccos arccosh arcsin arcsinh arctan arctan2
    arctanh asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min clip copysign cos cosh cumprod cumsum deg2rad digamma
    div divide erf erfc erfinv exp exp2 expm1 fix floor floor_divide fmod frac gcd heaviside hypot i0 igamma igammac
    index_add index_copy index_fill index_put index_reduce lcm ldexp lerp lgamma log log10 log1p log2 logit masked_fill
    masked_scatter mul multiply mvlgamma nan_to_num neg negative nextafter polygamma pow put rad2deg reciprocal relu
    remainder renorm round rsqrt scatter scatter_add scatter_reduce sgn sigmoid sign sin sinc sinh sqrt square squeeze
    sub subtract swapaxes swapdims t tan tanh transpose tril triu true_divide trunc unsqueeze xlogy"""
)
OTHER_DTYPE = names.words(
    """eq ne lt le gt ge less less_equal greater greater_equal not_equal logical_and logical_not logical_or logical_xor
    float_power"""
)
FUNCTIONS_ONLY = names.words(
    """alpha_dropout celu dropout elu feature_alpha_dropout feature_dropout hardtanh leaky_relu rrelu selu
    threshold"""
)


def candidates(site: WriteSite) -> Iterator[Candidate]:
    return ladder(site, _out_of_place(site))


def _out_of_place(site: WriteSite) -> Iterator[Candidate]:
    if site.flag:  # the user's own layer, which writes only when asked to
        yield from inplace_flag.switch_off(site)
    call = site.at
    if not isinstance(call.node, ast.Call) or not isinstance(call.node.func, ast.Attribute):
        return
    twin = call.node.func.attr.removesuffix("_")
    twins = SAME_DTYPE | OTHER_DTYPE | (frozenset() if names.receiver(call) else FUNCTIONS_ONLY)
    written = [chain_start(place) for place in targets.written(site)[:1]]
    if twin not in twins or not targets.is_inplace_call(call.node) or not written:
        return
    name_end = call.at(call.node.func).end
    for cast in (*([] if twin in OTHER_DTYPE else [()]), *casts_back(call, written)):
        yield from keeping_result(site, (edits.splice(call, name_end - 1, name_end, ""), *cast), written)


RULE = Rule(
    code="IPF003",
    name="underscore-method",
    summary="A method such as `x.relu_()` overwrites a tensor that backward needs.",
    explanation="""
        Tensor methods and torch functions whose names end in an underscore write into their first operand. That
        includes `unsqueeze_` and `transpose_`, which change no value but still count as a write. Labels, masks and
        indices are saved too, although they need no gradient.
    """,
    example="""
         import torch

         scores = torch.randn(2, 4, requires_grad=True)
         padding = torch.tensor([False, False, False, True])
         weights = scores.softmax(dim=-1)
        -weights.masked_fill_(padding, 0.0)
        +weights = weights.masked_fill(padding, 0.0)
         weights.square().sum().backward()
    """,
    repairs="""
        The underscore is dropped, and a result that went nowhere is assigned. Comparisons such as `gt_` get
        `.to(x.dtype)`. Methods with no out-of-place twin (`copy_`, `zero_`, `fill_`, `normal_`) write to a copy. A
        name from an outer function is never rebound, and nor is a parameter of a module.
    """,
    candidates=candidates,
)
