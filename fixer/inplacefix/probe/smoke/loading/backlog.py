"""The statements of a file that have not run yet, by the names that they bind or fill."""

from __future__ import annotations

import ast
from dataclasses import dataclass


@dataclass(eq=False)
class Deferred:
    statement: ast.stmt
    names: frozenset[str]


class Backlog:
    def __init__(self) -> None:
        self.by_name: dict[str, list[Deferred]] = {}

    def add(self, deferred: Deferred) -> None:
        for name in deferred.names:
            self.by_name.setdefault(name, []).append(deferred)

    def remove(self, deferred: Deferred) -> None:
        for name in deferred.names:
            self.by_name[name].remove(deferred)
            if not self.by_name[name]:
                del self.by_name[name]

    def about(self, name: str) -> list[Deferred]:
        return sorted(self.by_name.get(name, ()), key=_line)

    def in_order(self) -> list[Deferred]:
        return sorted(dict.fromkeys(each for entries in self.by_name.values() for each in entries), key=_line)


def _line(deferred: Deferred) -> int:
    return deferred.statement.lineno
