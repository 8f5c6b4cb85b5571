"""Every rule, by code: the `RULE` of each module in this folder that has one."""

from importlib import import_module
from pkgutil import iter_modules

import inplacefix_rules
from inplacefix_rules.rule import Rule

_MODULES = [import_module(found.name) for found in iter_modules(inplacefix_rules.__path__, "inplacefix_rules.")]
RULES: dict[str, Rule] = dict(sorted((each.RULE.code, each.RULE) for each in _MODULES if hasattr(each, "RULE")))
