"""The lines that look like a write or like training. They only direct effort, and never decide a finding."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from inplacefix.index.syntax import Nodes, constant, last_name, owner_name, root_name

_TAKE_DEFAULTS = frozenset({"getattr", "get", "pop", "setdefault"})
_INITIALISER = re.compile(r"(?<![a-z])init|reset_param")
_TAKES_FLAG = re.compile(r"LU6?$|Dropout")


def write_lines(nodes: Nodes, names: set[str]) -> Iterator[int]:
    """Those that may write in place, or pass a flag for it. `names` are all that occur in the nodes."""
    plain_in = cache(plain_names)

    def is_plain(target: ast.expr) -> bool:
        around = _functions_around(target, nodes) if type(target) is ast.Name else ()
        return any(last_name(target) in plain_in(function) for function in around[-1:])

    for each in nodes.of(ast.AugAssign):
        if not (_extends_sequence(each) or is_plain(each.target)):
            yield each.lineno
    for item in nodes.of(ast.Subscript):
        if type(item.ctx) is ast.Store and not (
            (_is_text(item.slice) and root_name(item.value)) or is_plain(item.value)
        ):
            yield item.lineno
    for call in nodes.of(ast.Call):
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if name.endswith("_") and name[-2:-1].islower():
            yield from () if _fills_weight(call, nodes) else [call.lineno]
        elif name in ("step", "load_state_dict") or (ends_in_true(call) and name not in _TAKE_DEFAULTS):
            yield call.lineno
    yield from (each.lineno for each in nodes.of(ast.keyword) if each.arg == "out")
    yield from (each.lineno for each in nodes.of(ast.Constant) if each.value == "inplace")
    if flags := {name for name in names if "inplace" in name or "max_norm" in name}:
        yield from (each.lineno for each in nodes.of(ast.Name) if each.id in flags)
        yield from (each.lineno for each in nodes.of(ast.Attribute) if each.attr in flags)
        yield from (each.lineno for each in nodes.of(ast.arg) + nodes.of(ast.keyword) if each.arg in flags)


def plain_names(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    """The variables that only ever hold its extra keywords, a written-out container, or a count."""
    nodes = Nodes(function)
    stores = Counter(each.id for each in nodes.of(ast.Name) if type(each.ctx) is ast.Store)
    stores.update(each.arg for each in nodes.of(ast.arg))
    begun = [each.targets[0] for each in nodes.of(ast.Assign) if _is_plain(each.value)]
    begun += [each.target for each in nodes.of(ast.AnnAssign) if _is_plain(each.value)]
    grown = [each.target for each in nodes.of(ast.AugAssign) if _is_plain(each.value)]
    stores.subtract(each.id for each in (*begun, *grown) if type(each) is ast.Name)
    keywords = [each.kwarg.arg for each in nodes.of(ast.arguments) if each.kwarg]
    stores.subtract(keywords)
    return {name for name in (*keywords, *(each.id for each in begun if type(each) is ast.Name)) if not stores[name]}


def _is_plain(value: ast.expr | None) -> bool:
    is_built = isinstance(value, ast.Call) and getattr(value.func, "id", "") in ("dict", "list")
    return is_built or isinstance(value, (ast.Dict, ast.DictComp, ast.List, ast.ListComp, ast.Tuple, ast.Constant))


def sets_flag(nodes: Nodes, names: set[str]) -> bool:
    """Whether it names an `inplace` flag, or switches one on by position."""
    switched = (last_name(call) for call in nodes.of(ast.Call) if ends_in_true(call))
    return any("inplace" in name for name in names) or any(map(_TAKES_FLAG.search, switched))


def backward_lines(nodes: Nodes) -> Iterator[int]:
    """Those on which the name of a call that starts a backward stands."""
    for function in (call.func for call in nodes.of(ast.Call)):
        name = last_name(function)
        if name.endswith("backward") or (name == "grad" and owner_name(function) == "autograd"):
            yield function.end_lineno or function.lineno


def unfreezing_lines(nodes: Nodes) -> Iterator[int]:
    """Those that may make a tensor require a gradient."""
    for call in nodes.of(ast.Call):
        if last_name(call) == "requires_grad_" and not (call.args and constant(call.args[0]) is False):
            yield call.lineno
    for each in nodes.of(ast.Assign):
        is_set = any(getattr(target, "attr", "") == "requires_grad" for target in each.targets)
        if is_set and constant(each.value) is not False:
            yield each.lineno


def ends_in_true(call: ast.Call) -> bool:
    """As where `inplace` is given by position."""
    return bool(call.args) and getattr(call.args[-1], "value", None) is True


def _extends_sequence(node: ast.AugAssign) -> bool:
    first = node.value
    while isinstance(first, ast.BinOp):
        first = first.left
    is_single = isinstance(first, ast.Tuple) and len(first.elts) == 1
    is_sequence = is_single or isinstance(first, (ast.List, ast.ListComp)) or _is_text(first)
    return is_sequence and isinstance(node.op, ast.Add)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or type(constant(node)) is str


def _fills_weight(call: ast.Call, nodes: Nodes) -> bool:
    """Whether it gives a weight its first values, in a function that is there for that."""
    fills = owner_name(call.func) in ("init", "data") or "_normal" in last_name(call)
    return fills and any(_INITIALISER.search(each.name) for each in _functions_around(call, nodes))


def _functions_around(node: ast.expr, nodes: Nodes) -> list[ast.FunctionDef]:
    """Outermost first."""
    return [each for each in nodes.of(ast.FunctionDef) if each.lineno <= node.lineno <= (each.end_lineno or 0)]
