"""Modules. A global is evaluated when it is first used, by running only the statements that make it."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from pathlib import Path

from inplacefix.analysis.interpreter import access, library, registries
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import MISSING, SCALARS, Lean, Missing, Raised
from inplacefix.analysis.interpreter.core import Frame, Importer, Namespace, Object, PathState, Value
from inplacefix.analysis.interpreter.expressions import evaluate
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.makers import makers_in
from inplacefix.analysis.interpreter.statements import run_block
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.index.imports import exported_names, may_import_all, module_name
from inplacefix.index.summary import FileSummary

_CONTAINERS = (tuple, list, set, frozenset, dict)
_FROM_TREE = ("body", "_makers", "summary")
_FROM_TEXT = ("_imports_all", "_exported")


class SourceModule(Object):
    """`is_users` tells the project's files from dependencies. A folder without `__init__.py` has no text."""

    shared = True
    evaluate = staticmethod(evaluate)
    execute = staticmethod(run_block)

    def __init__(self, project: Importer, path: Path, is_users: bool, text: str = "") -> None:
        self.project = project
        self.path = path
        self.is_users = is_users
        self.text = text
        self.name = module_name(path)
        self.key = hash(path)
        self.branches: dict[ast.AST, tuple[Lean, list[bool]]] = {}
        self.classes: list[Object] = []
        self._shared: dict[str, tuple[Value | Missing, frozenset[Path]]] = {}

    @cached_property
    def body(self) -> Sequence[ast.stmt]:
        return self.project.parse(self.path) if self.text else ()

    @cached_property
    def _imports_all(self) -> bool:
        return may_import_all(self.text)

    @cached_property
    def _makers(self) -> dict[str, list[ast.stmt]]:
        return makers_in(self.body)

    @cached_property
    def summary(self) -> FileSummary:
        return self.project.summary(self.path) if self.is_users and self.body else FileSummary()

    def forget(self, paths: Set[Path], are_edited: bool) -> None:
        """Drop all that refers to these files' syntax trees; and if they are edited, all that they may change."""
        self._shared = {
            name: (value, files)
            for name, (value, files) in self._shared.items()
            if not _may_hold_tree(value, paths) and (not are_edited or (paths.isdisjoint(files) and _is_code(value)))
        }
        if self.path in paths:
            while self.classes:
                if isinstance(cls := self.classes.pop(), Class):
                    cls.dismantle()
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
        lines = self.summary.write_lines
        position = bisect_left(lines, first.lineno)
        return position < len(lines) and lines[position] <= (last.end_lineno or last.lineno)

    def assigns_later(self, frame: Frame, name: str) -> bool:
        """Whether it is a variable of the running script that is not set yet."""
        return frame.state.script is self and any(isinstance(node, ast.Assign) for node in self._makers.get(name, ()))

    def look_up(self, frame: Frame, name: str) -> Value:
        """A name as this module's code sees it."""
        value = self.find(frame, name)
        if value is MISSING:
            value = self.name if name == "__name__" else library.builtin(name)
            frame.globals[name] = value
        return value

    def get(self, frame: Frame, name: str) -> Value:
        value: Value | Missing = MISSING
        if self._imports_all and name not in self._makers:  # a submodule is found without a search through them all
            value = self.project.submodule(frame, self.path, name)
        if value is MISSING:
            value = self.find(frame, name)
        if value is MISSING:
            value = self.project.submodule(frame, self.path, name)
        if value is MISSING and name == "__dict__":
            return Globals(self)
        return library.External(f"{self.name}.{name}") if value is MISSING else value

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.state.scopes.setdefault(self, {})[name] = value

    def has(self, frame: Frame, name: str) -> Value:
        return self.find(frame, name) is not MISSING

    def find(self, frame: Frame, name: str) -> Value | Missing:
        state = frame.state
        scope = state.scopes.setdefault(self, {})
        if name in scope:
            if state.loading:
                state.files |= state.origins.get((self, name), {self.path})
            return scope[name]
        if name in self._shared:
            value, files = self._shared[name]
            state.files |= files
            state.origins[self, name] = files
            if value is not MISSING:
                value = scope[name] = _fresh(value)
                registries.note_global(frame, value)
            return value
        if name not in self.text and not self._imports_all:  # spares the parsing of all that a package re-exports
            state.files.add(self.path)
            return MISSING
        if (self, name) in state.pending or state.loading > 40:
            state.import_cycles += 1
            return MISSING
        cycles = state.import_cycles
        state.pending.add((self, name))
        try:
            with state.noting_origin(self, name, self.path):
                value = self._evaluate(frame, name, scope)
        finally:
            state.pending.remove((self, name))
        is_settled = not state.loading or state.import_cycles == cycles
        is_patched = isinstance(value, library.External) and value in state.scopes
        if state.script is not self and not is_patched and (is_settled if value is MISSING else _is_shareable(value)):
            self._shared[name] = (value if value is MISSING else _fresh(value), state.origins[self, name])
        return value

    def _evaluate(self, frame: Frame, name: str, scope: dict[str, Value]) -> Value | Missing:
        state = frame.state
        nodes = self._makers.get(name, ())
        frame.observer.loading(self, nodes)
        saved = state.work, state.serial, state.depth, state.guarded, state.observer
        state.work, state.serial, state.depth, state.guarded = 0, hash((self.key, name)), 0, 0
        state.observer = state.unwatched
        inner = self._top_level(state, {})  # variables of its own, so that each use of another global is noticed
        state.loading += 1
        state.decisions.frozen += 1
        try:
            with state.modes(None):
                for node in nodes:
                    self._make(inner, node, name)
                    scope.update(inner.variables)
                if not name.startswith("_"):
                    self._import_starred(inner, name, after=max((n.lineno for n in nodes), default=0) * (name in scope))
        finally:
            for made in inner.variables:
                state.origins[self, made] = frozenset(state.files)
            state.work, state.serial, state.depth, state.guarded, state.observer = saved
            state.loading -= 1
            state.decisions.frozen -= 1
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
                if isinstance(frame.variables.get(name), Instance):
                    registries.run_decorators(frame, self, node)
            else:
                run_block([node], frame)
        except Raised:
            frame.variables.setdefault(name, frame.state.opaque(self.key, name))

    def _import_starred(self, frame: Frame, name: str, after: int) -> None:
        for node in reversed([node for node in self._makers.get("*", ()) if node.lineno > after]):
            assert isinstance(node, ast.ImportFrom)
            source = self.project.module(frame, node.module or "", node.level)
            if isinstance(source, SourceModule):
                value = source.find(frame, name) if source._may_export(name) else MISSING
            else:
                value = library.provided(source, name)
            if value is not MISSING:
                frame.globals[name] = value
                return

    @cached_property
    def _exported(self) -> frozenset[str] | None:
        return exported_names(self.text)

    def _may_export(self, name: str) -> bool:
        return self._exported is None or name in self._exported

    def imported(self, frame: Frame, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Value:
        if isinstance(node, ast.Import):
            return self.project.module(frame, alias.name, 0, top=alias.asname is None)
        source = self.project.module(frame, node.module or "", node.level, member=alias.name)
        return access.attribute(frame, source, alias.name)

    def run_as_script(self, frame: Frame) -> None:
        frame.state.files.add(self.path)
        frame.state.script = self
        inner = self._top_level(frame.state, frame.state.scopes.setdefault(self, {}))
        inner.variables["__name__"] = "__main__"
        run_block(self.body, inner)

    def _top_level(self, state: PathState, variables: dict[str, Value]) -> Frame:
        frame = Frame(state, self, variables, None)
        frame.is_module_level = True
        return frame


class Globals(Object):
    """`globals()` or a module's `__dict__`, through which classes are chosen by name."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def item(self, frame: Frame, index: Value) -> Value:
        name = index.known(frame) if isinstance(index, Object) else index
        return (
            self._namespace.get(frame, name) if type(name) is str else frame.state.opaque(self._namespace.key, "global")
        )


def _is_shareable(value: Value, depth: int = 4) -> bool:
    if isinstance(value, Object):
        return value.shared or type(value) is Unknown  # what a pass learns of an unknown is in its decisions
    if isinstance(value, _CONTAINERS) and type(value) in _CONTAINERS:
        return depth > 0 and all(_is_shareable(part, depth - 1) for part in _parts(value))
    return type(value) in SCALARS


def _may_hold_tree(value: Value | Missing, paths: Set[Path]) -> bool:
    if isinstance(value, Class):
        return not value.mro or any(base.namespace and base.namespace.path in paths for base in value.mro)
    if isinstance(value, Function):
        return value.namespace.path in paths
    if isinstance(value, _CONTAINERS) and type(value) in _CONTAINERS:
        return any(_may_hold_tree(part, paths) for part in _parts(value))
    return isinstance(value, Object) and not isinstance(value, (SourceModule, library.External, Unknown))


def _is_code(value: Value | Missing) -> bool:
    """Finding a definition is costly. Data is cheap to make again, so no verdict rests on knowing all its sources."""
    return value is MISSING or isinstance(value, (Class, Function, SourceModule, library.External))


def _parts(container: Iterable[Value]) -> Iterable[Value]:
    return (*container, *container.values()) if type(container) is dict else container


def _fresh(value: Value) -> Value:
    """A copy that a pass may change."""
    if type(value) is dict:
        return {key: _fresh(item) for key, item in value.items()}
    return (
        type(value)([_fresh(item) for item in value])
        if type(value) is list or type(value) is tuple or type(value) is set
        else value
    )
