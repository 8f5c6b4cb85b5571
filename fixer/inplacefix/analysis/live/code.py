"""The source of live functions. It counts only if compiling it gives the very code that is loaded."""

from __future__ import annotations

import ast
import linecache
import warnings
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from inplacefix.probe.syntax import codes_in, first_line, future_flags
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace


class Written(NamedTuple):
    """Where a function is written."""

    path: Path
    node: ast.FunctionDef | ast.Lambda
    top: ast.stmt  # the statement of the file that holds it


class LiveCode:
    def __init__(self) -> None:
        self.texts: dict[Path, str] = {}
        self.workspace = Workspace.of_texts(self.texts)
        self._found: dict[tuple[str, CodeType], Written | None] = {}
        self._compiled: dict[tuple[ast.AST, int], list[CodeType]] = {}

    def written(self, function: FunctionType) -> Written | None:
        key = (function.__code__.co_filename, function.__code__)
        if key not in self._found:
            self._found[key] = self._find(function)
        return self._found[key]

    def _find(self, function: FunctionType) -> Written | None:
        code = function.__code__
        path, line = Path(code.co_filename.removesuffix(".py") + ".py"), code.co_firstlineno
        if path not in self.texts:  # linecache has a notebook's cells too
            self.texts[path] = "".join(linecache.getlines(code.co_filename, function.__globals__))
        try:
            tree = self.workspace.source(path).tree
        except UnreadableSource:
            return None
        for top in (each for each in tree.body if first_line(each) <= line <= (each.end_lineno or 0)):
            nodes = [
                node
                for node in ast.walk(top)
                if (isinstance(node, ast.FunctionDef) and (node.name, first_line(node)) == (code.co_name, line))
                or (isinstance(node, ast.Lambda) and ("<lambda>", node.lineno) == (code.co_name, line))
            ]
            # IPython compiles a cell statement by statement, which can give other bytecode.
            if len(nodes) == 1 and any(code in self._codes(unit, future_flags(code)) for unit in (tree, top)):
                return Written(path, nodes[0], top)
        return None

    def _codes(self, unit: ast.Module | ast.stmt, flags: int) -> list[CodeType]:
        if (unit, flags) not in self._compiled:
            module = unit if isinstance(unit, ast.Module) else ast.Module([unit], [])
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._compiled[unit, flags] = list(codes_in(compile(module, "", "exec", flags, dont_inherit=True)))
            except SyntaxError:  # a cell that awaits
                self._compiled[unit, flags] = []
        return self._compiled[unit, flags]
