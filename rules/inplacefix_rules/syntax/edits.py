"""Edits, as small as they can be so that several fit into one statement, and in the file's own layout."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inplacefix_rules.syntax.place import NEWLINE, Place

_COMMENT = re.compile(r"#[^\r\n]*")
_REST_OF_LINE = re.compile(r"[ \t]*;?[ \t]*(?:#[^\r\n]*)?(?=[\r\n]|\Z)")
_SELF_CONTAINED = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Dict)
_SOMETIMES_RUN = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return)


@dataclass(frozen=True)
class Edit:
    """Replace the characters `start:end` of a file's text."""

    path: Path
    start: int
    end: int
    text: str


Edits = tuple[Edit, ...]


def splice(place: Place, start: int, end: int, text: str) -> Edit:
    return Edit(place.source.path, start, end, text)


def replace(place: Place, text: str) -> Edit:
    return splice(place, place.start, place.end, text)


def prefix(place: Place, text: str) -> Edit:
    return splice(place, place.start, place.start, text)


def suffix(place: Place, text: str) -> Edit:
    return splice(place, place.end, place.end, text)


def call_on(place: Place, call: str) -> Edits:
    """`x` becomes `x.clone()`, and `a * b` becomes `(a * b).clone()`."""
    text = place.source.text
    if isinstance(place.node, _SELF_CONTAINED):
        return (suffix(place, f".{call}"),)
    is_argument = isinstance(place.parent.node, ast.Call) and place.parent.end == place.end + 1
    if text[place.start - 1 : place.start] + text[place.end : place.end + 1] == "()" and not is_argument:
        return (splice(place, place.end + 1, place.end + 1, f".{call}"),)
    return prefix(place, "("), suffix(place, f").{call}")


def with_call(place: Place, call: str) -> str:
    """The text that `call_on` gives."""
    return f"{as_operand(place)}.{call}"


def as_operand(place: Place) -> str:
    """An expression's text, bracketed unless it can stand before `.name` or `[index]` as it is."""
    return place.text if isinstance(place.node, _SELF_CONTAINED) else f"({place.text})"


def applied(place: Place, edits: Sequence[Edit]) -> str:
    """The text of a node, after those of the edits that lie within it."""
    text = place.text
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end))[::-1]:
        if edit.path == place.source.path and place.start <= edit.start <= edit.end <= place.end:
            text = text[: edit.start - place.start] + edit.text + text[edit.end - place.start :]
    return text


def add_argument(call: Place, text: str) -> Edit:
    assert isinstance(call.node, ast.Call)
    arguments = [call.at(node) for node in (*call.node.args, *call.node.keywords)]
    if not arguments:
        return splice(call, call.end - 1, call.end - 1, text)
    last = max(arguments, key=lambda argument: argument.end)
    if isinstance(last.node, ast.keyword):
        return suffix(last, f", {text}")
    # A positional argument's extent leaves out its own brackets, so the new one goes at the very end.
    has_comma = "," in _COMMENT.sub("", call.source.text[last.end : call.end])
    return splice(call, call.end - 1, call.end - 1, text if has_comma else f", {text}")


def newline(place: Place) -> str:
    text = place.source.text
    found = NEWLINE.search(text, place.start) or NEWLINE.search(text)
    return found[0] if found else "\n"


def indentation(statement: Place) -> str | None:
    """None where the statement does not begin its line: after `if x:`, a semicolon or a backslash."""
    source = statement.source
    line_start = source.offset(statement.line, 0)
    lead = source.text[line_start : statement.start]
    above = source.text[source.offset(statement.line - 1, 0) : line_start].rstrip("\r\n")
    continued = above.endswith("\\") and "#" not in above
    return None if lead.strip() or continued else lead.rpartition("\f")[2]


def line_end(statement: Place) -> int | None:
    """The end of the statement's last line, comment included. None where another statement follows on it."""
    rest = _REST_OF_LINE.match(statement.source.text, statement.end)
    return rest.end() if rest else None


def insert_before(place: Place, code: str) -> Edit | None:
    """A statement that runs just before `place`, and exactly when it does. None where there is no such spot."""
    statement = place.statement
    for ancestor in place.ancestors() if place != statement else ():
        if isinstance(ancestor.node, _SOMETIMES_RUN):
            return None
        if ancestor == statement:
            break
    indent = indentation(statement)
    if isinstance(statement.node, _SIMPLE):
        return prefix(statement, f"{code}; " if indent is None else code + newline(statement) + indent)
    runs_once = isinstance(statement.node, (ast.For, ast.With, ast.If)) or place == statement
    if indent is None or not runs_once or statement.text.startswith("elif"):
        return None
    return prefix(statement, code + newline(statement) + indent)


def insert_after(statement: Place, code: str) -> Edit:
    indent, end = indentation(statement), line_end(statement)
    if indent is None or end is None:
        return suffix(statement, f"; {code}")
    return splice(statement, end, end, newline(statement) + indent + code)


