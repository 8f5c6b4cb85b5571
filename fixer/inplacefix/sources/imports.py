"""A file's imports. Only those statements are parsed, which is far quicker, and works in half-typed code too."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from pathlib import Path

from inplacefix.sources.parsing import parse
from inplacefix.sources.source_file import SourceFile, UnreadableSource

_MOST_LINES = 2_000


def statements_starting(text: str, *starts: str) -> Iterator[ast.stmt]:
    """The statements that begin a line with one of these. A bracket or `#` in one of their strings hides them."""
    lines = text.splitlines()
    for first in [number for number, line in enumerate(lines) if line.lstrip().startswith(starts)]:
        code, depth = [], 0
        for line in lines[first : first + _MOST_LINES]:
            code.append(line := line.partition("#")[0].strip())
            depth += sum(map(line.count, "([")) - sum(map(line.count, ")]"))
            if depth <= 0 and not line.endswith("\\"):
                break
        with contextlib.suppress(UnreadableSource):  # prose, or a statement that is being typed
            yield from parse("\n".join(code), str).body


def imports_in(text: str) -> list[ast.Import | ast.ImportFrom]:
    statements = statements_starting(text, "import ", "from ")
    return [each for each in statements if isinstance(each, (ast.Import, ast.ImportFrom))]


def absolute_imports(path: Path) -> set[str]:
    """The dotted names of the modules. A file that cannot be read has none."""
    found = set()
    with contextlib.suppress(UnreadableSource):
        for statement in imports_in(SourceFile.read(path).text):
            if isinstance(statement, ast.Import):
                found |= {alias.name for alias in statement.names}
            elif statement.module and not statement.level:
                found.add(statement.module)
    return found
