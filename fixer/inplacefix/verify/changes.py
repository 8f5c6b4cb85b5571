"""What a set of edits did to a file, statement by statement."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Collection, Iterator

from inplacefix.probe.syntax import first_line, variables, words
from inplacefix.sources.source_file import SourceFile

_STEERS_GRADIENTS = frozenset(
    {"backward", "step", "grad", "zero_grad", "requires_grad", "requires_grad_", "add_param_group"}
)
_SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr)


def edited_statements(file: SourceFile) -> list[int]:
    """The first lines, in the edited text, of the statements that are new or changed."""
    if file.is_configuration:  # its edits add no line
        lines = range(1, len(file.line_starts) + 1)
        return [line for line in lines if file.line_text(line) != file.original.line_text(line)]
    return sorted({line for _, added in _differences(file) for line, _ in added})


def statement_at(file: SourceFile, line: int) -> int:
    """The first line of the innermost statement around this one."""
    around = (node for node in ast.walk(file.tree) if isinstance(node, ast.stmt))
    return max((first_line(node) for node in around if node.lineno <= line <= (node.end_lineno or 0)), default=line)


def moves_a_statement(file: SourceFile) -> bool:
    differences = list(_differences(file))
    removed = {text for gone, _ in differences for _, text in gone}
    return any(text in removed for _, added in differences for _, text in added)


def was_only_passed(file: SourceFile, line: int) -> bool:
    """Of two blocks that change places, the comparison may take the one that stayed for the one that moved."""
    stayed = file.line_text(line) == file.original.line_text(file.original_line(line))
    return stayed and not file.is_configuration and moves_a_statement(file)


def deciding_branches(file: SourceFile) -> dict[int, int]:
    """The statements under an `if` that decide whether an edit leaves the training as it is, each with its `if`.

    They steer gradients, or make what the edited function computes with, or a moved statement has passed them.
    """
    differences = list(_differences(file))
    changed = [line for gone, added in differences for line, _ in (*gone, *added)]
    passed = range(min(changed), max(changed) + 1) if moves_a_statement(file) else range(0)
    return branches_around(file.tree, changed, passed)


def branches_around(tree: ast.Module, changed: Collection[int], passed: range) -> dict[int, int]:
    """The same for an edit to these lines that is yet to be made."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    around: list[ast.AST] = [
        node for node in functions if any(node.lineno <= line <= (node.end_lineno or 0) for line in changed)
    ]
    edited = {node for scope in around or [tree] for node in ast.walk(scope)}
    needed = _behind_backward(edited)
    return {
        first_line(statement): branch.lineno
        for branch in ast.walk(tree)
        if isinstance(branch, ast.If)
        for statement in (*branch.body, *branch.orelse)
        if statement.lineno > branch.lineno and not isinstance(statement, ast.If)
        if statement.lineno in passed
        or any(getattr(node, "attr", "") in _STEERS_GRADIENTS for node in ast.walk(statement))
        or (statement in edited and not needed.isdisjoint(_names(statement, ast.Store)))
    }


def _behind_backward(nodes: Collection[ast.AST]) -> set[str]:
    """The variables that a loss is made from within a loop."""
    loops = [node for node in nodes if isinstance(node, (ast.For, ast.While))]
    statements = [each for node in loops or nodes for each in ast.walk(node) if isinstance(each, _SIMPLE)]
    needed = {name for each in statements if "backward" in " ".join(words(each)) for name in _names(each, ast.Load)}
    assigned = {name for each in statements for name in _names(each, ast.Store)}
    while more := {n for s in statements if _names(s, ast.Store) & needed for n in _names(s, ast.Load)} - needed:
        needed |= more
    return needed & assigned


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return variables(ast.walk(node), context)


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
