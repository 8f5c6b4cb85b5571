"""Small readers of syntax trees, which the rest of the index shares."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

from inplacefix.sources.source_file import SourceFile

_Node = TypeVar("_Node", bound=ast.AST)
_LEAF_FIELDS = frozenset({"ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment"})
_CHILD_FIELDS = {
    kind: [field for field in kind._fields if field not in _LEAF_FIELDS]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST) and kind is not ast.Constant
}
_parse_briefly = lru_cache(maxsize=24)(SourceFile.parse)  # the trees of a large project would fill gigabytes


def tree_of(source: SourceFile) -> ast.Module:
    """The file's tree, without making the file keep it. Raises UnreadableSource."""
    return source.tree if source.holds_tree else _parse_briefly(source)


def has_word(text: str, name: str) -> bool:
    """Whether a text is worth parsing for this name."""
    return name in text and re.search(rf"\b{re.escape(name)}\b", text) is not None


class Nodes:
    """All the nodes of a tree, by type, from one pass that is several times quicker than `ast.walk`."""

    def __init__(self, root: ast.AST) -> None:
        by_type: dict[type, list[Any]] = defaultdict(list)
        pending = [root]
        for node in pending:
            by_type[type(node)].append(node)
            for field in _CHILD_FIELDS.get(type(node), ()):
                child = getattr(node, field)
                if type(child) is list:
                    pending += child
                elif child is not None:
                    pending.append(child)
        self._by_type = by_type

    def of(self, kind: type[_Node]) -> list[_Node]:
        return self._by_type[kind]

    def names(self) -> set[str]:
        """Every identifier: variables, attributes, parameters, keywords, definitions and the parts of imports."""
        modules = [each.name for each in self.of(ast.alias)] + [each.module for each in self.of(ast.ImportFrom)]
        return {
            *[each.id for each in self.of(ast.Name)],
            *[each.attr for each in self.of(ast.Attribute)],
            *[each.arg for each in self.of(ast.arg)],
            *[each.arg for each in self.of(ast.keyword) if each.arg],
            *[each.name for each in self.of(ast.FunctionDef)],
            *[each.name for each in self.of(ast.ClassDef)],
            *[part for module in modules if module for part in module.split(".")],
        }

    def strings(self) -> set[str]:
        """Docstrings are left out."""
        prose = {each.value for each in self.of(ast.Expr)}
        return {each.value for each in self.of(ast.Constant) if type(each.value) is str and each not in prose}

    def bindings(self) -> Iterator[tuple[str, ast.expr]]:
        """Each name with the value that an assignment, keyword, default or entry of a dict gives it."""
        for assignment in self.of(ast.Assign):
            yield from ((last_name(target), assignment.value) for target in assignment.targets)
        yield from ((last_name(each.target), each.value) for each in self.of(ast.AnnAssign) if each.value)
        yield from ((each.arg, each.value) for each in self.of(ast.keyword) if each.arg)
        for each in self.of(ast.arguments):
            positional = zip(reversed(each.posonlyargs + each.args), reversed(each.defaults), strict=False)
            defaults = (*positional, *zip(each.kwonlyargs, each.kw_defaults, strict=True))
            yield from ((parameter.arg, default) for parameter, default in defaults if default)
        for table in self.of(ast.Dict):
            entries = zip(table.keys, table.values, strict=True)
            yield from ((name, value) for key, value in entries if isinstance(name := constant(key), str))


def constant(node: ast.AST | None) -> object:
    """The value of a constant; None for any other node."""
    return node.value if isinstance(node, ast.Constant) else None


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c`, for `a.b.c()`, and for the definition of `c`; otherwise empty."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "name", ""))


def root_name(node: ast.AST) -> str:
    """`a` for `a.b.c`; otherwise empty."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", "")


def owner_name(node: ast.AST) -> str:
    """`b` for `a.b.c`; otherwise empty."""
    return last_name(node.value) if isinstance(node, ast.Attribute) else ""
