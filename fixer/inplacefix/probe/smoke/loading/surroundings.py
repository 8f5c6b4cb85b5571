"""What the definitions of all files share."""

from __future__ import annotations

import ast
import builtins
import contextlib
import zlib
from dataclasses import dataclass
from typing import Any, Callable, ContextManager, Iterator

import torch

from . import statements


class Interruption(BaseException):
    """The smoke test gives up on something. No Exception, which the code under test might swallow."""


@dataclass
class Surroundings:
    compile: Callable[[ast.Module, str], Any]
    while_running: Callable[[], ContextManager[object]]
    last_resort: Callable[[str], object]  # a value for a name that nothing defines; raises KeyError
    stood_in_for: set[str]
    inside_try: int = 0


class OnDemand(dict):  # type: ignore[type-arg]
    """A `__builtins__` that is asked for every name which a function's globals lack."""

    def __init__(self, find: Callable[[str], object]) -> None:
        super().__init__(vars(builtins))
        self._find = find

    def __missing__(self, name: str) -> object:
        return self._find(name)


@contextlib.contextmanager
def own_random_numbers(statement: ast.stmt) -> Iterator[None]:
    """A constant must come out the same whenever it is first asked for."""
    if isinstance(statement, (*statements.DEFINITIONS, *statements.IMPORTS)):
        yield
        return
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(zlib.crc32(" ".join(sorted(statements.defined_names(statement))).encode()))
    try:
        yield
    finally:
        torch.default_generator.set_state(state)
