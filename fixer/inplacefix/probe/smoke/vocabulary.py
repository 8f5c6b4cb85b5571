"""What a parameter's name and annotation suggest as its value. Values are expressions, likeliest first."""

from __future__ import annotations

import ast
import functools
import re
from typing import Iterable, Sequence

from ..syntax import dotted, dotted_names, literal, literals
from .shapes import expression_tree

WIDTH = 16
CONFIG = "AnyConfig()"
_WORD = r"(?:^|_)(?:{})(?:$|_|\d)"
_LAYER = ["nn.Identity()", "nn.Identity"]
_SETTINGS: list[tuple[str, list[str]]] = [
    (r"^(configs?|cfg|args|opts?|options|params?|hp(arams|s)?|h|conf|flags)$|_(config|cfg|args|opts?)$", [CONFIG]),
    (r"kwargs$|_(params|dict|options)$", ["{}", CONFIG]),
    (r"^(use|is|has|with|add|apply|return|do|enable|no|include|share|learn|freeze)_", ["False", "True"]),
    (r"^(bias|affine|residual|pretrained|causal|bidirectional|training|verbose|debug|amp|cuda)$|_bias$", ["False"]),
    (r"^devices?$", ["device"]),
    (r"^dtype$", ["torch.float32"]),
    (r"^(spatial_(dims?|rank)|n_?dims?|dimensions?|num_dims|nd)$", ["2", "3"]),
    (r"(^|_)act(ivation)?_(layer|fn|func|cls|class)$", ["nn.ReLU", "nn.ReLU()", "'relu'"]),
    (r"(^|_)(act|activation|nonlin\w*)(_type|_name)?$", ["'relu'", "nn.ReLU()", "nn.ReLU", "None"]),
    (r"(^|_)norm_(layer|fn|func|cls|class)$", ["nn.BatchNorm2d", "nn.LayerNorm", "nn.Identity"]),
    (r"(^|_)norm(alization)?(_type|_name)?$", ["'batch'", "nn.BatchNorm2d", "None", "True"]),
    (r"^conv(_layer|_op|_cls)?$", ["nn.Conv2d"]),
    (r"^(criterion|loss(_fn|_func\w*)?)$", ["nn.MSELoss()"]),
    (r"eps|epsilon|^tol", ["1e-05"]),
    (r"drop|^p$|prob|^lr$|learning_rate|momentum|decay|smooth|margin", ["0.1"]),
    (r"ratio|factor|expan|mult|scale|reduction$", ["2", "1.0"]),
    (
        _WORD.format("alpha|beta|gamma|lambda|lam|tau|temp|temperature|sigma|std|rate|weight|thresh\\w*|coef\\w*"),
        ["0.5"],
    ),
    (r"heads?$|^nh$", ["2", "1", "4"]),
    (r"^((embed\w*|emb|model)_)?dims?(_in|_out)?$|^(in|out)_dim$|^d_model$|^hidden_size$|^n_embd$", ["64", "16", "96"]),
    (
        r"(img|image|input|frame|crop|volume|spatial|in)_(shape|res\w*)|(img|image|im)_?size|resolution",
        ["32", "(32, 32)"],
    ),
    (r"(patch|window|win|grid|feat|pool|block|partition)_?(size|shape)", ["4", "(4, 4)"]),
    (r"kernel|^ks?$|ksize|filter_size", ["3", "1"]),
    (r"stride|dilation|groups?$|cardinality", ["1", "2"]),
    (r"^pad", ["1", "0"]),
    (r"(^|_)(id|idx|index|axis|rank|gpu|seed|offset|shift|start|count)$", ["0", "1"]),
    (r"layers?$|depths?$|blocks?$|stages?$|levels?$|steps?$|repeats?$|iters?$|scales$|^n$|top_?k|batch", ["2", "1"]),
    (r"(^|_)(path|dir|file|root|url|checkpoint|ckpt)$", ["None", "'missing.pt'"]),
    (r"(^|_)(mode|type|name|method|kind|arch|variant)$", ["'default'", "None"]),
    (r"^(model|net|network|module|backbone|encoder|decoder|fn|func|layer|downsample|body|\w+_(net|model))$", _LAYER),
]
_SEQUENCES = ["[{0}, {0}]", "[{0}, {0}, {0}, {0}]", "[{0}]", "[{0}, {0}, {0}]", "[{0}, {0}, {0}, {0}, {0}]"]
_BY_TYPE = {
    "int": [str(WIDTH), "2", "1", "4", "3", "64"],
    "float": ["0.5", "1.0"],
    "bool": ["False", "True"],
    "str": ["'default'"],
    "dict": [CONFIG, "{}"],
    "Module": _LAYER,
    "Callable": ["nn.Identity", "nn.Identity()"],
    "Tensor": [f"{WIDTH}:float:nograd", f"{WIDTH}x{WIDTH}:nograd"],
    "None": ["None"],
}
_TYPE_NAMES = {
    **{kind: kind for kind in _BY_TYPE},
    **dict.fromkeys(("list", "List", "tuple", "Tuple", "Sequence", "Iterable", "Collection", "Size"), "list"),
    **dict.fromkeys(("Dict", "Mapping", "Namespace"), "dict"),
    **dict.fromkeys(("Type", "type", "LayerType"), "Callable"),
    "Optional": "None",
}


