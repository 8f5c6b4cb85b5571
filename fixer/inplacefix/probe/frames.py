"""Tells the user's frames from those of libraries, and turns a frame into a position in the source."""

from __future__ import annotations

import dis
import functools
import linecache
import os
import sysconfig
from itertools import islice
from types import CodeType, FrameType
from typing import Dict, Sequence, Tuple

from .wire.events import CodePosition

Instruction = Tuple[CodeType, int]  # a code object and the offset of its running instruction
Stack = Tuple[Instruction, ...]  # innermost first

_TOOL = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_TYPED_IN = ("<ipython-input", "<python-input", "<stdin>")
_LONGEST_STATEMENT = 60


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


_real_folder = functools.lru_cache(maxsize=None)(os.path.realpath)


def _in_real_folder(filename: str) -> str:
    """Torch alone has thousands of files, and far fewer folders."""
    folder, name = os.path.split(os.path.abspath(filename))
    return os.path.join(_real_folder(folder), name)


@functools.lru_cache(maxsize=None)
def is_tool(filename: str) -> bool:
    return is_inside(_in_real_folder(filename), _TOOL)


class UserCode(Dict[str, bool]):
    """Maps a code object's file name to whether it is the user's: under a root, or with no roots, not installed."""

    def __init__(self, roots: Sequence[str] = ()) -> None:
        super().__init__()
        self._roots = [os.path.realpath(root) for root in roots]
        self._installed = [os.path.realpath(sysconfig.get_paths()[name]) for name in ("stdlib", "scripts")]

    def __missing__(self, filename: str) -> bool:
        self[filename] = self._decide(filename)
        return self[filename]

    def _decide(self, filename: str) -> bool:
        if filename.startswith("<"):
            return filename.startswith(_TYPED_IN)
        path = _in_real_folder(filename)
        return self._is_users(path) and not is_tool(filename) and (os.path.isfile(path) or filename in linecache.cache)

    def _is_users(self, path: str) -> bool:
        for root in self._roots or [""]:
            if not root or is_inside(path, root):
                packaged = _PACKAGE_FOLDERS.intersection(path[len(root) :].split(os.sep))
                bundled = any(is_inside(path, folder) and not is_inside(root, folder) for folder in self._installed)
                return not packaged and not bundled
        return False

    def innermost(self, frame: FrameType | None) -> FrameType | None:
        while frame is not None and not self[frame.f_code.co_filename]:
            frame = frame.f_back
        return frame

    def stack(self, frame: FrameType | None) -> Stack:
        places = []
        while frame is not None:
            code = frame.f_code
            if self[code.co_filename]:
                places.append((code, frame.f_lasti))
            frame = frame.f_back
        return tuple(places)

    def below(self, frame: FrameType | None) -> Stack:
        """The library frames between `frame` and the innermost of the user's."""
        places = []
        while frame is not None and not self[frame.f_code.co_filename]:
            if not is_tool(frame.f_code.co_filename):
                places.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        return tuple(places)


def identity(stack: Stack) -> tuple[tuple[int, int], ...]:
    """A cheap key: hashing a code object reads all of its bytecode. It holds while the stack is kept alive."""
    return tuple([(id(code), offset) for code, offset in stack])


def position(place: Instruction) -> CodePosition:
    code, offset = place
    instructions = [each for each in dis.get_instructions(code) if each.offset <= offset]
    name, kind = code.co_filename, _kind(instructions[-1]) if instructions else None
    path = name if name.startswith("<") else os.path.realpath(name)
    if hasattr(code, "co_positions"):
        line, end_line, column, end_column = next(islice(code.co_positions(), max(offset, 0) // 2, None))
        if line and end_line and column is not None and end_column is not None:
            return CodePosition(path, name, line, code.co_name, kind, (column, end_line, end_column))
    line = line_of(place)
    lines = (line_of((code, each.offset)) for each in instructions[:-1] if _kind(each) == kind)
    earlier = tuple(each for each in lines if abs(each - line) < _LONGEST_STATEMENT)
    return CodePosition(path, name, line, code.co_name, kind, earlier=earlier)


def line_of(place: Instruction) -> int:
    code, offset = place
    lines = [line for start, line in dis.findlinestarts(code) if start <= offset and line]
    return lines[-1] if lines else code.co_firstlineno


def _kind(instruction: dis.Instruction) -> str | None:
    name = instruction.opname
    if name.startswith(("CALL", "PRECALL")):
        return "call"
    if name in ("STORE_SUBSCR", "STORE_SLICE"):
        return "store"
    if name in ("BINARY_SUBSCR", "BINARY_SLICE") or (name == "BINARY_OP" and instruction.argrepr == "[]"):
        return "subscript"
    if name in ("GET_ITER", "FOR_ITER", "UNPACK_SEQUENCE"):
        return "iterate"
    if name.startswith("INPLACE_") or (name == "BINARY_OP" and instruction.argrepr.endswith("=")):
        return "augmented"
    return "operator" if name.startswith("BINARY_") else None
