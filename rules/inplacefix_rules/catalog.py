"""Every rule, by code."""

from inplacefix_rules import (
    augmented_assignment,
    buffer_broadcast,
    early_step,
    inplace_flag,
    item_assignment,
    out_argument,
    silent_write,
    underscore_method,
    writing_call,
)

_MODULES = (
    augmented_assignment,
    inplace_flag,
    underscore_method,
    item_assignment,
    out_argument,
    early_step,
    writing_call,
    buffer_broadcast,
    silent_write,
)
RULES = {module.RULE.code: module.RULE for module in _MODULES}
