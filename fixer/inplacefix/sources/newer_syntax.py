"""Reads the syntax of Python 3.12 and later with an older `ast`.

libcst finds the new forms, which are respelt so that all else keeps its line and its column in bytes.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Iterator
from itertools import accumulate

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

_MOST_BRACKETS, _LONGEST_STATEMENT, _MOST_ELIFS = 400, 10_000, 2_000  # libcst's parser can crash beyond these
_BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
_STRINGS = (cst.FormattedString, cst.TemplatedString, cst.ConcatenatedString)
_FIELDS = (cst.FormattedStringExpression, cst.TemplatedStringExpression)


def parse_newer(text: str) -> ast.Module | None:
    """None if libcst cannot read it either."""
    lines = text.encode(errors="replace").splitlines(keepends=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Respelling(text, lines).tree() if _is_shallow(lines) else None
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError, RecursionError, UnicodeError):
        return None


class _Respelling(ast.NodeTransformer):
    def __init__(self, text: str, lines: list[bytes]) -> None:
        self._wrapper = MetadataWrapper(cst.parse_module(text), unsafe_skip_copy=True)
        self._ranges = self._wrapper.resolve(PositionProvider)
        self._lines, self._starts = lines, [0, *accumulate(map(len, lines))]
        self._original = b"".join(lines)
        self._code = bytearray(self._original)
        self._strings: dict[int, cst.CSTNode] = {}  # those that have become tuples, by where they start

    def tree(self) -> ast.Module:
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
                case (
                    cst.ExceptHandler(type=cst.Tuple(lpar=[]) as caught)
                    | cst.ExceptStarHandler(type=cst.Tuple(lpar=[]) as caught)
                ):
                    commas = (each.comma for each in caught.elements if isinstance(each.comma, cst.Comma))
                    for comma in commas:  # which exceptions it names makes no difference
                        self._code[self._original.index(b",", self._span(comma)[0])] = ord("|")
                case _ if isinstance(node, _STRINGS):
                    self._string(node, list(_fields(node)))
        tree = ast.parse(bytes(self._code).decode())
        self.visit(tree)
        return tree

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        """Make a string again of what was one. Its text counts, since it may be a key."""
        self.generic_visit(node)
        string = self._strings.get(self._starts[node.lineno - 1] + node.col_offset)
        if string is None or not isinstance(node.elts[0], ast.Constant) or isinstance(string, cst.TemplatedString):
            return node
        return ast.fix_missing_locations(ast.copy_location(_joined([string], iter(node.elts[1:])), node))

    def _string(self, node: cst.CSTNode, fields: list[cst.BaseExpression]) -> None:
        """One that `ast` refuses is parsed as a tuple of its expressions."""
        start, end = self._span(node)
        if self._code[start:end] == self._original[start:end] and not _parses(self._original[start:end]):
            self._strings[start] = node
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
    if isinstance(node, _FIELDS):
        yield node.expression
    for part in node.format_spec or () if isinstance(node, _FIELDS) else node.children:
        yield from _fields(part)


def _joined(parts: Iterable[cst.CSTNode], expressions: Iterator[ast.expr], quote: str = 'f"') -> ast.JoinedStr:
    """`expressions` are the string's `_fields`, parsed."""
    values: list[ast.expr] = []
    for part in parts:
        match part:
            case cst.ConcatenatedString():
                values += _joined((part.left, part.right), expressions).values
            case cst.FormattedString():
                values += _joined(part.parts, expressions, part.start).values
            case cst.SimpleString():
                values.append(ast.Constant(part.evaluated_value))
            case cst.FormattedStringText():
                text = ast.literal_eval(f"{quote.lower().replace('f', '')}{part.value} {quote.lstrip('fFrR')}")[:-1]
                values.append(ast.Constant(text.replace("{{", "{").replace("}}", "}")))
            case cst.FormattedStringExpression():
                value = next(expressions)
                spec = _joined(part.format_spec, expressions, quote) if part.format_spec else None
                values.append(ast.FormattedValue(value, ord(part.conversion) if part.conversion else -1, spec))
    return ast.JoinedStr(values)


def _parses(expression: bytes) -> bool:
    try:
        ast.parse(f"({expression.decode()})")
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
