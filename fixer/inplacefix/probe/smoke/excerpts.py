"""Runs the few lines of a training step, for a conflict that no smaller function holds. The script never starts.

What those lines name is evaluated on demand from the statements above them, and from the calls that lead there.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import re
from typing import Any, Callable, Iterable, Sequence

import torch

from ..syntax import dotted, new_statement, variables, words
from . import routes
from .loading.definitions import Definitions
from .loading.loader import ProjectLoader
from .routes import Stop
from .tensors import contents, holds_model

ITERATIONS = 4
_ACTS_OUTSIDE = re.compile(
    r"(^|\.|_)(save\w*|dump|sleep|input|exit|open|wandb|writer|logg(er|ing)|plt|pbar|set_description|set_postfix\w*)"
    r"(\.|$)|^(os|shutil|subprocess|mlflow|nni)\."
)


class Excerpt:
    def __init__(self, project: ProjectLoader, route: Sequence[Sequence[Any]]) -> None:
        self._project = project
        *calls, step = (Stop(*each) for each in route)
        arguments: dict[str, Callable[[], object]] = {}
        for call, following in zip(calls, [*calls[1:], step]):
            scope = self._scope(call)
            node: Any = routes.alike(scope, call.what)[call.ordinal]
            arguments = _bind(node, self._names_at(call, scope, node, arguments), self._scope(following))
        scope = self._scope(step)
        region = _region(scope, step)
        self.is_loop = step.what == routes.LOOP
        self._above = _above(scope, region[0])
        self._definitions = self._names_at(step, scope, region[0], arguments)
        end = max(map(_line, ast.walk(region[-1])))
        self._read_later = variables((each for each in routes.own_nodes(scope) if _line(each) > end), ast.Load)
        taming = _Taming(self.is_loop)
        self._statements = [taming.visit(each) for each in region]
        nodes = [node for each in self._statements for node in ast.walk(each)]
        self._stored = variables(nodes, ast.Store)
        self._needed = sorted(variables(nodes, ast.Load) - set(taming.batch))
        self._lasting = self._definitions.resolve(self._needed)
        kind = inspect.Parameter.KEYWORD_ONLY
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in taming.batch])

    @property
    def held(self) -> dict[str, Any]:
        """What outlives a step: models, optimizers, buffers."""
        return {name: self._definitions.names.get(name) for name in self._lasting}

    def __call__(self, **batch: Any) -> dict[str, Any]:
        """Gives the values that the script goes on to read."""
        names = self._definitions.names
        names.update(_first=_first, _suppress=contextlib.suppress, _batches=lambda: _batches(batch))
        for statement in self._statements:
            self._definitions.execute(statement)
        return {name: names.get(name) for name in sorted(self._stored & self._read_later)}

    def renew(self) -> None:
        """Compute the activations above the step again, from the weights as they are now."""
        kept = {name for name, value in self._definitions.names.items() if _is_trained(value)}
        self._definitions.replay(self._above, keeping=kept)
        self._definitions.resolve(self._needed)

    def _scope(self, stop: Stop) -> Any:
        return routes.scope_named(self._project.tree(stop.file), stop.scope)

    def _names_at(self, stop: Stop, scope: Any, node: ast.AST, given: dict[str, Callable[[], object]]) -> Definitions:
        definitions: Definitions = self._project.load(stop.file).__definitions__
        if stop.scope:
            definitions = definitions.for_function(given)
        definitions.replay(_above(scope, node))
        return definitions


class _Taming(ast.NodeTransformer):
    """Cuts the training loops short, feeds them a made-up batch, and drops what saves or logs."""

    def __init__(self, is_loop: bool) -> None:
        self.batch: list[str] = []
        self._inside_loop = not is_loop

    def visit_For(self, loop: ast.For) -> ast.AST:
        is_counted = isinstance(loop.iter, ast.Call) and any("enumerate" in word for word in words(loop.iter))
        if routes.reads_batches(loop) and not self.batch:
            parts: list[ast.expr] = getattr(loop.target, "elts", [])
            counter, target = parts if is_counted and len(parts) == 2 else (ast.Name("_", ast.Store()), loop.target)
            self.batch = [each.id for each in ast.walk(target) if isinstance(each, ast.Name)]
            names = ast.Tuple([ast.Name(each, ast.Store()) for each in self.batch], ast.Store())
            loop.target, loop.iter = ast.Tuple([counter, names], ast.Store()), _call("_batches")
        elif self._inside_loop:
            loop.iter = _without_bar(loop.iter)
        else:
            loop.iter = _call("_first", _without_bar(loop.iter))
        self._inside_loop = True
        return ast.fix_missing_locations(self.generic_visit(loop))

    def visit_While(self, loop: ast.While) -> ast.AST:
        if self._inside_loop:
            return self.generic_visit(loop)
        self._inside_loop = True
        bounded: Any = new_statement(f"for _ in range({ITERATIONS}):\n if not _: break", loop)
        bounded.body[0].test.operand = loop.test
        bounded.body += [self.visit(each) for each in loop.body]
        return bounded  # type: ignore[no-any-return]

    def visit_Expr(self, statement: ast.Expr) -> ast.AST:
        callee = dotted(statement.value.func) if isinstance(statement.value, ast.Call) else ""
        if _ACTS_OUTSIDE.search(callee) or (callee == "print" and routes.mentions_loader(statement)):
            return new_statement("pass", statement)
        if callee != "print":
            return statement
        guarded: Any = new_statement("with _suppress(NameError, ImportError): pass", statement)
        guarded.body = [statement]
        return guarded  # type: ignore[no-any-return]

    def visit_With(self, block: ast.With) -> ast.AST:
        calls = [each.context_expr for each in block.items if isinstance(each.context_expr, ast.Call)]
        opens = any(routes.called_name(each) == "open" for each in calls)
        return new_statement("pass", block) if opens else self.generic_visit(block)

    def visit_Return(self, statement: ast.Return) -> ast.AST:
        return new_statement("break", statement)

    def visit_FunctionDef(self, definition: ast.FunctionDef) -> ast.AST:
        return definition


def _region(scope: ast.AST, step: Stop) -> list[Any]:
    """A loop, or the statements from one on to the last that trains."""
    first = routes.alike(scope, step.what)[step.ordinal]
    if step.what == routes.LOOP:
        return [first]
    block, start = routes.blocks_down_to(scope, first)[-1]
    ends = (place for place, each in enumerate(block) if routes.alike(each, "backward") or routes.alike(each, "step"))
    return block[start : max(ends, default=start) + 1]


def _above(scope: ast.AST, node: ast.AST) -> list[ast.stmt]:
    """The statements on the way to a node. The counter of a loop around it starts at 0."""
    above: list[ast.stmt] = []
    for block, index in routes.blocks_down_to(scope, node):
        above += block[:index]
        holder = block[index]
        if isinstance(holder, ast.For) and holder is not node and isinstance(holder.target, ast.Name):
            above.append(new_statement(f"{holder.target.id} = 0", holder))
    return above


def _bind(call: ast.Call, caller: Definitions, function: Any) -> dict[str, Callable[[], object]]:
    """The arguments of a call by parameter name, each evaluated only if it is asked for."""
    declared = function.args
    names = [each.arg for each in (*getattr(declared, "posonlyargs", ()), *declared.args)]
    given = list(call.args)
    if names[:1] in (["self"], ["cls"]):
        is_method = isinstance(call.func, ast.Attribute) and call.func.attr == function.name
        given.insert(0, call.func.value if is_method else call.func)  # type: ignore[attr-defined]
    expressions = dict(zip(names[::-1], declared.defaults[::-1]))
    expressions.update((each.arg, value) for each, value in zip(declared.kwonlyargs, declared.kw_defaults) if value)
    expressions.update([*zip(names, given), *((each.arg, each.value) for each in call.keywords if each.arg)])
    return {name: (lambda node=node: caller.evaluate(node)) for name, node in expressions.items()}  # type: ignore[misc]


def _is_trained(value: object) -> bool:
    return holds_model(value) or any(each.requires_grad and each.is_leaf for each in contents(value, torch.Tensor))


def _line(node: ast.AST) -> int:
    return getattr(node, "lineno", 0)


def _without_bar(iterable: ast.expr) -> ast.expr:
    if not isinstance(iterable, ast.Call):
        return iterable
    if routes.called_name(iterable) == "trange":
        return _call("range", *iterable.args)
    return iterable.args[0] if routes.called_name(iterable) == "tqdm" and iterable.args else iterable


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _first(items: Iterable[Any]) -> Iterable[Any]:
    return itertools.islice(items, ITERATIONS)


def _batches(batch: dict[str, Any]) -> Iterable[Any]:
    return ((number, [_as_data(each) for each in batch.values()]) for number in range(ITERATIONS))


def _as_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_data(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_data(each) for each in value]
    return value.detach().clone() if isinstance(value, torch.Tensor) else value
