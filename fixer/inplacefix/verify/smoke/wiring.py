"""Guesses which optimizer steps which network, for a step whose own cannot be built. A run checks the guess."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from inplacefix.findings import Conflict, Span
from inplacefix.probe.syntax import dotted, variables
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.steps import definitions_around

_PLAIN_WORDS = frozenset({"self", "opt", "optim", "optimizer", "optimiser", "model", "net", "network"})
_NOT_TRAINED = re.compile(r"loss|criteri|target|log|writer|print|sched", re.IGNORECASE)


def wiring(workspace: Workspace, start: Span, conflicts: Sequence[Conflict]) -> dict[str, list[str]]:
    """The networks of each optimizer, all by the names that the function around `start` has for them."""
    entry = _function(workspace, start)
    stacks = [(*each.write.callers, each.write.at) for each in conflicts]
    saves = [[span for save in each.saves for span in (*save.callers, save.at)] for each in conflicts]
    spans = [span for stack in (*stacks, *saves) for span in stack if _in_class_of(workspace, start, span)]
    functions = list(dict.fromkeys([entry, *(_function(workspace, span) for span in spans)]))
    given = {each.arg for each in ast.walk(entry) if isinstance(each, ast.arg)}
    given |= variables(ast.walk(entry), ast.Store)
    methods = {each.name for each in ast.walk(workspace.source(start.path).tree) if isinstance(each, ast.FunctionDef)}

    def held(node: ast.AST) -> str:
        """`net` for `net.sample`, and `self.net` for `self.net.sample`."""
        parts = dotted(node).split(".")
        name = parts[: 1 + (parts[0] == "self")]
        return ".".join(name) if parts[0] in given and name[-1] not in ("self", *methods) else ""

    def named(calls: Iterable[ast.Call], is_optimizer: bool) -> list[str]:
        found = (held(node) for call in calls for node in (_optimizers(call) if is_optimizer else _callee(call)))
        return list(dict.fromkeys(filter(None, found)))

    calls = [each for function in functions for each in ast.walk(function) if isinstance(each, ast.Call)]
    owned: dict[str, list[str]] = {name: [] for name in named(calls, True)}
    free = [name for name in named(calls, False) if name not in owned and not _NOT_TRAINED.search(name)]

    def assign(optimizer: str, networks: Iterable[str]) -> None:
        for name in [each for each in networks if each in free]:
            owned[optimizer].append(name)
            free.remove(name)

    called = {dotted(each.func) for each in calls}
    for optimizer in sorted(owned, key=lambda name: -len(_words(name))):
        sure = (name for name in free if name in called or _words(name) == _words(optimizer))
        assign(optimizer, [name for name in sure if _is_named_after(optimizer, name)])
    for write, saved in zip(stacks, saves, strict=True):  # as the analysis saw it
        for optimizer in named(_at(calls, write, start), True)[:1]:
            assign(optimizer, [] if owned[optimizer] else named(_at(calls, saved, start), False)[:1])
    for optimizer in (each for each in owned if not owned[each]):
        assign(optimizer, [name for name in free if name in called])
    return owned


def _function(workspace: Workspace, span: Span) -> ast.AST:
    return [workspace.source(span.path).tree, *definitions_around(workspace, span)][-1]


def _in_class_of(workspace: Workspace, start: Span, span: Span) -> bool:
    return definitions_around(workspace, span)[:1] == definitions_around(workspace, start)[:1]


def _at(calls: Iterable[ast.Call], spans: Iterable[Span], start: Span) -> list[ast.Call]:
    places = {(span.line, span.column) for span in spans if span.path == start.path}
    return [each for each in calls if (each.lineno, each.col_offset) in places]


def _callee(call: ast.Call) -> Iterator[ast.expr]:
    if call.args:
        yield call.func


def _optimizers(call: ast.Call) -> Iterator[ast.expr]:
    """One that steps, or that is handed to a helper or a loss scaler."""
    if dotted(call.func).endswith(".step") and not call.args and "sched" not in dotted(call.func):
        yield call.func
    is_scaled = dotted(call.func).endswith("scaler.step")
    yield from (each for each in call.args if is_scaled or "optim" in dotted(each).rpartition(".")[2])


def _is_named_after(optimizer: str, network: str) -> bool:
    """`optimizer_D` is named after `netD` and `discriminator`, and a bare `optimizer` after `model`."""
    hints, words = _words(optimizer), _words(network)
    return all(any(word.startswith(hint) for word in words) for hint in hints) and bool(hints) == bool(words)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)} - _PLAIN_WORDS