@functools.lru_cache(maxsize=None)
def tree_of(text: str) -> ast.expr:
    """Of a value or an annotation. What is no expression, like most objects' `repr`, counts as a bare name."""
    try:
        return expression_tree(text)
    except (SyntaxError, ValueError):
        return expression_tree("_")


def annotated_names(annotation: str) -> list[str]:
    """In the order written; then those in quotes."""
    tree = tree_of(annotation)
    return [*dotted_names(tree), *(name for each in literals(tree, str) for name in dotted_names(tree_of(each)))]


def named_types(annotation: str) -> list[str]:
    """The kinds of value that an annotation admits, in the order written, with None last."""
    names = [name.rpartition(".")[2] for name in annotated_names(annotation)]
    kinds = ("Tensor" if name.endswith("Tensor") else _TYPE_NAMES.get(name) for name in names)
    has_none = any(getattr(each, "value", ...) is None for each in ast.walk(tree_of(annotation)))
    return sorted(unique(filter(None, [*kinds, "None" if has_none else None])), key=lambda kind: kind == "None")


def setting_values(name: str, annotation: str = "", seen: Sequence[str] = ()) -> list[str]:
    """`seen` holds what the project itself passes or configures under this name."""
    by_name = next((values for pattern, values in _SETTINGS if re.search(pattern, name.lower())), [])
    types = named_types(annotation)
    number = next((value for value in by_name if kind_of(value) in ("int", "float")), str(WIDTH))
    number = "2" if types[:2] in (["int"], ["list", "int"]) and kind_of(number) == "float" else number
    by_type = {**_BY_TYPE, "list": [each.format(number) for each in _SEQUENCES]}
    choices = map(repr, literals(tree_of(annotation), str) if "Literal" in annotation else ())
    typed = [each for kind in types for each in (*(v for v in by_name if _fits(v, kind)), *by_type[kind])]
    anything = [each for kind in ("int", "list", "Module", "dict", "None", "float", "bool") for each in by_type[kind]]
    small = [each for each in seen if not (each.isdigit() and int(each) > 4 * WIDTH)]
    return unique(
        [*small, *choices, *typed[:1], *by_name[: 0 if typed else 1], *typed, *by_name, str(WIDTH), *seen, *anything]
    )


def is_config_name(name: str) -> bool:
    return re.search(_SETTINGS[0][0], name.lower()) is not None


def unique(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def _fits(value: str, kind: str) -> bool:
    return kind_of(value) == kind or (kind, kind_of(value)) == ("float", "int")


def kind_of(value: str) -> str:
    """`int`, `float`, `bool`, `str`, `list`, `dict`, `None`, `Module` for an object and `Callable` for a class."""
    if value in ("True", "False", "None"):
        return "None" if value == "None" else "bool"
    node = tree_of(value)
    constant = literal(node.operand if isinstance(node, ast.UnaryOp) else node)
    if isinstance(constant, (int, float, str)):
        return type(constant).__name__
    if isinstance(node, ast.Call):
        return "dict" if dotted(node.func) == "AnyConfig" else "Module"
    return (
        "list"
        if isinstance(node, (ast.List, ast.Tuple))
        else "dict"
        if isinstance(node, (ast.Dict, ast.Set))
        else "Callable"
    )
