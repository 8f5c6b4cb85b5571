"""`# inplacefix: ignore[CODE]` on a line, and `# inplacefix: ignore-file[CODE]` anywhere in a file."""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from inplacefix.findings import Span, TextEdit, Write
from inplacefix.sources.source_file import SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace

_DIRECTIVE = re.compile(r"#\s*inplacefix\s*:\s*ignore(?P<file>-file)?(?:\s*\[(?P<codes>[^\]]*)\]|(?![\w-]|\s*\[))")


@dataclass(frozen=True)
class _Suppression:
    line: int
    lines: range | None  # the statement that carries the comment; None is the whole file
    codes: frozenset[str] | None  # None is every code


def is_suppressed(workspace: Workspace, write: Write, code: str) -> bool:
    """By `per-file-ignores` or a comment, at the writing statement or the one that makes the layer in-place."""
    spans = [span for span in (write.at, write.flag_at) if span]
    ignores = [each for each in workspace.settings.per_file_ignores if code in each.codes]
    return any(_is_suppressed_at(workspace, at, code) or any(each.covers(at.path) for each in ignores) for at in spans)


def suppressing_edit(source: SourceFile, line: int, code: str) -> TextEdit:
    """The edit that suppresses a code, or several with commas between, for the statement at `line`."""
    lines, comments = next((found for found in _statements(source.text) if line in found[0]), (range(line + 1), []))
    for comment in comments:
        match = _DIRECTIVE.search(comment.string)
        is_in_cell = source.place(comment.start[0]).cell == source.place(line).cell
        if match and match["codes"] and not match["file"] and is_in_cell:
            end = source.offset(comment.start[0], 0) + comment.start[1] + match.end("codes")
            return TextEdit(source.path, end, end, f", {code}")
    # The last line is the only one that cannot end in a backslash or inside a string.
    end = source.offset(lines[-1], 0) + len(source.line_text(lines[-1]))
    return TextEdit(source.path, end, end, f"  # inplacefix: ignore[{code}]")


def _is_suppressed_at(workspace: Workspace, span: Span, code: str) -> bool:
    try:
        source = workspace.source(span.path)
    except UnreadableSource:
        return False
    cell = source.place(span.line).cell
    return "inplacefix" in source.text and any(
        found.lines is None or (span.line in found.lines and source.place(found.line).cell == cell)
        for found in _suppressions(source.text)
        if found.codes is None or code in found.codes
    )


@lru_cache(maxsize=16)
def _suppressions(text: str) -> list[_Suppression]:
    found = []
    for lines, comments in _statements(text):
        for comment in comments:
            for match in _DIRECTIVE.finditer(comment.string):
                codes = None if match["codes"] is None else frozenset(match["codes"].upper().replace(",", " ").split())
                found.append(_Suppression(comment.start[0], None if match["file"] else lines, codes))
    return found


def _statements(text: str) -> Iterator[tuple[range, list[tokenize.TokenInfo]]]:
    """Each logical line with its comments. A comment on a line of its own goes with the statement below it."""
    first, comments = 1, []
    try:
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.type == tokenize.COMMENT:
                comments.append(token)
            elif token.type in (tokenize.NEWLINE, tokenize.ENDMARKER):
                yield range(first, token.start[0] + 1), comments
                first, comments = token.start[0] + 1, []
    except (tokenize.TokenError, SyntaxError):  # half-typed code in an editor
        return
