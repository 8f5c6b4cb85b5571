"""Finds the lines of a training step that hold a conflict, and the calls that lead to them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inplacefix.findings import Conflict, Span
from inplacefix.index.syntax import Nodes
from inplacefix.probe.smoke import routes
from inplacefix.probe.smoke.loading.statements import DEFINITIONS
from inplacefix.probe.wire.plans import Plan, Request
from inplacefix.sources.workspace import Workspace

DefinitionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def definitions_around(workspace: Workspace, span: Span) -> list[DefinitionNode]:
    """Outermost first."""
    found: list[DefinitionNode] = []
    scope: ast.AST = workspace.source(span.path).tree
    while inner := [each for each in routes.own_nodes(scope) if isinstance(each, DEFINITIONS) and _holds(each, span)]:
        found.append(inner[0])
        scope = inner[0]
    return found


def guards_of(workspace: Workspace, span: Span) -> tuple[str, ...]:
    """The names that the `if` statements around a line test."""
    branches = (each for each in Nodes(workspace.source(span.path).tree).of(ast.If) if _holds(each, span))
    tests = [Nodes(each.test) for each in branches]
    return tuple(word for test in tests for word in (*test.names(), *test.strings()))


def is_entry_point(workspace: Workspace, path: Path, name: str, method: str | None) -> bool:
    """Whether calling a function would start a whole training run."""
    try:
        scope = routes.scope_named(workspace.source(path).tree, f"{name}.{method or ''}")
    except IndexError:  # inherited, or no definition at all
        return not name.replace(".", "").isidentifier()
    loops = routes.alike(scope, routes.LOOP)
    if method != "forward" and any(routes.reads_batches(each) or _counts_epochs(each) for each in loops):
        return True
    return isinstance(scope, ast.FunctionDef) and (scope.name == "main" or not (scope.args.args or scope.args.vararg))


def steps_holding(conflict: Conflict, workspace: Workspace) -> Iterator[Request]:
    """The loop over batches; failing that the outermost loop and the innermost; failing that the bare lines."""
    write = (*conflict.write.callers, conflict.write.at)
    others, shared = _other_stacks(conflict), shared_depth(conflict)
    levels = [_Level.at(workspace, span) for span in write]
    loops = [
        (depth, loop)
        for depth, level in enumerate(levels[: shared + 1])
        for loop in routes.alike(level.scope, routes.LOOP)
        if _holds(loop, level.span)
        and (conflict.backward_at or _trains(loop))
        and all(_holds(loop, stack[depth]) for stack in others)
    ]
    over_batches = [each for each in loops if routes.reads_batches(each[1])]
    for depth, loop in over_batches[-1:] or dict.fromkeys([*loops[:1], *loops[-1:]]):
        yield _request(workspace, levels[: depth + 1], routes.LOOP, loop)
    training = [depth for depth, level in enumerate(levels[: shared + 1]) if routes.alike(level.scope, "backward")]
    for depth in training[-1:] if not loops else ():
        spans = [stack[depth] for stack in (write, *others)]
        statements = routes.alike(levels[depth].scope, routes.BLOCK)
        parts = (each for each in statements if not routes.alike(each, "backward"))
        if first := next((each for each in parts if any(_holds(each, span) for span in spans)), None):
            yield _request(workspace, levels[: depth + 1], routes.BLOCK, first)


def shared_depth(conflict: Conflict) -> int:
    """Of the innermost frame on the way to the write from which the save and the backward are reached too."""
    write, others = (*conflict.write.callers, conflict.write.at), _other_stacks(conflict)
    return next((depth for depth, span in enumerate(write) if not _all_pass(others, depth, span)), len(write) - 1)


def _other_stacks(conflict: Conflict) -> list[tuple[Span, ...]]:
    saves = [(*each.callers, each.at) for each in conflict.saves[:1]]
    return saves + ([(*conflict.backward_callers, conflict.backward_at)] if conflict.backward_at else [])


@dataclass(frozen=True)
class _Level:
    """One frame of the way to the write."""

    span: Span
    name: str
    scope: ast.AST

    @classmethod
    def at(cls, workspace: Workspace, span: Span) -> _Level:
        around = definitions_around(workspace, span)
        scope = around[-1] if around else workspace.source(span.path).tree
        return cls(span, ".".join(each.name for each in around), scope)

    def call_of(self, callee: _Level) -> routes.Stop | None:
        calls = [
            each for each in routes.own_nodes(self.scope) if isinstance(each, ast.Call) and _holds(each, self.span)
        ]
        for call in calls:
            name = routes.called_name(call)
            if name == callee.name.rpartition(".")[2]:
                return routes.Stop(str(self.span.path), self.name, name, routes.alike(self.scope, name).index(call))
        return None


def _request(workspace: Workspace, levels: list[_Level], what: str, start: ast.AST) -> Request:
    last, line = levels[-1], getattr(start, "lineno", 0)
    route = [routes.Stop(str(last.span.path), last.name, what, routes.alike(last.scope, what).index(start))]
    for caller, callee in zip(levels[-2::-1], levels[::-1], strict=False):
        if (call := caller.call_of(callee)) is None:
            break
        route.insert(0, call)
    place = f"{workspace.source(last.span.path).describe_line(line)} of {last.span.path.name}"
    title = f"The {'loop at' if what == routes.LOOP else 'step from'} {place}"
    return Request(Plan(str(last.span.path), f"excerpt({[tuple(each) for each in route]})", title=title))


def _all_pass(stacks: Sequence[Sequence[Span]], depth: int, span: Span) -> bool:
    """Whether all of them go on through the same call."""
    return all(
        len(each) > depth + 1 and (each[depth].path, each[depth].line) == (span.path, span.line) for each in stacks
    )


def _trains(loop: ast.AST) -> bool:
    return any(routes.alike(loop, name) for name in ("backward", "step", "grad"))


def _counts_epochs(loop: ast.AST) -> bool:
    return isinstance(loop, ast.For) and any(word in ast.unparse(loop.target) for word in ("epoch", "episode"))


def _holds(node: ast.AST, span: Span) -> bool:
    return getattr(node, "lineno", 0) <= span.line <= (getattr(node, "end_lineno", None) or 0)
