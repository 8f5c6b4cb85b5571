"""What a failed attempt tells: its message, the call that failed, and the values on the failing lines."""

from __future__ import annotations

import ast
import functools
import os
import re
import traceback
from types import FrameType
from typing import Any

import torch

from ...syntax import blocks_around, dotted_names, expressions, literals, words
from ..loading.loader import ProjectLoader

_TORCH_CALL_MACHINERY = os.path.join("torch", "nn", "modules", "module.py")
_OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_OWN_ERRORS = ("StandInUsed", "TooSlow", "NothingToTrain", "NotFinite")  # their messages are whole clauses
_MISSING = object()


class Failure:
    """Keeps plain data only, so that the frames and their tensors can be freed."""

    def __init__(self, error: BaseException, call: tuple[str, Any, Any] | None, project: ProjectLoader) -> None:
        self.kind = type(error).__name__
        self.message = str(error)[:1500]
        self.operation = call[0] if call else ""
        self.operands = _shapes([*call[1], *call[2].values()]) if call else []
        self.options = [each for each in (*call[1], *call[2].values()) if _is_sizes(each)] if call else []
        self.numbers: list[int] = []
        self.shapes: list[tuple[int, ...]] = []
        self.choices: list[str] = []
        frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_telling(each[0])][::-1]
        code = [_code_at(frame.f_code.co_filename, line) for frame, line in frames]  # innermost first
        self._words = [" ".join(words(each)) for each in code]
        self.written = [number for each in code[:1] for number in literals(each, int)]  # on the failing line
        self.keys = [key for each in code[:1] for key in _keys_read(each)]
        own = [(frame, line) for frame, line in frames if frame.f_code.co_filename in project.loaded]
        self.place = (own[0][0].f_code.co_filename, own[0][1]) if own else None
        for frame, line in [*own[:2], *frames[:1]]:
            for name in dotted_names(_code_at(frame.f_code.co_filename, line)):
                self._note(_look_up(name, frame))

    def __str__(self) -> str:
        first_line = self.message.strip().partition("\n")[0][:200]
        if self.kind in _OWN_ERRORS:
            return first_line
        if self.kind == "NameError" and "'" in first_line:  # the lines that define it were left out
            return "the smoke test has no value for `{}`".format(first_line.split("'")[1])
        return f"it raises {self.kind}: {first_line}" if first_line else f"it raises {self.kind}"

    def says(self, pattern: str) -> bool:
        return re.search(pattern, f"{self.kind}: {self.message}") is not None

    def nearness(self, name: str) -> int | None:
        """How many frames out from the failure a name is first mentioned; 0 for the message itself."""
        word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?!\w)")
        return next((rank for rank, text in enumerate([self.message, *self._words]) if word.search(text)), None)

    def _note(self, value: Any) -> None:
        if isinstance(value, dict):
            self.choices += [repr(key) for key in list(value)[:6] if isinstance(key, (str, int))]
        elif _is_sizes(value):
            self.numbers += [value] if isinstance(value, int) else list(value)
        elif isinstance(value, (list, tuple, set)) and all(isinstance(each, str) for each in value):
            self.choices += [repr(each) for each in sorted(value)[:6]]
        elif isinstance(value, (list, torch.nn.ModuleList)):
            self.numbers.append(len(value))
        self.shapes += _shapes([value])


def _is_telling(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not (file.startswith((_OWN_FOLDER, "<")) or file.endswith((_TORCH_CALL_MACHINERY, "overrides.py")))


def _is_sizes(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return 0 < len(value) < 8 and all(type(each) is int for each in value)
    return type(value) is int


def _shapes(values: list[Any]) -> list[tuple[int, ...]]:
    flat = [each for value in values for each in (value[:4] if isinstance(value, (list, tuple)) else [value])]
    return [tuple(each.shape) for each in flat if isinstance(each, torch.Tensor) and not getattr(each, "is_nested", 0)]


@functools.lru_cache(maxsize=None)
def _code_at(filename: str, line: int) -> ast.AST:
    """The expressions of a statement from that line on; for a `raise`, with the test that leads to it."""
    *outer, statement = blocks_around(filename, line)
    tests = [each.test for each in outer if isinstance(each, ast.If) and isinstance(statement, ast.Raise)]
    return ast.Module([*map(ast.Expr, _outermost(statement, line) + tests[-1:])], type_ignores=[])


def _outermost(node: ast.AST, line: int) -> list[ast.expr]:
    if isinstance(node, ast.expr) and node.lineno >= line:
        return [node]
    parts = (each for each in ast.iter_child_nodes(node) if not isinstance(each, (ast.stmt, ast.ExceptHandler)))
    return [each for part in parts for each in _outermost(part, line)]


def _keys_read(code: ast.AST) -> list[str]:
    return [key for each in expressions(code) if isinstance(each, ast.Subscript) for key in literals(each.slice, str)]


def _look_up(name: str, frame: FrameType) -> object:
    """Reads plain attributes only: a property or a configuration could compute."""
    first, *attributes = name.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first, _MISSING))
    for attribute in attributes:
        if isinstance(value, (torch.Tensor, list, tuple)):
            break
        held = getattr(value, "__dict__", {})
        places = (held, held.get("_parameters", {}), held.get("_buffers", {}), held.get("_modules", {}))
        value = next((each[attribute] for each in places if attribute in each), value if type(value) is dict else None)
    return value
