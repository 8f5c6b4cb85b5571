"""Arguments for an entry that nobody calls: defaults where it has them, and unknown values elsewhere."""

from __future__ import annotations

import ast
import re

from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value, key_of
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.unknowns import Unknown, setting
from inplacefix.analysis.torch_model.opaque import NEEDS_NO_GRADIENT, Opaque
from inplacefix.analysis.torch_model.tensor import Grad, Node, Root

_PLAIN_TYPE = re.compile(r"(Optional\[)?(int|float|bool|str|(np|numpy)\.ndarray|torch\.(device|dtype))\]?( \| None)?")
_TENSOR_TYPE = re.compile(r"(Optional\[)?(torch\.)?(?P<kind>[A-Z][a-z]+)?Tensor\]?( \| None)?")
_MODULE_NAME = re.compile(
    r"(^|_)(model|net|network|encoder|decoder|generator|discriminator|critic|actor|backbone)s?(_|\d|$)|^net[A-Z]"
)
_SETTING_NAME = re.compile(
    r"(^|_)(args|opts?|cfg|conf|config|hparams|optim\w*|sched\w*|\w*loader|logger|writer|device|criterion|scaler)(_|\d|$)|^(is|use|with|return)_"
)
_CACHE_NAME = re.compile(r"cache|^past_")
_FEATURE_NAME = re.compile(r"embed(ding)?s?$|^hidden|feat(ure)?s?(_?maps?)?\d?$")
_PREDICTION_NAME = re.compile(r"pred|logit|output|prob|score")
_INPUT_NAME = re.compile(r"input_ids|inputs?|x|pixel_values|hidden_states|input_values|input_features|labels")


def constructor_arguments(frame: Frame, initialiser: Function) -> tuple[Args, Kwargs]:
    return _arguments(frame, initialiser, int(initialiser.owner is not None), is_call=False)


def call_arguments(frame: Frame, function: Function, is_bound: bool) -> tuple[Args, Kwargs]:
    return _arguments(frame, function, int(is_bound), is_call=True)


def data(name: str, grad: Grad) -> Opaque:
    """An input. It stands for the result of earlier layers, so it is no leaf."""
    value = Opaque(hash(("argument", name)))
    value.is_data = True
    value.root = Root(grad, Node([])) if grad else None
    return value


def _arguments(frame: Frame, function: Function, skip: int, is_call: bool) -> tuple[Args, Kwargs]:
    spec = function.node.args
    values: Kwargs = {}
    parameters = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs][skip:]
    for position, parameter in enumerate(parameters):
        name = parameter.arg
        value: Value | Missing = MISSING
        if name in function.defaults:
            default = function.default(frame, name)
            is_main_input = (
                is_call and default is None and (position == 0 or name == "labels") and _INPUT_NAME.fullmatch(name)
            )
            value = MISSING if is_main_input else setting(frame, name, default)
        if value is MISSING:
            value = _invented(name, _annotation(parameter), is_call, _first_guess(function, name, position))
            if name in function.defaults:
                frame.state.decisions.answers.update({hash((value.key, key_of(None))): False, value.key: True})
        values[name] = value
    args = [values.pop(parameter.arg) for parameter in spec.posonlyargs[skip:]]
    if spec.vararg and is_call and not parameters:
        args.append(data("*", Grad.ASSUMED))
    return args, values


def _first_guess(function: Function, name: str, position: int) -> Grad:
    """Whether an argument that nothing is seen to pass needs a gradient."""
    if function.name == "forward" and _FEATURE_NAME.search(name):
        return Grad.CERTAIN
    return Grad.EXPECTED if position == 0 or _PREDICTION_NAME.search(name) else Grad.ASSUMED


def _annotation(parameter: ast.arg) -> str:
    return ast.unparse(parameter.annotation).strip("'") if parameter.annotation else ""


def _invented(name: str, annotation: str, is_call: bool, grad: Grad) -> Unknown:
    value: Unknown
    tensor_type = _TENSOR_TYPE.fullmatch(annotation)
    is_module = annotation.endswith("Module") or (
        not tensor_type
        and bool(_MODULE_NAME.search(name))
        and name not in ("d_model", "dim_model")
        and not re.search(r"_(out|in|dim|hid|ch|name|type|path|cfg|config|args|emb|feat|lay|att|mask|state)", name)
    )
    if _PLAIN_TYPE.fullmatch(annotation):
        value = Unknown(hash(("argument", name)))
        value.origin = "numpy.ndarray" if "ndarray" in annotation else ""
    elif is_call and not is_module and (tensor_type or not _SETTING_NAME.search(name)):
        is_integral = bool(tensor_type and tensor_type["kind"] in ("Long", "Int", "Bool", "Byte"))
        needs_none = is_integral or NEEDS_NO_GRADIENT.search(name)
        value = data(name, Grad.NONE if needs_none else grad)
        value.is_cache = bool(_CACHE_NAME.search(name))
        if tensor_type:
            tensor = value.as_tensor(is_sure=True)
            tensor.dtype = "int64" if is_integral else None if tensor_type["kind"] == "Float" else tensor.dtype
        return value
    else:
        value = Opaque(hash(("setting", name, "value")))
        value.is_module = is_module
        if "loader" in name:
            return value
    value.label = name
    return value
