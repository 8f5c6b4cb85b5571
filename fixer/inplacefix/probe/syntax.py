"""Small readers of syntax trees and compiled code, which hold for those of Python 3.7 too. No torch."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
from types import CodeType
from typing import Iterable, Iterator, TypeVar

T = TypeVar("T")


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.parse("")


def blocks_around(filename: str, line: int) -> list[ast.AST]:
    """From a file's tree down to the innermost statement on a line, in the text that tracebacks show."""
    found: list[ast.AST] = [_parse("".join(linecache.getlines(filename)))]
    while True:
        parents = getattr(found[-1], "cases", found[-1:])
        children = (each for parent in parents for each in ast.iter_child_nodes(parent))
        blocks = (each for each in children if isinstance(each, (ast.stmt, ast.ExceptHandler)))
        begun = [each for each in blocks if first_line(each) <= line]
        if not begun:
            return found
        found.append(begun[-1])


def first_line(statement: ast.stmt | ast.ExceptHandler) -> int:
    """Decorators included."""
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def new_statement(text: str, place: ast.AST) -> ast.stmt:
    """One that tracebacks show at the given place."""
    statement = ast.parse(text).body[0]
    for each in ast.walk(statement):
        ast.copy_location(each, place)
    return statement


def expressions(root: ast.AST) -> list[ast.expr]:
    """Every expression, in the order written."""
    found = (each for each in ast.walk(root) if isinstance(each, ast.expr))
    return sorted(found, key=lambda each: (each.lineno, each.col_offset))


def literal(node: ast.expr) -> object:
    """The value of a number or a string; None for any other node."""
    return ast.literal_eval(node) if type(node).__name__ in ("Constant", "Num", "Str") else None


def literals(root: ast.AST, kind: type[T]) -> list[T]:
    return [each for each in map(literal, expressions(root)) if type(each) is kind]


def words(root: ast.AST) -> list[str]:
    """The variables, attributes, keywords and strings."""
    names = (getattr(each, part, None) for each in ast.walk(root) for part in ("id", "attr", "arg"))
    return [*filter(None, names), *literals(root, str)]


def variables(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> set[str]:
    """Those among the nodes that are read (`ast.Load`) or assigned (`ast.Store`)."""
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def dotted(node: ast.AST) -> str:
    """`a.b.c` for a name with attributes, looking through subscripts; otherwise the empty string."""
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def dotted_names(root: ast.AST) -> list[str]:
    """The whole ones: `a.b`, and not `a` too."""
    inner = {each.value for each in ast.walk(root) if isinstance(each, ast.Attribute)}
    whole = (each for each in expressions(root) if isinstance(each, (ast.Name, ast.Attribute)) and each not in inner)
    return list(filter(None, map(dotted, whole)))


def future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from codes_in(constant)
