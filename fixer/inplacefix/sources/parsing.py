"""Text to syntax tree, with a plain reason when that fails."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

from inplacefix.sources.limits import MAX_DEPTH, UnreadableSource

_PYTHON_2 = re.compile(
    r"""^\s*(?:print|exec)\s+[\w"'>]|^\s*except\s+[\w.]+\s*,\s*[a-z]\w*\s*:|\braise\s+[\w.]+\s*,|<>|\bur["']"""
    r"|\b(?:\d+|0x[\da-fA-F]+)L\b|(?<![\w.])0[1-7][0-7]+\b|\blambda\s*\("
)
_NEWER_PYTHON = re.compile(
    r"""(?:^|[:;])\s*type\s+\w+.*=|^\s*(?:async\s+def|def|class)\s+\w+\[|\b(?:[ft]r?|r[ft])["']|^\s*except\b.*,"""
    r"|^\s*lazy\s+(?:import|from)\b"
)
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"


def parse(code: str | bytes, describe_line: Callable[[int], str]) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code)
    except SyntaxError as error:
        if (newer := _in_newer_syntax(code, error)) is None:
            raise UnreadableSource(_explain(error, describe_line(error.lineno or 1))) from None
        tree = newer
    except (RecursionError, MemoryError):
        raise UnreadableSource(_TOO_DEEP) from None
    except ValueError as error:
        raise UnreadableSource(f"it is not Python source ({error})") from None
    if _too_deep(tree):
        raise UnreadableSource(_TOO_DEEP)
    return tree


def _in_newer_syntax(code: str | bytes, error: SyntaxError) -> ast.Module | None:
    line = (error.text or "")[:1000]
    is_python_2 = line.lstrip().startswith("except") and _PYTHON_2.search(line)  # libcst takes `except A, e` too
    if isinstance(code, bytes) or is_python_2 or not (_NEWER_PYTHON.search(line) or "f-string" in error.msg):
        return None
    from inplacefix.sources.newer_syntax import parse_newer  # libcst takes long to import

    return parse_newer(code)


def _explain(error: SyntaxError, place: str) -> str:
    line = (error.text or "")[:1000]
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
    """Walk level by level. A level takes at least one character, so short one-line nodes, nearly all, are left out."""
    level: list[Any] = tree.body
    for room in range(MAX_DEPTH, 0, -1):
        below: list[Any] = []
        for node in level:
            fields = vars(node)
            if "lineno" in fields and node.lineno == node.end_lineno and node.end_col_offset - node.col_offset < room:
                continue
            for value in fields.values():
                if type(value) is list:
                    below += [child for child in value if isinstance(child, ast.AST)]
                elif type(value) is not int and isinstance(value, ast.AST):
                    below.append(value)
        if not below:
            return False
        level = below
    return True
