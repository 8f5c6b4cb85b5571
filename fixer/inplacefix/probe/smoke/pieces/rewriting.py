"""Rewrites a function so that each of its operations goes through one object, which can supply what is missing.

`y = self.fc(x) + 1` becomes calls of `RUNNER.do`, with a small function for each operation that keeps its place in the
file. No torch.
"""

from __future__ import annotations

import ast
import copy
import functools
from dataclasses import dataclass
from typing import Any, Callable, Collection, Iterator

from ...syntax import dotted, new_statement

RUNNER = "__inplacefix_piece__"
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LEAVING = (ast.Return, ast.Continue, ast.Break)
_CONSTANTS = ("Constant", "Num", "Str", "Bytes", "NameConstant", "Ellipsis")
_FRAMEWORK = ("Index", "ExtSlice", "Slice", "Tuple", "List", "Starred", "keyword")  # part of the operation around them


@dataclass(eq=False)
class Computation:
    """`node` has `_0`, `_1` and so on for its operands."""

    path: str
    node: Any
    count: int
    name: str  # as the source has it: "self.fc" for `self.fc(x)`, and empty for a sum

    @property
    def line(self) -> int:
        return self.node.lineno  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=None)
def as_function(operation: Computation) -> Callable[..., Any]:
    node = operation.node
    definition = _parsed(f"def operation({', '.join(f'_{n}' for n in range(operation.count))}): return _0", node)
    if isinstance(node, ast.stmt):
        definition.body.insert(0, node)
    else:
        definition.body[0].value = node
    names: dict[str, Any] = {}
    exec(compile(ast.Module([definition], type_ignores=[]), operation.path, "exec"), names)
    return names["operation"]  # type: ignore[no-any-return]


def last_line(node: ast.AST) -> int:
    return max(getattr(each, "lineno", 0) for each in ast.walk(node))


