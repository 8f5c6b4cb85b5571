"""Runs patched sources from memory, under their real paths, and notes which edited statements ran."""

from __future__ import annotations

import ast
import builtins
import codecs
import functools
import importlib.machinery
import io
import linecache
import os
import runpy
import sys
from types import CodeType
from typing import Any, Mapping

from .syntax import first_line, new_statement
from .wire.channel import Send
from .wire.events import StatementRan
from .wire.settings import OverlayFile

_MARKER = "__inplacefix_ran__"
_CONFIGURATIONS = (".json", ".yaml", ".yml")


class Overlay:
    def __init__(self, files: Mapping[str, OverlayFile], send: Send) -> None:
        self._files = files
        self._names = {os.path.basename(path) for path in files}
        self._send = send
        self.ran: set[tuple[str, int]] = set()
        setattr(builtins, _MARKER, self._mark)

    def text(self, path: str) -> str | None:
        if os.path.basename(path) not in self._names and not os.path.islink(path):
            return None
        file = self._files.get(os.path.realpath(path))
        return file.text if file and not _was_rewritten(path, file) else None

    def compile(self, source: str | ast.Module, path: str) -> CodeType:
        tree = ast.parse(source, path) if isinstance(source, str) else source
        self.add_marks(tree, path)
        return compile(tree, path, "exec", dont_inherit=True)

    def add_marks(self, tree: ast.Module, path: str) -> None:
        real = os.path.realpath(path)
        if real in self._files:
            _Marking(real, set(self._files[real].marked)).visit(tree)

    def install(self) -> None:
        if self._files:
            self._serve_imports()
            self._serve_runpy()
            self._serve_linecache()
            sys.path_hooks.insert(0, self._claim_script)
        if any(path.endswith(_CONFIGURATIONS) for path in self._files):
            self._serve_open()

    def read(self, path: str) -> str | None:
        """The text of an edited configuration file. To read it is to run its lines."""
        text = self.text(path) if path.endswith(_CONFIGURATIONS) else None
        for line in self._files[os.path.realpath(path)].marked if text is not None else ():
            self._mark(os.path.realpath(path), line)
        return text

    def is_still_on(self, place: str) -> bool:
        """Whether the flag at `conf/net.yaml:9:12` is as it is on disk. An edit can only switch it off."""
        import difflib

        name, line, column = place.rsplit(":", 2)
        ending = os.sep + os.path.normpath(name).rpartition(os.pardir + os.sep)[2]
        for path in self._files:
            text = self.read(path) if path.endswith(ending) else None
            if text is not None:
                with open(path, "rb") as file:
                    versions = file.read().lstrip(codecs.BOM_UTF8), text.encode()
                old, new = (each.splitlines()[int(line) - 1] for each in versions)
                kept = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
                return any(start <= int(column) - 1 < start + size for start, _, size in kept)
        return True

    def _serve_open(self) -> None:
        import tempfile

        real = io.open

        def open_(file: Any, mode: str = "r", buffering: int = -1, *args: Any, **kwargs: Any) -> Any:
            is_read = isinstance(file, (str, bytes, os.PathLike)) and set(mode) <= set("rbt")
            text = self.read(os.fsdecode(file)) if is_read else None
            if text is None:
                return real(file, mode, buffering, *args, **kwargs)
            with tempfile.TemporaryFile() as copy:  # a real file, for readers that ask for its descriptor
                copy.write(text.encode())
                copy.seek(0)
                opened = real(os.dup(copy.fileno()), mode, buffering, *args, **kwargs)
            raw: Any = getattr(opened, "buffer", opened)
            getattr(raw, "raw", raw).name = os.fspath(file)
            return opened

        builtins.open = io.open = functools.partial(open_)  # like the builtin, it does not become a method
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
        if accessor and sys.version_info[:2] == (3, 10):
            accessor.open = io.open

    def _mark(self, path: str, line: int) -> None:
        if (path, line) not in self.ran:
            self.ran.add((path, line))
            self._send(StatementRan(path, line))

    def _code(self, path: str) -> CodeType | None:
        text = self.text(path)
        return None if text is None else self.compile(text, path)

    def _serve_imports(self) -> None:
        """`get_code`, because `get_data` would lose to a valid .pyc."""
        loader: Any = importlib.machinery.SourceFileLoader
        get_code = loader.get_code
        loader.get_code = lambda this, name: self._code(this.path) or get_code(this, name)

    def _serve_runpy(self) -> None:
        """Spawned children, debuggers and profilers run the main script through `runpy.run_path`."""
        module: Any = runpy
        read = module._get_code_from_file

        def get_code_from_file(*args: Any) -> Any:
            code = self._code(os.fsdecode(args[-1]))
            if code is None:
                return read(*args)
            return (code, args[-1]) if len(args) == 2 else code  # it has one parameter from Python 3.12 on

        module._get_code_from_file = get_code_from_file

    def _serve_linecache(self) -> None:
        """For tracebacks, and for TorchScript, which compiles the text."""
        update = linecache.updatecache

        def updatecache(filename: str, module_globals: Any = None) -> list[str]:
            text = self.text(filename) if filename else None
            if text is None:
                return update(filename, module_globals)
            lines = io.StringIO(text, newline=None).readlines()
            linecache.cache[filename] = (len(text), None, lines, filename)
            return lines

        linecache.updatecache = updatecache
        linecache.clearcache()

    def _claim_script(self, path: str) -> Any:
        """Python asks the path hooks whether its script is an archive. If one says yes, it calls on runpy."""
        main = sys.modules["__main__"]
        if sys._getframe().f_back is not None or path is None or self.text(path) is None:
            raise ImportError(path)

        def run_script(*ignored: Any) -> None:
            del sys.path_importer_cache[path]
            sys.path[0] = os.path.dirname(os.path.realpath(path))
            vars(main).update(__file__=path, __cached__=None)
            exec(self._code(path) or "", vars(main))

        runpy._run_module_as_main = run_script  # type: ignore[attr-defined]
        return self


def _was_rewritten(path: str, file: OverlayFile) -> bool:
    """A program that writes the file, as `%%writefile` does, would write over the edit too."""
    return file.modified is not None and os.path.isfile(path) and os.stat(path).st_mtime_ns != file.modified


class _Marking(ast.NodeTransformer):
    def __init__(self, path: str, lines: set[int]) -> None:
        self._path = path
        self._lines = lines

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        line = first_line(node)
        if line not in self._lines or _shares_line_with_body(node):
            return node
        return [new_statement(f"{_MARKER}({self._path!r}, {line})", node), node]


def _shares_line_with_body(node: ast.stmt) -> bool:
    """In `if flag: x = x + 1`, only the body's running counts."""
    return any(child.lineno == node.lineno for child in getattr(node, "body", ()))
