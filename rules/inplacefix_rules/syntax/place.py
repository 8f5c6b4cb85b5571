"""A syntax node together with the file that it stands in."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

NEWLINE = re.compile(r"\r\n|\r|\n")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Module)
_LONGEST_QUOTE = 70


@dataclass(eq=False)
class Source:
    path: Path
    text: str
    tree: ast.Module
    offset: Callable[[int, int], int]  # turns a line and column of `tree` into an index of `text`

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def imported(self) -> frozenset[str]:
        aliases = (node for node in self.parents if isinstance(node, ast.alias))
        return frozenset(alias.asname or alias.name.partition(".")[0] for alias in aliases)


@dataclass(frozen=True)
class Place:
    """A node that knows its text, its parent and its scope."""

    source: Source
    node: ast.AST

    def at(self, node: ast.AST) -> Place:
        return Place(self.source, node)

    @property
    def line(self) -> int:
        return getattr(self.node, "lineno", 1)

    @property
    def start(self) -> int:
        return self.source.offset(self.line, getattr(self.node, "col_offset", 0))

    @property
    def end(self) -> int:
        line, column = getattr(self.node, "end_lineno", None), getattr(self.node, "end_col_offset", 0)
        return self.source.offset(line, column) if line else len(self.source.text)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def parent(self) -> Place:
        return self.at(self.source.parents.get(self.node, self.node))

    def ancestors(self) -> Iterator[Place]:
        """From the parent outwards."""
        node = self.node
        while node in self.source.parents:
            node = self.source.parents[node]
            yield self.at(node)

    def walk(self) -> Iterator[Place]:
        return map(self.at, ast.walk(self.node))

    def contains(self, other: Place) -> bool:
        return other == self or self in other.ancestors()

    @property
    def statement(self) -> Place:
        return next((place for place in (self, *self.ancestors()) if isinstance(place.node, ast.stmt)), self)

    @property
    def scope(self) -> Place:
        """The function, class or module around this node."""
        return next((place for place in self.ancestors() if isinstance(place.node, _SCOPES)), self)

    @property
    def loops(self) -> list[Place]:
        """The loops of this scope whose bodies hold the node, innermost first."""
        found, inner = [], self
        for place in self.ancestors():
            if isinstance(place.node, _SCOPES):
                break
            if isinstance(place.node, LOOPS) and inner.node in place.node.body:
                found.append(place)
            inner = place
        return found

    @property
    def block(self) -> list[Place]:
        """This statement and its siblings."""
        for _, value in ast.iter_fields(self.parent.node):
            if isinstance(value, list) and self.node in value:
                return [self.at(node) for node in value]
        return [self]


def listed(codes: Iterable[str]) -> str:
    """Such as "`a`, `b` and `c`"."""
    *others, last = [quoted(code) for code in dict.fromkeys(codes)] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def quoted(code: str) -> str:
    """Code as a title or a piece of advice shows it: on one line, and short."""
    line = " ".join(code.split())
    return f"`{line if len(line) <= _LONGEST_QUOTE else line[: _LONGEST_QUOTE - 3] + '...'}`"
