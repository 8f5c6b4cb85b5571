"""Respells the syntax of Python 3.12 and later for an older `ast`. All else keeps its line and its column in bytes."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from itertools import accumulate

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

_MOST_BRACKETS, _LONGEST_STATEMENT, _MOST_ELIFS = 400, 10_000, 2_000  # libcst's parser can crash beyond these
_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
_STRINGS = (cst.FormattedString, cst.TemplatedString, cst.ConcatenatedString)
_FIELDS = (cst.FormattedStringExpression, cst.TemplatedStringExpression)


def respelt(text: str) -> str | None:
    """None if libcst cannot read it either."""
    lines = text.encode(errors="replace").splitlines(keepends=True)
    try:
        return _Respelling(text, lines).result() if _is_shallow(lines) else None
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError, UnicodeError):
        return None


class _Respelling:
    def __init__(self, text: str, lines: list[bytes]) -> None:
        self._wrapper = MetadataWrapper(cst.parse_module(text), unsafe_skip_copy=True)
        self._ranges = self._wrapper.resolve(PositionProvider)
        self._lines, self._starts = lines, [0, *accumulate(map(len, lines))]
        self._original = b"".join(lines)
        self._code = bytearray(self._original)

    def result(self) -> str:
        nodes: list[cst.CSTNode] = [self._wrapper.module]
        for node in nodes:  # the outer ones first
            nodes += node.children
            match node:
                case cst.FunctionDef(type_parameters=cst.TypeParameters() as types):
                    self._blank(self._span(types)[0], self._original.index(b"(", self._span(types)[1]) + 1, b"(")
                case cst.ClassDef(type_parameters=cst.TypeParameters() as types, lpar=cst.LeftParen() as bracket):
                    self._blank(self._span(types)[0], self._span(bracket)[1], b"(")
                case cst.ClassDef(type_parameters=cst.TypeParameters() as types):
                    self._blank(*self._span(types), b"(", b")")
                case cst.TypeAlias(semicolon=cst.Semicolon() as semicolon):
                    self._blank(self._span(node)[0], self._span(semicolon)[0], b"(", b")")
                case cst.TypeAlias():
                    self._blank(*self._span(node), b"(", b")")
                case cst.ExceptHandler(type=cst.Tuple(lpar=[]) as caught):
                    self._blank(self._span(caught.elements[0].value)[1], self._span(caught)[1])
                case _ if isinstance(node, _STRINGS):
                    self._string(node, list(_fields(node)))
        return self._code.decode()

    def _string(self, node: cst.CSTNode, fields: list[cst.BaseExpression]) -> None:
        """One that `ast` refuses becomes a tuple of its expressions, which is all that can matter to a tensor."""
        start, end = self._span(node)
        if self._code[start:end] == self._original[start:end] and not _parses(self._original[start:end]):
            self._blank(start, end, b"(", b")")
            for first, last in map(self._span, fields):
                self._code[first:last] = self._original[first:last]
                self._code[self._original.rindex(b"{", start, first)] = ord(",")
            self._code[start + 1] = ord("0")  # so that each expression can follow a comma

    def _span(self, node: cst.CSTNode) -> tuple[int, int]:
        span = self._ranges[node]
        start, end = (
            self._starts[at.line - 1] + len(self._lines[at.line - 1].decode()[: at.column].encode())
            for at in (span.start, span.end)
        )
        return start, end

    def _blank(self, start: int, end: int, first: bytes = b"", last: bytes = b"") -> None:
        self._code[start:end] = first + self._code[start + len(first) : end - len(last)].translate(_BLANKS) + last


def _fields(node: cst.CSTNode) -> Iterator[cst.BaseExpression]:
    """The expressions in a string, but not those in strings within them."""
    for child in node.children:
        if isinstance(child, _FIELDS):
            yield child.expression
            yield from (part.expression for part in child.format_spec or () if isinstance(part, _FIELDS))
        elif isinstance(child, _STRINGS):
            yield from _fields(child)


def _parses(expression: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(b"(" + expression + b")")
    except SyntaxError:
        return False
    return True


def _is_shallow(lines: list[bytes]) -> bool:
    depth = length = 0
    for line in lines:
        opened = sum(map(line.count, b"([{"))
        length = len(line.strip()) + (length if depth and line[:1].isspace() else 0)  # a comment may leave one open
        if depth + opened > _MOST_BRACKETS or length > _LONGEST_STATEMENT:
            return False
        depth = max(depth + opened - sum(map(line.count, b")]}")), 0)
    return sum(b"elif" in line for line in lines) < _MOST_ELIFS
