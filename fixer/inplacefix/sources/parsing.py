"""Text to syntax tree, with a plain reason when that fails."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Callable

from inplacefix.sources.limits import MAX_DEPTH, UnreadableSource

_PYTHON_2 = re.compile(
    r"""^\s*(?:print|exec)\s+[\w"'>]|^\s*except\s+[\w.]+\s*,\s*[a-z]\w*\s*:|^\s*raise\s+\w+\s*,|<>|\bur["']|\b\d+L\b"""
)
_NEWER_PYTHON = re.compile(
    r"""^\s*type\s+\w+.*=|^\s*(?:async\s+def|def|class)\s+\w+\[|\b(?:[ft]r?|r[ft])["']|^\s*except\*?\s+[\w.]+\s*,"""
    r"|^\s*lazy\s+(?:import|from)\b"
)
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"


def parse(code: str | bytes, describe_line: Callable[[int], str]) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code)
    except SyntaxError as error:
        raise UnreadableSource(_explain(error, describe_line(error.lineno or 1))) from None
    except (RecursionError, MemoryError):
        raise UnreadableSource(_TOO_DEEP) from None
    except ValueError as error:
        raise UnreadableSource(f"it is not Python source ({error})") from None
    if _too_deep(tree):
        raise UnreadableSource(_TOO_DEEP)
    return tree


def _explain(error: SyntaxError, place: str) -> str:
    line = error.text or ""
    if error.msg.startswith("too many"):
        return f"it is nested deeper than Python allows ({place})"
    if error.msg.startswith("(unicode error) 'utf-8'"):
        return f"it is not UTF-8 and has no coding line ({place})"
    if _PYTHON_2.search(line) or "Missing parentheses in call" in error.msg:
        return f"it looks like Python 2 ({place}: {error.msg})"
    reason = f"syntax error at {place}: {error.msg}"
    if _NEWER_PYTHON.search(line):
        host = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"{reason}; if the syntax is newer than Python {host}, install inplacefix under a newer Python"
    return reason


def _too_deep(tree: ast.Module) -> bool:
    """Walk level by level, leaving out the one-line nodes that are too short to reach the limit: nearly all."""
    level: list[ast.AST] = [tree]
    for room in range(MAX_DEPTH, -1, -1):
        level = [child for node in level for child in ast.iter_child_nodes(node) if _may_hold(child, room)]
        if not level:
            return False
    return True


def _may_hold(node: ast.AST, levels: int) -> bool:
    if not isinstance(node, (ast.expr, ast.stmt)):
        return bool(node._fields)
    return node.lineno != node.end_lineno or (node.end_col_offset or 0) - node.col_offset >= levels
