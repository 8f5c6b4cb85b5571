"""Guesses what a write to a leaf was meant to do. Torch refuses it, so the program itself cannot say."""

from __future__ import annotations

import ast
import functools
import linecache
from typing import Any, Sequence

import torch

from ..frames import Stack, line_of

UPDATE = "changes the leaf for good, outside autograd"
VALUE = "only computes a new value, and leaves the leaf itself as it was"


def meaning(leaf: Any, operands: Sequence[Any], stack: Stack, in_forward: bool) -> str:
    carries_gradient = any(operand.requires_grad for operand in operands)
    is_parameter = isinstance(leaf, torch.nn.Parameter)
    if in_forward:
        updates = is_parameter and not carries_gradient and _is_update_statement(stack)
        return UPDATE if updates else VALUE
    fills_fresh_leaf = carries_gradient and not is_parameter and leaf.grad is None
    return VALUE if fills_fresh_leaf else UPDATE


def assigns_attribute(stack: Stack) -> bool:
    """`self.weight += ...` stores the result, and a module takes nothing but a Parameter there."""
    statement, _ = _statement_at(stack)
    return isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Attribute)


def _is_update_statement(stack: Stack) -> bool:
    """Whether the line is there for its effect on an attribute or on a loop's variable."""
    statement, loop_variables = _statement_at(stack)
    if isinstance(statement, ast.AugAssign):
        target: ast.expr = statement.target
    elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        target = statement.targets[0]
    else:
        return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    while isinstance(target, ast.Subscript):
        target = target.value
    return isinstance(target, ast.Attribute) or (isinstance(target, ast.Name) and target.id in loop_variables)


def _statement_at(stack: Stack) -> tuple[ast.stmt | None, frozenset[str]]:
    if not stack:
        return None, frozenset()
    return _find_statement("".join(linecache.getlines(stack[0][0].co_filename)), line_of(stack[0]))


@functools.lru_cache(maxsize=64)
def _find_statement(source: str, line: int) -> tuple[ast.stmt | None, frozenset[str]]:
    """The innermost statement on a line, and the variables of the loops around it."""
    try:
        node: ast.AST = ast.parse(source)
    except (SyntaxError, ValueError):
        return None, frozenset()
    loop_variables: set[str] = set()
    while True:
        blocks = (child for child in ast.iter_child_nodes(node) if isinstance(child, (ast.stmt, ast.ExceptHandler)))
        begun = [child for child in blocks if child.lineno <= line]
        if not begun:
            return (node if isinstance(node, ast.stmt) else None), frozenset(loop_variables)
        if isinstance(node, ast.For):
            loop_variables.update(name.id for name in ast.walk(node.target) if isinstance(name, ast.Name))
        node = begun[-1]
