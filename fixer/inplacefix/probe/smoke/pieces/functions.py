"""Finds the functions on a piece's route, and gives them their rewritten bodies."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

from ...syntax import dotted, first_line, new_statement
from ...wire.plans import Waypoint
from ..loading.loader import ProjectLoader
from ..loading.statements import DEFINITIONS
from .rewriting import FUNCTIONS, Computation, Rewriter, last_line


@dataclass(eq=False)
class RouteFunction:
    name: str  # "Block.forward"; empty for the top of a script
    function: Any
    owner: type | None  # the class whose instance it takes


class RouteFunctions:
    """Made once for a project. A constructor is rewritten along with the methods of its class."""

    def __init__(self, project: ProjectLoader, route: Sequence[Waypoint], writes: Sequence[Waypoint]) -> None:
        self._project, self._route, self._writes = project, route, writes
        self._made: dict[tuple[str, int], RouteFunction] = {}
        self.operations: list[Computation] = []
        self.codes: set[object] = set()
        self.namespaces: list[dict[str, Any]] = []
        self._around = {each: self._holding(each) for each in route}

    def around(self, place: Waypoint) -> RouteFunction:
        return self._around[place]

    def rewrite_constructors(self, owner: type) -> None:
        for each in owner.__mro__:
            code = getattr(_unwrapped(vars(each).get("__init__")), "__code__", None)
            if code and code.co_filename in self._project.loaded:
                self._holding(Waypoint(code.co_filename, code.co_firstlineno, code.co_firstlineno))

    def _holding(self, place: Waypoint) -> RouteFunction:
        tree = self._project.tree(place.path)
        around = list(_definitions_around(tree, place.first))
        while around and not isinstance(around[-1], FUNCTIONS):
            around.pop()
        key = (place.path, around[-1].lineno if around else 0)
        if key not in self._made:
            made = self._made[key] = self._rewritten(place.path, around or [self._script(place.path, tree)])
            if made.owner:
                self.rewrite_constructors(made.owner)
        return self._made[key]

    def _rewritten(self, path: str, around: list[Any]) -> RouteFunction:
        module, definition = self._project.load(path), around[-1]
        owner = original = None
        with contextlib.suppress(AttributeError):  # a nested function has no name outside
            holder = functools.reduce(getattr, [each.name for each in around[:-1]], module)
            owner = holder if inspect.isclass(holder) else None
            original = vars(holder).get(definition.name)
        route, writes = (_lines(each, path) for each in (self._route, self._writes))
        _start_late(definition, route)
        function = self._compiled(path, Rewriter(path, route, writes, self.operations).function(definition), owner)
        real = _unwrapped(original)
        if inspect.isfunction(real) and (real.__code__.co_filename, real.__name__) == (path, definition.name):
            with contextlib.suppress(ValueError):  # every caller gets the new body, with decorators and defaults
                real.__code__, function = function.__code__, real
        self.codes.add(function.__code__)
        self.namespaces.append(vars(module))
        takes_instance = not isinstance(original, staticmethod)
        return RouteFunction(
            ".".join(each.name for each in around).strip("<>"), function, owner if takes_instance else None
        )

    def _compiled(self, path: str, definition: Any, owner: type | None) -> Any:
        """Inside a function that supplies the class, which `super()` looks for."""
        definition.decorator_list, definition.returns = [], None
        declared = definition.args
        declared.defaults, declared.kw_defaults = [], [None] * len(declared.kwonlyargs)
        for each in ast.walk(declared):
            each.annotation = None  # type: ignore[attr-defined]
        for each in (each for each in ast.walk(definition) if isinstance(each, ast.Nonlocal)):
            each.__class__ = ast.Global  # type: ignore[assignment]
        name, definition.name = definition.name, "_function_"
        maker: Any = new_statement("def maker(__class__): return _function_", ast.parse("0").body[0])
        maker.body.insert(0, definition)
        made: dict[str, Any] = {}
        code = self._project.surroundings.compile(ast.Module([maker], type_ignores=[]), path)
        exec(code, vars(self._project.load(path)), made)
        definition.name = name
        return made["maker"](owner)

    def _script(self, path: str, tree: ast.Module) -> Any:
        body = [each for each in tree.body if not isinstance(each, (*DEFINITIONS, ast.Import, ast.ImportFrom))]
        script: Any = new_statement("def script(): pass", body[0])
        script.name, script.body = "<>", body
        return script


def _definitions_around(scope: ast.AST, line: int) -> Iterator[Any]:
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, (ast.stmt, ast.ExceptHandler)) and first_line(child) <= line <= last_line(child):
            yield from [child] if isinstance(child, DEFINITIONS) else ()
            yield from _definitions_around(child, line)


def _start_late(definition: Any, route: set[int]) -> None:
    """What comes before the route in a script or a training function sets up a whole run."""
    calls = (each for each in ast.walk(definition) if isinstance(each, ast.Call))
    if definition.name == "<>" or any(dotted(each.func).endswith("backward") for each in calls):
        first = min((line for line in route if line >= definition.lineno), default=0)
        definition.body = [each for each in definition.body if last_line(each) >= first] or definition.body


def _lines(places: Sequence[Waypoint], path: str) -> set[int]:
    return {line for each in places if each.path == path for line in range(each.first, each.last + 1)}


def _unwrapped(member: Any) -> Any:
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return inspect.unwrap(function) if inspect.isfunction(function) else function
