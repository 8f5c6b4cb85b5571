"""Chooses the arm of an `if`, and notes which other answer would reach a write."""

from __future__ import annotations

import ast

from inplacefix.analysis.interpreter.constants import EITHER, LIKELY, NEVER, SURELY, UNLIKELY, Lean
from inplacefix.analysis.interpreter.core import Frame, Value, key_of
from inplacefix.analysis.interpreter.expressions import evaluate, evaluates, test


def branch(node: ast.If | ast.IfExp, frame: Frame) -> bool:
    """Test a condition, leaning away from errors and early exits, and note the writes in the arm not taken."""
    decisions = frame.state.decisions
    decisions.latest = None
    lean, writing_arms = frame.namespace.branches.get(node) or _describe_branch(node, frame)
    taken = test(node.test, frame, lean)
    is_refusal = lean == NEVER and taken and not frame.state.guarded and not node.orelse
    if is_refusal and decisions.overlooks(key_of(frame.function), node.test, not decisions.forced):
        return False
    if writing_arms and (decisions.latest is not None or decisions.forced):
        for is_body in writing_arms:
            decisions.note_branch((node, is_body), frame.receiver, is_body is taken)
    return taken


def _describe_branch(node: ast.If | ast.IfExp, frame: Frame) -> tuple[Lean, list[bool]]:
    namespace = frame.namespace
    writing_arms = [arm is node.body for arm in (node.body, node.orelse) if arm and namespace.writes_within(arm)]
    described = namespace.branches[node] = (_lean(node) if type(node) is ast.If else EITHER, writing_arms)
    return described


def _lean(node: ast.If) -> Lean:
    last = type(node.body[-1])
    if last is ast.Raise:
        return NEVER
    if node.orelse:
        return SURELY if always_fails(node.orelse[-1]) else EITHER
    return UNLIKELY if last in (ast.Return, ast.Break, ast.Continue) else LIKELY


def always_fails(node: ast.stmt) -> bool:
    is_false = isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant) and not node.test.value
    return is_false or isinstance(node, ast.Raise)


@evaluates(ast.IfExp)
def _conditional(node: ast.IfExp, frame: Frame) -> Value:
    taken, other = (node.body, node.orelse) if branch(node, frame) else (node.orelse, node.body)
    value = evaluate(taken, frame)
    frame.observer.chose(frame, value, [other])
    return value
