"""Guesses what a write to a leaf was meant to do. Torch refuses it, so the program itself cannot say."""

from __future__ import annotations

import ast
from typing import Any, Sequence

import torch

from ..frames import Stack, line_of
from ..syntax import blocks_around, variables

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
    statement = _blocks_around(stack)[-1]
    return isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Attribute)


def _is_update_statement(stack: Stack) -> bool:
    """Whether the line is there for its effect on an attribute or on a loop's variable."""
    *outer, statement = _blocks_around(stack)
    if isinstance(statement, ast.AugAssign):
        target: ast.expr = statement.target
    elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        target = statement.targets[0]
    else:
        return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    while isinstance(target, ast.Subscript):
        target = target.value
    looped = variables(
        (each for loop in outer if isinstance(loop, ast.For) for each in ast.walk(loop.target)), ast.Store
    )
    return isinstance(target, ast.Attribute) or (isinstance(target, ast.Name) and target.id in looped)


def _blocks_around(stack: Stack) -> list[ast.AST]:
    return blocks_around(stack[0][0].co_filename, line_of(stack[0])) if stack else [ast.Pass()]
