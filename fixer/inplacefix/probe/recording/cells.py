"""Gives the code that IPython compiles its place in the notebook, so that later stages see one Python file."""

from __future__ import annotations

import ast
from typing import Any, Callable, NamedTuple, Sequence

from ..patching import Patches

_PATH = "_inplacefix_path"


class RunningCell(NamedTuple):
    path: str
    first_line: int  # in the notebook's text
    source: str  # magics included


def aligned(code: Sequence[str], cell: Sequence[str]) -> list[tuple[int, int]]:
    """For each line that IPython made of a cell or of a magic's body: the cell's line, from 0, and its extra columns.

    IPython drops blank lines and a common indent, and replaces each magic. All other lines stay, in order.
    """
    found, position = [], 0
    for line in map(str.rstrip, code):
        rest = range(position, len(cell)) if line else range(0)
        same = [n for n in rest if cell[n].strip() == line.lstrip() and cell[n].rstrip().endswith(line)]
        after_magic = [n for n in rest if "%" in cell[n] and cell[n].rstrip().endswith(" " + line)]
        fitting = after_magic + same if len(code) == 1 else same
        if fitting:
            found.append((fitting[0], len(cell[fitting[0]].rstrip().encode()) - len(line.encode())))
            position = fitting[0] + 1
        else:
            found.append((max(0, min(position, len(cell) - 1)), 0))
    return found


def place_cells(
    patches: Patches,
    compiler: Any,
    running: Callable[[], RunningCell | None],
    finish: Callable[[Any, str], object] = lambda tree, path: None,
) -> None:
    """`compiler` is the class of `shell.compile`, which `%time`, `%timeit` and `%capture` use too."""
    parse, compile_tree = compiler.ast_parse, compiler.__call__

    def ast_parse(this: Any, source: str, *args: Any, **kwargs: Any) -> Any:
        tree, cell = parse(this, source, *args, **kwargs), running()
        if cell is not None:
            _move(tree, aligned(source.rstrip().split("\n"), cell.source.split("\n")), cell)
            finish(tree, cell.path)
        return tree

    def __call__(this: Any, source: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        nodes = ast.walk(source) if isinstance(source, ast.AST) else ()
        path = next((getattr(node, _PATH) for node in nodes if hasattr(node, _PATH)), filename)
        return compile_tree(this, source, path, *args, **kwargs)

    patches.replace(compiler, "ast_parse", ast_parse)
    patches.replace(compiler, "__call__", __call__)


def _move(tree: ast.AST, places: list[tuple[int, int]], cell: RunningCell) -> None:
    for node in ast.walk(tree):
        fields = vars(node)
        for line, column in (("lineno", "col_offset"), ("end_lineno", "end_col_offset")):
            if fields.get(line):
                index, shift = places[min(fields[line], len(places)) - 1]
                fields[line], fields[column], fields[_PATH] = cell.first_line + index, fields[column] + shift, cell.path
        if fields.get("end_lineno") and fields["end_lineno"] == fields["lineno"]:  # `compile` refuses a backward range
            fields["end_col_offset"] = max(fields["end_col_offset"], fields["col_offset"])
