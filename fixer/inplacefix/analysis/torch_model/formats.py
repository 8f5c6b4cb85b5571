"""Which operations are known to keep a tensor's dtype and strides. A test holds these lists against torch."""

from __future__ import annotations


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Out of place, these lay their result out as their first operand is, and autocast leaves them alone.
_PLAIN_POINTWISE = words(
    """abs add sub mul div neg clamp clamp_min clamp_max lerp sqrt sigmoid tanh sin cos erf floor ceil round trunc frac
    sign nan_to_num remainder fmod floor_divide relu relu6 leaky_relu elu selu celu gelu silu mish hardtanh hardswish
    hardsigmoid threshold dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout eq ne lt le gt ge
    bitwise_and bitwise_or bitwise_xor bitwise_not logical_and logical_or logical_xor logical_not maximum minimum"""
)
KEEP_STRIDES = _PLAIN_POINTWISE | words("addcmul addcdiv exp expm1 log log2 log10 log1p pow reciprocal rsqrt square")
KEEP_DTYPE_UNDER_AUTOCAST = _PLAIN_POINTWISE | words(
    "clone batch_norm masked_fill where cat mean max_pool2d avg_pool2d"
)
GIVE_CONTIGUOUS = words("linear bmm softmax log_softmax embedding masked_fill tril triu cumsum")
WIDEN_INTEGERS = words("cumsum cumprod")
# Their result has the dtype of their first operand, where others promote.
IGNORE_OTHER_DTYPES = words("batch_norm instance_norm masked_fill gather index_select index scatter scatter_add")

# Views that show every element of their base, and among them those that keep its order.
RESHAPING = words("view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze")
WITHOUT_GAPS = RESHAPING | words("t transpose permute movedim rearrange")
