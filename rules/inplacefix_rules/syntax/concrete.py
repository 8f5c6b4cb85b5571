"""What `ast` does not record about one statement: where its operator, brackets and commas stand.

libcst only measures here. Its own output is never used, because it does not reproduce every byte.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from inplacefix_rules.syntax.place import NEWLINE, Place

if TYPE_CHECKING:
    import libcst


class Augmented(NamedTuple):
    operator: range
    value: range  # with its own brackets
    bracketed: bool


def augmented_parts(statement: Place) -> Augmented | None:
    import libcst

    match _parse(statement, "{}\n", 0):
        case libcst.AugAssign(operator=operator, value=value), extent:
            first, last = (value.lpar[0], value.rpar[-1]) if value.lpar else (value, value)
            return Augmented(extent(operator), range(extent(first).start, extent(last).stop), bool(value.lpar))
    return None


def keyword_extent(call: Place, keyword: str) -> range | None:
    """What to delete so that a call loses one keyword argument, with the comma that goes with it."""
    import libcst

    # The brackets let a call span lines, as it may within its statement.
    match _parse(call, "({})\n", 1):
        case libcst.Expr(value=libcst.Call(args=arguments)), extent:
            names = [argument.keyword and argument.keyword.value for argument in arguments]
            if keyword not in names:
                return None
            index = names.index(keyword)
            own = extent(arguments[index])
            if index + 1 < len(arguments):
                gone = range(own.start, extent(arguments[index + 1]).start)
            else:
                gone = range(extent(arguments[index - 1]).stop if index else own.start, own.stop)
            return own if "#" in call.source.text[gone.start : gone.stop] and index + 1 == len(arguments) else gone
    return None


def _parse(
    place: Place, template: str, lead: int
) -> tuple[libcst.BaseSmallStatement, Callable[[libcst.CSTNode], range]] | None:
    """The statement, and a function from its nodes to their characters in the file. None if libcst cannot cope."""
    import libcst
    from libcst.metadata import MetadataWrapper, PositionProvider

    code = template.format(place.text)
    try:
        module = libcst.parse_module(code)
        if module.code != code:
            return None
        positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError, ValueError):
        return None
    line_starts = [place.start - lead + start for start in (0, *(found.end() for found in NEWLINE.finditer(code)))]

    def extent(node: libcst.CSTNode) -> range:
        start, end = positions[node].start, positions[node].end
        return range(line_starts[start.line - 1] + start.column, line_starts[end.line - 1] + end.column)

    line = module.body[0]
    return (line.body[0], extent) if isinstance(line, libcst.SimpleStatementLine) else None