def nest_under(statements: Sequence[Place], header: str) -> Edits | None:
    """Put consecutive statements into a new block."""
    first, last = statements[0], statements[-1]
    source, eol = first.source, newline(first)
    indent, step = indentation(first), _indent_step(first)
    if line_end(last) is None or any(map(_has_multiline_string, statements)):
        return None
    if indent is None:
        return _nest_one_line_body(statements, header)
    edits = [prefix(first, header + eol + indent + step)]
    for line in range(first.line + 1, getattr(last.node, "end_lineno", 0) + 1):
        start = source.offset(line, 0)
        text = source.text[start : source.offset(line + 1, 0)]
        if text.strip() and text.startswith(indent):
            edits.append(splice(first, start + len(indent), start + len(indent), step))
    return tuple(edits)


def _nest_one_line_body(statements: Sequence[Place], header: str) -> Edits | None:
    """`for p in params: p -= step` has to be unfolded first."""
    first = statements[0]
    outer = indentation(first.parent)
    if outer is None or list(statements) != first.block or first.parent.line != first.line:
        return None
    text, eol, step = first.source.text, newline(first), _indent_step(first.parent)
    colon = len(text[: first.start].rstrip())
    return (splice(first, colon, first.start, eol + outer + step + header + eol + outer + step + step),)


def move(statements: Sequence[Place], anchor: Place, *, after: bool, within: Sequence[Edit] = ()) -> Edits | None:
    """Move consecutive statements, with their comments, next to a sibling. They take the edits `within` along."""
    first, last = statements[0], statements[-1]
    end, anchor_end = line_end(last), line_end(anchor)
    if end is None or anchor_end is None or indentation(first) is None or indentation(anchor) is None:
        return None
    text, eol = first.source.text, newline(first)
    start = _start_with_comments(first)
    moved = text[start:end]
    for edit in sorted(within, key=lambda each: -each.start):
        moved = moved[: edit.start - start] + edit.text + moved[edit.end - start :]
    if after:
        line_break = NEWLINE.match(text, end)
        removal = splice(first, start, line_break.end() if line_break else end, "")
        return removal, splice(first, anchor_end, anchor_end, eol + moved)
    target = _start_with_comments(anchor)
    previous_end = start - (2 if text[start - 2 : start] == "\r\n" else 1)
    return splice(first, target, target, moved + eol), splice(first, previous_end, end, "")


def remove(statement: Place) -> Edit | None:
    """Delete a statement's lines. None where it shares one, or is all that its block holds."""
    end = line_end(statement)
    if end is None or indentation(statement) is None or len(statement.block) == 1:
        return None
    line_break = NEWLINE.match(statement.source.text, end)
    return splice(statement, statement.source.offset(statement.line, 0), line_break.end() if line_break else end, "")


def copy_above(statements: Sequence[Place], anchor: Place) -> Edit | None:
    text = _lines_for(statements, anchor)
    start = _start_with_comments(anchor)
    return splice(anchor, start, start, text) if text else None


def copy_below(statements: Sequence[Place], anchor: Place) -> Edit | None:
    text, end = _lines_for(statements, anchor), line_end(anchor)
    if text is None or end is None:
        return None
    line_break = NEWLINE.match(anchor.source.text, end)
    return splice(anchor, line_break.end(), line_break.end(), text) if line_break else None


def _lines_for(statements: Sequence[Place], sibling: Place) -> str | None:
    """Whole lines, with the comments at their ends, indented as `sibling` is."""
    lines, indent = [], indentation(sibling)
    for statement in statements:
        own, end = indentation(statement), line_end(statement)
        if indent is None or own is None or end is None or _has_multiline_string(statement):
            return None
        for line in NEWLINE.split(own + statement.source.text[statement.start : end]):
            lines.append(indent + line.removeprefix(own) if line.strip() else line)
    return "".join(line + newline(sibling) for line in lines)


def _start_with_comments(statement: Place) -> int:
    source, line, block = statement.source, statement.line, statement.block
    index = block.index(statement)
    limit = getattr(block[index - 1].node, "end_lineno", line) if index else statement.parent.line
    while line - 1 > limit and source.text[source.offset(line - 1, 0) : source.offset(line, 0)].lstrip()[:1] == "#":
        line -= 1
    return source.offset(line, 0)


def _indent_step(statement: Place) -> str:
    """One level of indentation, as the nearest block has it."""
    nested = (statement, *statement.ancestors(), *statement.at(statement.source.tree).walk())
    for inner in (place for place in nested if isinstance(place.node, ast.stmt)):
        own, outer = indentation(inner), indentation(inner.parent) if isinstance(inner.parent.node, ast.stmt) else None
        if own and outer is not None and own != outer and own.startswith(outer):
            return own[len(outer) :]
    return "    "


def _has_multiline_string(statement: Place) -> bool:
    strings = (node for node in ast.walk(statement.node) if isinstance(node, (ast.Constant, ast.JoinedStr)))
    return any(node.lineno != node.end_lineno for node in strings)
