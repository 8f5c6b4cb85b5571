"""Puts the model of torch into the interpreter."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache

# These are imported for what they register.
from inplacefix.analysis.interpreter import command_line, configuration, hydra  # noqa: F401
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Frame, Object
from inplacefix.analysis.interpreter.expressions import evaluate
from inplacefix.analysis.interpreter.functions import Function, decorator_name
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.analysis.torch_model import custom_functions, methods, sketched, torch_names  # noqa: F401
from inplacefix.analysis.torch_model.modules import MODULE
from inplacefix.analysis.torch_model.observer import TensorObserver
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.tape import Switch, TapedState
from inplacefix.analysis.torch_model.training import LIGHTNING_MODULE
from inplacefix.index.syntax import Nodes

sketched.plug_in()
_SWITCH_OFF = frozenset({"no_grad", "inference_mode", "set_grad_enabled"})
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
            if mode := _mode(decorator, Frame(self, function.namespace, {}, None)):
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


def _mode(decorator: ast.expr, frame: Frame) -> tuple[Switch, bool] | None:
    name = decorator_name(decorator)
    given = [*decorator.args, *(each.value for each in decorator.keywords)] if isinstance(decorator, ast.Call) else []
    is_off = any(getattr(value, "value", None) is False for value in given)
    if name == "autocast":  # on, unless it is given a switch
        return Switch.AUTOCAST, not (is_off or "'enabled'" in ast.dump(decorator))
    if name in ("enable_grad", "set_grad_enabled", "inference_mode") and (is_off or name != "set_grad_enabled"):
        return Switch.GRAD, is_off == (name == "inference_mode")
    if "no_grad" not in name and "inference_mode" not in name:
        return None
    own = evaluate(decorator.func if isinstance(decorator, ast.Call) else decorator, frame)
    words = Nodes(own.node).names() if isinstance(own, Function) else _SWITCH_OFF
    return None if _SWITCH_OFF.isdisjoint(words) else (Switch.GRAD, False)
