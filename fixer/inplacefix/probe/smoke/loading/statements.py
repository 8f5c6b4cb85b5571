"""What a statement at the top of a file defines, judged from its syntax alone."""

from __future__ import annotations

import ast
import re
from typing import Iterator

from ...syntax import dotted, words

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)
_OWN_SCOPE = (*DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FILLS_A_CONSTANT = re.compile(
    r"append|extend|insert|update|add|add_\w+|setdefault|sort|set_defaults|merge_\w+"
    r"|eval|to|cuda|double|apply|[a-z_]*[a-z]_"
)
_TRAINS = {"backward", "step", "zero_grad", "fit"}


def defined_names(statement: ast.stmt) -> frozenset[str]:
    """The names that a statement binds or fills. Empty for one that only does the work of a script."""
    if isinstance(statement, DEFINITIONS):
        return frozenset([statement.name])
    if isinstance(statement, IMPORTS):
        return frozenset(alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    if isinstance(statement, ast.Expr):
        return _filled_by(statement.value)
    if isinstance(statement, _ASSIGNMENTS):
        return _stored_names(statement)
    if isinstance(statement, (ast.If, ast.Try)) or (
        isinstance(statement, (ast.For, ast.With)) and not _trains(statement)
    ):
        return frozenset().union(*map(defined_names, _blocks(statement)))
    return frozenset()


def holds_definition(statement: ast.stmt) -> bool:
    """Whether it defines a function or class, or sets up the imports that others rely on."""
    if isinstance(statement, (ast.If, ast.Try)):
        return any(map(holds_definition, _blocks(statement)))
    return isinstance(statement, DEFINITIONS) or _steers_imports(statement) or _registers(statement)


def never_true_on_import(test: ast.expr) -> bool:
    """`__name__ == "__main__"` and `TYPE_CHECKING`."""
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        return "__name__" in (dotted(test.left), dotted(test.comparators[0]))
    return dotted(test).endswith("TYPE_CHECKING")


def one_name_each(statement: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
    """Split an import, so that asking for one name does not load the others."""
    if isinstance(statement, ast.Import):
        parts: list[ast.stmt] = [ast.Import([alias]) for alias in statement.names]
    else:
        parts = [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
    return [ast.copy_location(part, statement) for part in parts]


def imported_module(statement: ast.Import | ast.ImportFrom) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def _blocks(statement: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler):
            yield from child.body


def _callee(expression: ast.AST) -> str:
    return dotted(expression.func) if isinstance(expression, ast.Call) else ""


def _filled_by(expression: ast.expr) -> frozenset[str]:
    owner, _, method = _callee(expression).rpartition(".")
    return frozenset([owner.partition(".")[0]] if owner and _FILLS_A_CONSTANT.fullmatch(method) else [])


def _stored_names(node: ast.AST) -> frozenset[str]:
    if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
        return frozenset([dotted(node).partition(".")[0]])
    children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, _OWN_SCOPE))
    return frozenset().union(*map(_stored_names, children))


def _trains(statement: ast.stmt) -> bool:
    return any(_callee(node).rpartition(".")[2] in _TRAINS for node in ast.walk(statement))


def _steers_imports(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return _callee(statement.value).startswith("sys.path.")
    if isinstance(statement, ast.Assign):
        # A package that swaps itself for a lazy one also lists its imports for type checkers, and those will do.
        is_swap = "__name__" in words(statement.targets[0]) and "Lazy" in _callee(statement.value)
        return dotted(statement.targets[0]) in ("sys.path", "sys.modules") and not is_swap
    return isinstance(statement, ast.AugAssign) and dotted(statement.target) == "sys.path"


def _registers(statement: ast.stmt) -> bool:
    callee = _callee(statement.value) if isinstance(statement, ast.Expr) else ""
    return "register" in callee.rpartition(".")[2] and not callee.startswith("atexit.")
