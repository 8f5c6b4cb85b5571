"""Has the functions on a piece's route rewritten as they are loaded, and finds them. So are all constructors."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

from ...syntax import dotted, new_statement
from ...wire.plans import Waypoint
from ..loading.loader import ProjectLoader
from ..loading.statements import DEFINITIONS
from .rewriting import HELPER, Forgiving, Steering, helper, holds

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCRIPT = "_script_"


@dataclass(eq=False)
class RouteFunction:
    name: str  # "Block.forward"; empty for the top of a script
    function: Any
    owner: type | None  # the class whose instance it takes


class RouteFunctions:
    """Made once for a project, before any of it is loaded."""

    def __init__(self, project: ProjectLoader, route: Sequence[Waypoint], write: Waypoint) -> None:
        self._project, self._route, self._write = project, route, write
        self._made: dict[tuple[str, int], RouteFunction] = {}
        self._around: dict[Waypoint, RouteFunction] = {}
        self._run: object = None
        self._compile, project.surroundings.compile = project.surroundings.compile, self._rewritten

    def serve(self, run: object) -> None:
        self._run = run
        for module in self._project.loaded.values():
            vars(module)[HELPER] = run

    def _rewritten(self, tree: ast.Module, path: str) -> Any:
        vars(self._project.loaded[path])[HELPER] = self._run
        route, write = (_lines(each, path) for each in (self._route, [self._write]))
        return self._compile(ast.fix_missing_locations(_OnRoute(path, tree, route, write).visit(tree)), path)

    def around(self, place: Waypoint) -> RouteFunction:
        if place not in self._around:
            tree = self._project.tree(place.path)
            around = list(_definitions_around(tree, place.first))
            while around and not isinstance(around[-1], _FUNCTIONS):
                around.pop()
            key = (place.path, around[-1].lineno if around else 0)
            self._made[key] = self._made.get(key) or self._found(place.path, around or [_script(tree)])
            self._around[place] = self._made[key]
        return self._around[place]

    def _found(self, path: str, around: list[Any]) -> RouteFunction:
        module, definition = self._project.load(path), around[-1]
        owner = member = None
        with contextlib.suppress(AttributeError):  # a nested function has no name outside
            holder = functools.reduce(getattr, [each.name for each in around[:-1]], module)
            member = vars(holder).get(definition.name)
            owner = holder if inspect.isclass(holder) and not isinstance(member, staticmethod) else None
        function = _unwrapped(member)
        code = function.__code__ if inspect.isfunction(function) else None
        if not code or (code.co_filename, code.co_name) != (path, definition.name):
            made: dict[str, Any] = {}
            exec(self._rewritten(ast.Module([_by_itself(definition)], type_ignores=[]), path), vars(module), made)
            function = made[definition.name]
        return RouteFunction(".".join(each.name for each in around if each.name != _SCRIPT), function, owner)


class _OnRoute(Forgiving):
    """Names are read through the run too, since the statements that bind them may have been skipped."""

    def __init__(self, path: str, tree: ast.Module, route: set[int], write: set[int]) -> None:
        super().__init__(path, Steering(tree, route, route))
        self._route = route
        written = [each for each in ast.walk(tree) if isinstance(each, ast.stmt) and each.lineno in write]
        self._written = [each for each in written if not hasattr(each, "body")][-1:]

    def visit(self, node: Any) -> Any:
        if any(isinstance(each, _FUNCTIONS) for each in self._around):
            names = _names_changed(node) if node in self._written else []
            after = [new_statement(f"{HELPER}.observe(lambda: {name})", node) for name in names]
            return [super().visit(node), *after] if after else super().visit(node)
        is_wanted = isinstance(node, _FUNCTIONS) and (node.name == "__init__" or holds([node], self._route))
        if is_wanted or isinstance(node, (ast.Module, ast.ClassDef)):
            self._around.append(node)
            node.body = self._from_the_route_on(node) if is_wanted else node.body
            node.body = self.generic_visit(ast.Module(node.body, type_ignores=[])).body  # type: ignore[attr-defined]
            self._around.pop()
        return node

    def _from_the_route_on(self, function: Any) -> list[ast.stmt]:
        """What comes before it in a script or a training function sets up a whole run."""
        calls = (each for each in ast.walk(function) if isinstance(each, ast.Call))
        trains = function.name == _SCRIPT or any(dotted(each.func).endswith("backward") for each in calls)
        start = next((place for place, each in enumerate(function.body) if holds([each], self._route)), 0)
        return function.body[start if trains else 0 :]  # type: ignore[no-any-return]

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return node
        thunk: Any = new_statement("lambda: 0", node)
        thunk.value.body = node
        return helper("name", self._site(node), thunk.value)


def _names_changed(statement: ast.stmt) -> list[str]:
    """The variables that hold the result of a write, however the write is spelt."""
    parts: list[Any] = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    names = []
    for part in [statement.value] if isinstance(statement, ast.Expr) else parts:
        while isinstance(part, (ast.Attribute, ast.Subscript, ast.Call)):
            part = part.func if isinstance(part, ast.Call) else part.value
        names += [part.id] if isinstance(part, ast.Name) else []
    return names


def _definitions_around(scope: ast.AST, line: int) -> Iterator[Any]:
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, (ast.stmt, ast.ExceptHandler)) and holds([child], [line]):
            yield from [child] if isinstance(child, DEFINITIONS) else ()
            yield from _definitions_around(child, line)


def _script(tree: ast.Module) -> Any:
    body = [each for each in tree.body if not isinstance(each, (*DEFINITIONS, ast.Import, ast.ImportFrom))]
    script: Any = new_statement(f"def {_SCRIPT}(): pass", body[0])
    script.body = body
    return script


def _by_itself(definition: Any) -> Any:
    """Without what it takes from the function around it."""
    definition.decorator_list, definition.returns = [], None
    declared = definition.args
    declared.defaults, declared.kw_defaults = [], [None] * len(declared.kwonlyargs)
    for each in ast.walk(declared):
        each.annotation = None  # type: ignore[attr-defined]
    for each in (each for each in ast.walk(definition) if isinstance(each, ast.Nonlocal)):
        each.__class__ = ast.Global  # type: ignore[assignment]
    return definition


def _lines(places: Sequence[Waypoint], path: str) -> set[int]:
    return {line for each in places if each.path == path for line in range(each.first, each.last + 1)}


def _unwrapped(member: Any) -> Any:
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return inspect.unwrap(function) if inspect.isfunction(function) else function