class Rewriter:
    """`route` holds the lines that the run has to reach, and `writes` those of the write. It adds to `operations`."""

    def __init__(
        self, path: str, route: Collection[int], writes: Collection[int], operations: list[Computation]
    ) -> None:
        self._path, self._route, self._writes, self._operations = path, route, writes, operations
        self._end = 0
        self._temporaries = 0

    def function(self, definition: Any) -> Any:
        self._end = max(self._end, last_line(definition))
        definition.body = self._block(definition.body)
        return definition

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        written = [each for each in statements if each.lineno in self._writes and not hasattr(each, "body")][-1:]
        block: list[ast.stmt] = []
        for each in statements:
            names = _names_changed(each) if each in written else []
            block += self._statement(each)
            block += [ast.copy_location(ast.Expr(self._ask("observe", each, self._value(n))), each) for n in names]
        return [ast.fix_missing_locations(each) for each in block]

    def _statement(self, node: Any) -> list[ast.stmt]:
        if isinstance(node, (ast.Assert, ast.Raise, ast.Delete)):
            return [new_statement("pass", node)]
        if isinstance(node, ast.AugAssign):
            target = _loaded(node.target)
            inner = ast.copy_location(ast.AugAssign(ast.Name("_0", ast.Store()), node.op, _operand(1)), node)
            return self._assign(node.target, self._do(inner, [target, node.value], ""), node)
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            return self._assign_all(getattr(node, "targets", None) or [node.target], self._value(node.value), node)  # type: ignore[union-attr]
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            attempt = _parsed("try: pass\nexcept ImportError: pass", node)
            attempt.body = [node]
            return [attempt]
        if isinstance(node, ast.ClassDef):
            return [node]
        first: list[ast.stmt] = []
        if isinstance(node, ast.If):
            node.test = self._ask("test", node, self._value(node.test), self._way(node))
        elif isinstance(node, ast.While):
            node.test = self._ask("goes_on", node, self._value(node.test), self._holds_route(node.body))
        elif isinstance(node, ast.For):
            item = self._temporary(node)
            first, node.target = self._assign(node.target, _loaded(item), node), item
            node.iter = self._ask("items", node, self._value(node.iter), self._holds_route(node.body))
        elif isinstance(node, ast.With):
            for each in node.items:
                each.context_expr = self._ask("context", node, self._value(each.context_expr))
        elif isinstance(node, (ast.Expr, ast.Return)) and node.value:
            node.value = self._value(node.value)
        for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for part in ("body", "orelse", "finalbody"):
                if getattr(holder, part, None):
                    setattr(holder, part, self._block(getattr(holder, part)))
        if first:
            node.body[:0] = first
        return [node]

    def _way(self, branch: ast.If) -> bool | None:
        """Towards the route, and away from an error or an early end."""
        sides = (branch.body, branch.orelse)
        taken, other = map(self._holds_route, sides)
        if taken or other:
            return None if taken == other else taken
        is_early = any(branch.lineno < line <= self._end for line in self._route)
        endings = (ast.Raise, *_LEAVING) if is_early else ast.Raise
        taken, other = (bool(side) and isinstance(side[-1], endings) for side in sides)
        return None if taken == other else other

    def _holds_route(self, block: list[ast.stmt]) -> bool:
        return bool(block) and any(block[0].lineno <= line <= last_line(block[-1]) for line in self._route)

    def _assign_all(self, targets: list[ast.expr], value: ast.expr, place: ast.stmt) -> list[ast.stmt]:
        held = self._temporary(place)
        stores = (each for target in targets for each in self._assign(target, _loaded(held), place))
        return [*self._assign(held, value, place), *stores]

    def _assign(self, target: Any, value: ast.expr, place: ast.stmt) -> list[ast.stmt]:
        if isinstance(target, ast.Name):
            return [ast.copy_location(ast.Assign([target], value), place)]
        if isinstance(target, (ast.Tuple, ast.List)):
            parts = [getattr(each, "value", each) if isinstance(each, ast.Starred) else each for each in target.elts]
            held = [self._temporary(place) for _ in parts]
            starred = [isinstance(each, ast.Starred) for each in target.elts]
            names: list[ast.expr] = [
                ast.Starred(each, ast.Store()) if star else each for each, star in zip(held, starred)
            ]
            items = self._ask("unpack", place, value, tuple(map(dotted, parts)), any(starred))
            stores = (each for part, name in zip(parts, held) for each in self._assign(part, _loaded(name), place))
            return [ast.copy_location(ast.Assign([ast.Tuple(names, ast.Store())], items), place), *stores]
        name = dotted(target)
        operands = list(_taken_from(target))
        store = ast.copy_location(ast.Assign([target], _operand(len(operands))), place)
        call = self._do(store, operands, name)
        self._operations[call.args[0].value].count += 1  # type: ignore[attr-defined]
        call.args.append(value)
        return [ast.copy_location(ast.Expr(call), place)]

    def _value(self, node: Any) -> Any:
        if type(node).__name__ in _CONSTANTS or _is_call_of(node, "super") or _is_call_of(node, "locals"):
            return node
        is_logical = isinstance(getattr(node, "op", None), ast.Not) or any(
            isinstance(each, (ast.Is, ast.IsNot)) for each in getattr(node, "ops", ())
        )
        name = dotted(node.func if isinstance(node, ast.Call) else node)
        if isinstance(node, (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare)):
            is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
            if not is_logical:
                return self._do(node, list(_taken_from(node)), name, is_method)
        self._rewrite_inside(node)
        if isinstance(node, (ast.Starred, ast.FormattedValue, ast.Yield, ast.YieldFrom, ast.Await)):
            return node
        if type(node).__name__ == "NamedExpr":
            return node
        thunk = _parsed("lambda: 0", node).value
        thunk.body = node
        return self._ask("compute", node, thunk, name)

    def _rewrite_inside(self, node: ast.AST) -> None:
        for part, child in ast.iter_fields(node) if not isinstance(node, ast.JoinedStr) else ():
            if part != "target":
                setattr(node, part, list(map(self._part, child)) if isinstance(child, list) else self._part(child))

    def _part(self, child: Any) -> Any:
        if isinstance(child, ast.comprehension):
            self._rewrite_inside(child)
        return self._value(child) if isinstance(child, ast.expr) else child

    def _do(self, node: Any, operands: list[Any], name: str, is_method: bool = False) -> ast.Call:
        values = [self._value(each) for each in operands[int(is_method) :]]
        if is_method:
            method = operands[0]
            values.insert(0, self._ask("method", node, self._value(method.value), method.attr, name))
        self._operations.append(Computation(self._path, ast.fix_missing_locations(node), len(values), name))
        return self._ask("do", node, len(self._operations) - 1, *values)

    def _ask(self, method: str, place: ast.AST, *arguments: Any) -> ast.Call:
        call: ast.Call = _parsed(f"{RUNNER}.{method}()", place).value
        call.args = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in arguments]  # type: ignore[misc]
        return call

    def _temporary(self, place: ast.AST) -> ast.Name:
        self._temporaries += 1
        return ast.copy_location(ast.Name(f"_held_{self._temporaries}_", ast.Store()), place)


def _taken_from(operation: ast.AST) -> Iterator[ast.expr]:
    """Its operands in order, each of which is replaced by a numbered name."""
    taken: list[ast.expr] = []

    def replaced(child: Any) -> Any:
        kind = type(child).__name__
        if isinstance(child, list):
            return list(map(replaced, child))
        is_plain = kind in _CONSTANTS or (kind == "UnaryOp" and type(child.operand).__name__ in _CONSTANTS)
        if taken and kind in _FRAMEWORK:
            return emptied(child)
        if not isinstance(child, ast.expr) or (taken and is_plain):
            return child
        taken.append(child)
        return ast.copy_location(_operand(len(taken) - 1), child)

    def emptied(node: Any) -> Any:
        for part, child in ast.iter_fields(node):
            setattr(node, part, replaced(child))
        return node

    emptied(operation)
    return iter(taken)


def _names_changed(statement: ast.stmt) -> list[ast.expr]:
    """The variables that hold the result of a write, however the write is spelt."""
    parts: list[Any] = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    if isinstance(statement, ast.Expr):
        parts = [statement.value]
    names = []
    for part in parts:
        while isinstance(part, (ast.Attribute, ast.Subscript, ast.Call)):
            part = part.func if isinstance(part, ast.Call) else part.value
        names += [_loaded(part)] if isinstance(part, ast.Name) else []
    return names


def _loaded(target: Any) -> Any:
    loaded = copy.deepcopy(target)
    loaded.ctx = ast.Load()
    return loaded


def _operand(place: int) -> ast.Name:
    return ast.Name(f"_{place}", ast.Load())


def _is_call_of(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and dotted(node.func) == name and not node.args


def _parsed(text: str, place: ast.AST) -> Any:
    return new_statement(text, place)
