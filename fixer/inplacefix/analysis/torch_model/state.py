"""Puts the model of torch into the interpreter."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache

# These are imported for what they register.
from inplacefix.analysis.interpreter import command_line, configuration  # noqa: F401
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Object
from inplacefix.analysis.interpreter.functions import Function, decorator_name
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.analysis.torch_model import custom_functions, methods, sketched, torch_names  # noqa: F401
from inplacefix.analysis.torch_model.modules import MODULE
from inplacefix.analysis.torch_model.observer import TensorObserver
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.tape import Switch, TapedState
from inplacefix.analysis.torch_model.training import LIGHTNING_MODULE

sketched.plug_in()
_UNCHANGED = nullcontext()


class TorchState(TapedState):
    unwatched = TensorObserver()

    def unknown(self, *parts: object) -> Unknown:
        return Unknown(hash(parts))

    def opaque(self, *parts: object) -> Opaque:
        return Opaque(hash(parts))

    def modes(self, function: Object | None) -> AbstractContextManager[object]:
        if not isinstance(function, Function):
            return self.tape.switched(Switch.GRAD, True)
        if not _may_switch(function.decorators):
            return _UNCHANGED
        stack = ExitStack()
        for decorator in getattr(function.node, "decorator_list", ()):
            if mode := _mode(decorator):
                stack.enter_context(self.tape.switched(*mode))
        return stack

    def likely_bases(self, base_names: Sequence[str], method_names: Sequence[str]) -> Sequence[Class]:
        if "training_step" in method_names:
            return [LIGHTNING_MODULE]
        is_layer = "forward" in method_names or any(name.endswith(("Module", "PreTrainedModel")) for name in base_names)
        is_other = any(name.endswith(("Function", "DataModule")) for name in base_names)
        return [MODULE] if is_layer and not is_other else []

    def is_varied(self, setting: str) -> bool:
        return "inplace" not in setting


@cache
def _may_switch(decorators: frozenset[str]) -> bool:
    return any(word in name for name in decorators for word in ("grad", "inference_mode", "autocast"))


def _mode(decorator: ast.expr) -> tuple[Switch, bool] | None:
    name = decorator_name(decorator)
    is_off = any(getattr(value, "value", None) is False for value in getattr(decorator, "args", ()))
    if name == "autocast":  # on, unless it is given a switch
        return Switch.AUTOCAST, not any(word in ast.dump(decorator) for word in ("'enabled'", "value=False"))
    if "no_grad" in name or "inference_mode" in name or (name == "set_grad_enabled" and is_off):
        return Switch.GRAD, False
    return (Switch.GRAD, True) if name == "enable_grad" else None
