"""Modules. A global is evaluated when it is first used, by running only the statements that make it."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import classes, expressions, functions, library, protocol, registries, statements
from inplacefix.analysis.machine.makers import makers_in
from inplacefix.analysis.machine.run import Frame
from inplacefix.analysis.machine.unknowns import Unknown
from inplacefix.analysis.machine.values import MISSING, SCALARS, Raised, Thing, Value
from inplacefix.index.spellings import write_lines

if TYPE_CHECKING:
    from inplacefix.analysis.project import Project

_ALL = re.compile(r"""^__all__ = \[([\w\s,"']*)\]\s*$""", re.MULTILINE)
_CONTAINERS = (tuple, list, set, frozenset, dict)
_FROM_TREE = ("body", "_makers", "write_lines")
_FROM_TEXT = ("_imports_all", "_exported")


class Namespace(Thing):
    """`is_users` tells the project's files from dependencies. A folder without `__init__.py` has no text."""

    shared = True

    def __init__(self, project: Project, path: Path, is_users: bool, text: str = "") -> None:
        self.project = project
        self.path = path
        self.is_users = is_users
        self.text = text
        self.name = path.parent.name if path.stem == "__init__" else path.stem
        self.key = hash(self.name)
        self.branches: dict[ast.AST, tuple[int, list[bool]]] = {}  # which way each leans, and its arms that write
        self.classes: list[classes.Class] = []  # those that runs may share
        self._shared: dict[str, tuple[Value, frozenset[Path]]] = {}

    @cached_property
    def body(self) -> Sequence[ast.stmt]:
        return self.project.parse(self.path) if self.text else ()

    @cached_property
    def _imports_all(self) -> bool:
        return re.search(r"import\s*\*", self.text) is not None

    @cached_property
    def _makers(self) -> dict[str, list[ast.stmt]]:
        return makers_in(self.body)

    @cached_property
    def write_lines(self) -> list[int]:
        return write_lines(self.text) if self.is_users else []

    def forget(self, paths: Set[Path], are_edited: bool) -> None:
        """Drop all that refers to these files' syntax trees; and if they are edited, all that they may change."""
        self._shared = {
            name: (value, files)
            for name, (value, files) in self._shared.items()
            if not _may_hold_tree(value, paths) and (not are_edited or (paths.isdisjoint(files) and _is_code(value)))
        }
        if self.path in paths:
            while self.classes:
                self.classes.pop().dismantle()
            self.branches.clear()
            for cached in _FROM_TREE:
                vars(self).pop(cached, None)

    def replace_text(self, text: str) -> None:
        """Every namespace must have forgotten the old text first."""
        self.text = text
        for cached in _FROM_TEXT:
            vars(self).pop(cached, None)

    def writes_within(self, nodes: Sequence[ast.stmt] | ast.stmt | ast.expr) -> bool:
        first, last = (nodes, nodes) if isinstance(nodes, ast.AST) else (nodes[0], nodes[-1])
        position = bisect_left(self.write_lines, first.lineno)
        return position < len(self.write_lines) and self.write_lines[position] <= (last.end_lineno or last.lineno)

    def assigns_later(self, frame: Frame, name: str) -> bool:
        """Whether it is a variable of the running script that is not set yet."""
        is_running = "script" in frame.run.scopes.get((self, "pending"), ())
        return is_running and any(isinstance(node, ast.Assign) for node in self._makers.get(name, ()))

    def look_up(self, frame: Frame, name: str) -> Value:
        """A name as this module's code sees it."""
        value = self.find(frame, name)
        if value is MISSING:
            value = self.name if name == "__name__" else library.builtin(name)
            frame.globals[name] = value
        return value

    def get(self, frame: Frame, name: str) -> Value:
        value = MISSING
        if self._imports_all and name not in self._makers:  # a submodule is found without a search through them all
            value = self.project.submodule(frame.run, self, name)
        if value is MISSING:
            value = self.find(frame, name)
        if value is MISSING:
            value = self.project.submodule(frame.run, self, name)
        if value is MISSING and name == "__dict__":
            return Globals(self)
        return library.External(f"{self.name}.{name}") if value is MISSING else value

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.run.scopes.setdefault(self, {})[name] = value

    def has(self, frame: Frame, name: str) -> Value:
        return self.find(frame, name) is not MISSING

    def find(self, frame: Frame, name: str) -> Value:
        run = frame.run
        scope = run.scopes.setdefault(self, {})
        if name in scope:
            if run.loading:
                run.files |= run.origins.get((self, name), {self.path})
            return scope[name]
        if name in self._shared:
            value, files = self._shared[name]
            run.files |= files
            run.origins[self, name] = files
            if value is not MISSING:
                value = scope[name] = _fresh(value)
                registries.note_global(frame, value)
            return value
        if name not in self.text and not self._imports_all:  # spares the parsing of all that a package re-exports
            run.files.add(self.path)
            return MISSING
        pending = run.scopes.setdefault((self, "pending"), {})
        if name in pending or run.loading > 40:
            run.import_cycles += 1
            return MISSING
        cycles = run.import_cycles
        pending[name] = True
        is_pristine = "script" not in pending
        try:
            with run.noting_origin(self, name, self.path):
                value = self._evaluate(frame, name, scope)
        finally:
            del pending[name]
        if is_pristine and (
            _is_shareable(value) or (value is MISSING and (not run.loading or run.import_cycles == cycles))
        ):
            self._shared[name] = (_fresh(value), run.origins[self, name])
        return value

    def _evaluate(self, frame: Frame, name: str, scope: dict[str, Value]) -> Value:
        run = frame.run
        inner = Frame.of_module(run, self, {})  # variables of its own, so that each use of another global is noticed
        saved = run.work, run.serial, run.depth, run.guarded, run.ledger, run.tape.grad_enabled
        if run.ledger:
            for node in self._makers.get(name, ()):
                run.ledger.trail.load(self, node)
        run.work, run.serial, run.depth, run.guarded, run.ledger = 0, hash(name), 0, 0, None
        run.tape.grad_enabled = True
        run.loading += 1
        run.decisions.frozen += 1
        try:
            for node in self._makers.get(name, ()):
                self._make(inner, node, name)
                scope.update(inner.variables)
            if not name.startswith("_"):
                self._import_starred(
                    inner,
                    name,
                    after=max((node.lineno for node in self._makers.get(name, ())), default=0) * (name in scope),
                )
        finally:
            for made in inner.variables:
                run.origins[self, made] = frozenset(run.files)
            run.work, run.serial, run.depth, run.guarded, run.ledger, run.tape.grad_enabled = saved
            run.loading -= 1
            run.decisions.frozen -= 1
        value = scope.get(name, MISSING)
        if value is not MISSING:
            registries.note_global(frame, value)
        return value

    def _make(self, frame: Frame, node: ast.stmt, name: str) -> None:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                if (alias.asname or alias.name.partition(".")[0]) == name:
                    frame.variables[name] = self.imported(frame, node, alias)
            return
        try:
            if (
                isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node.name != name
            ):  # it registers itself with `name`
                if isinstance(frame.variables.get(name), classes.Instance):
                    self.run_decorators(frame, node)
            else:
                statements.run_block([node], frame)
        except Raised:
            frame.variables.setdefault(name, frame.run.opaque(self.key, name))

    def _import_starred(self, frame: Frame, name: str, after: int) -> None:
        for node in reversed([node for node in self._makers.get("*", ()) if node.lineno > after]):
            assert isinstance(node, ast.ImportFrom)
            source = self.project.module(frame.run, self, node.module or "", node.level)
            if isinstance(source, Namespace):
                value = source.find(frame, name) if source._may_export(name) else MISSING
            else:
                value = library.provided(source, name)
            if value is not MISSING:
                frame.globals[name] = value
                return

    @cached_property
    def _exported(self) -> frozenset[str] | None:
        """The names in `__all__`, if that is one written-out list. It is read from the text, to spare the parsing."""
        listed = _ALL.match(self.text, self.text.find("__all__")) if self.text.count("__all__") == 1 else None
        return frozenset(re.findall(r"\w+", listed[1])) if listed else None

    def _may_export(self, name: str) -> bool:
        return self._exported is None or name in self._exported

    def imported(self, frame: Frame, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Value:
        if isinstance(node, ast.Import):
            return self.project.module(frame.run, self, alias.name, 0, top=alias.asname is None)
        source = self.project.module(frame.run, self, node.module or "", node.level, member=alias.name)
        return protocol.get_attribute(frame, source, alias.name)

    def run_as_script(self, frame: Frame) -> None:
        frame.run.files.add(self.path)
        frame.run.scopes.setdefault((self, "pending"), {})["script"] = True
        inner = Frame.of_module(frame.run, self, frame.run.scopes.setdefault(self, {}))
        inner.variables["__name__"] = "__main__"
        statements.run_block(self.body, inner)

    def run_decorators(self, frame: Frame, definition: ast.ClassDef | ast.FunctionDef) -> None:
        inner = Frame(frame.run, self, {}, frame)
        for decorator in definition.decorator_list:
            protocol.call(inner, expressions.evaluate(decorator, inner), (self.get(frame, definition.name),), {})


class Globals(Thing):
    """`globals()` or a module's `__dict__`, through which classes are chosen by name."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def item(self, frame: Frame, index: Value) -> Value:
        name = index.known(frame) if isinstance(index, Thing) else index
        return (
            self._namespace.get(frame, name) if type(name) is str else frame.run.opaque(self._namespace.key, "global")
        )


def _is_shareable(value: Value, depth: int = 4) -> bool:
    if isinstance(value, Thing):
        return value.shared or type(value) is Unknown  # what a run learns of an unknown is in its decisions
    if type(value) in _CONTAINERS:
        return depth > 0 and all(_is_shareable(part, depth - 1) for part in _parts(value))
    return type(value) in SCALARS


def _may_hold_tree(value: Value, paths: Set[Path]) -> bool:
    if isinstance(value, classes.Class):
        return not value.mro or any(base.namespace and base.namespace.path in paths for base in value.mro)
    if isinstance(value, functions.Function):
        return value.namespace.path in paths
    if type(value) in _CONTAINERS:
        return any(_may_hold_tree(part, paths) for part in _parts(value))
    return isinstance(value, Thing) and not isinstance(value, (Namespace, library.External, Unknown))


def _is_code(value: Value) -> bool:
    """Finding a definition is costly. Data is cheap to make again, so no verdict rests on knowing all its sources."""
    return value is MISSING or isinstance(value, (classes.Class, functions.Function, Namespace, library.External))


def _parts(container: Value) -> Iterable[Value]:
    return (*container, *container.values()) if type(container) is dict else container


def _fresh(value: Value) -> Value:
    """A copy that a run may change."""
    if type(value) is dict:
        return {key: _fresh(item) for key, item in value.items()}
    return type(value)([_fresh(item) for item in value]) if type(value) in (list, tuple, set) else value
