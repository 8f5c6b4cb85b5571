"""What a set of edits did to a file, statement by statement."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Iterator

from inplacefix.probe.overlay import first_line
from inplacefix.sources.source_file import SourceFile


def edited_statements(file: SourceFile) -> list[int]:
    """The first lines, in the edited text, of the statements that are new or changed."""
    return sorted({line for _, added in _differences(file) for line, _ in added})


def moves_a_statement(file: SourceFile) -> bool:
    differences = list(_differences(file))
    removed = {text for gone, _ in differences for _, text in gone}
    return any(text in removed for _, added in differences for _, text in added)


def _differences(file: SourceFile) -> Iterator[tuple[list[tuple[int, str]], list[tuple[int, str]]]]:
    old, new = list(_statements(file.original.tree)), list(_statements(file.tree))
    matcher = difflib.SequenceMatcher(None, [text for _, text in old], [text for _, text in new], autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield old[old_start:old_end], new[new_start:new_end]


def _statements(node: ast.AST, depth: int = 0) -> Iterator[tuple[int, str]]:
    """Each statement's first line, and its depth and meaning without the statements inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            own = (ast.dump(part) for part in ast.iter_child_nodes(child) if not _holds_statements(part))
            yield first_line(child), f"{depth} {type(child).__name__} {' '.join(own)}"
        if _holds_statements(child):
            yield from _statements(child, depth + 1)


def _holds_statements(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)
