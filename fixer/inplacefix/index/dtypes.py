"""Whether a file can give a tensor another dtype than float32, int64 or bool. One with no tree is taken to."""

from __future__ import annotations

import ast
import re

from inplacefix.index.syntax import Nodes, has_word, last_name, owner_name, root_name

# Who switches autocast on. `amp` does too, as a whole word.
_AUTOCASTERS = ("autocast", "lightning", "accelerate", "deepspeed", "mmcv", "mmengine", "fairseq", "TrainingArguments")
_NAMES_A_DTYPE = re.compile(
    r"double|half|float(16|64)|u?int(8|16|32)|byte|short|complex|fft|default_dtype|tensor_type"
    r"|from.numpy|pandas|scipy|sklearn|h5py|cv2",
    re.IGNORECASE,
)
_USUAL_DTYPES = frozenset(f"torch.{name}" for name in ("float32", "float", "long", "int64", "bool"))


def spells_autocast(text: str) -> bool:
    return any(name in text for name in _AUTOCASTERS) or has_word(text, "amp")


def may_autocast(tree: ast.Module | None) -> bool:
    return tree is None or any(map(spells_autocast, _words(Nodes(tree))))


def may_mix_dtypes(tree: ast.Module | None) -> bool:
    if tree is None:
        return True
    nodes = Nodes(tree)
    seeding = {each.value for each in nodes.of(ast.Attribute) if each.attr == "seed"}
    dtypes = (value for name, value in nodes.bindings() if name.lower().endswith("dtype"))
    return (
        any(map(_NAMES_A_DTYPE.search, _words(nodes)))
        or any(owner_name(each) in ("np", "numpy") for each in nodes.of(ast.Attribute) if each not in seeding)
        or any(each.module and each.module.startswith("numpy") for each in nodes.of(ast.ImportFrom))
        or any(getattr(each, "attr", "") != "dtype" and ast.unparse(each) not in _USUAL_DTYPES for each in dtypes)
        or any(map(_converts, nodes.of(ast.Call)))
    )


def _words(nodes: Nodes) -> set[str]:
    return nodes.names() | nodes.strings()


def _converts(call: ast.Call) -> bool:
    name, first = last_name(call), root_name(call.args[0]) if call.args else ""
    if name in ("to", "type"):
        return first in ("float", "int")
    is_method = isinstance(call.func, ast.Attribute)
    return (
        name.lower().endswith(("load", "loads"))
        or (name == "int" and is_method)
        or (name, first) == ("getattr", "torch")
    )
