"""In-place writes, and those that torch refuses on the spot."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from inplacefix.analysis.tensors import tensor as tensors
from inplacefix.analysis.tensors.graph import CERTAIN, Fault, Mutation, Node, Place, Root, Storage
from inplacefix.findings import Form, Harm, Role

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame
    from inplacefix.analysis.tensors.tensor import Tensor


def write(
    frame: Frame,
    target: Tensor,
    form: Form,
    op: str,
    source: Root | None = None,
    value: int | None = None,
    flag_place: Place | None = None,
) -> Tensor:
    """Write a `value` whose place in the graph is `source`. Returns the tensor that now holds it."""
    tape, ledger = frame.run.tape, frame.run.ledger
    mutation = Mutation(target, form, op, (frame, frame.step), tape.module, tape.grad_enabled, flag_place)
    mutation.is_postponed = bool(frame.yielded)
    root = target.root
    node = source.node if source else None
    grad = max(root.grad, source.grad if source else 0) if tape.grad_enabled else 0
    if grad and target.refusal:
        tape.faults.append(Fault(mutation, target.refusal[0], max(grad, target.refusal[1].grad), target.refusal[1]))
    elif tape.grad_enabled and target.refusal and target.refusal[0] is Harm.NO_GRAD_VIEW and target.refusal[1].grad:
        tape.faults.append(Fault(mutation, Harm.NO_GRAD_VIEW, target.refusal[1].grad, target.refusal[1]))
    elif grad and root.is_leaf:
        tape.faults.append(Fault(mutation, Harm.LEAF, CERTAIN))
        target, node = _past_leaf(frame, target, form, node)
        root = target.root
    if target is mutation.tensor:
        tape.spoil(mutation)
    else:
        tape.mutations.append(mutation)
    if node is not None:
        if root.grad and (root.node or root) not in node.inputs:
            node.inputs.append(root.node or root)
        root.node, root.grad = node, grad
    elif grad and not root.is_leaf:
        root.node = Node([root.node or root])
    if ledger:
        ledger.written(frame, target, ledger.digest((op, target, ledger.draw())) if value is None else value)
    return target


def check_use(frame: Frame, view: Tensor) -> None:
    """A view that refuses writes may not be used once its base has been written to, either."""
    assert view.refusal
    harm, made, write_before = view.refusal
    latest = view.storage.last_write
    if latest is not write_before and latest is not None and not (latest.tensor.refusal and latest.grad_enabled):
        frame.run.tape.faults.append(Fault(latest, harm, view.root.grad, made))


def _past_leaf(frame: Frame, leaf: Tensor, form: Form, node: Node | None) -> tuple[Tensor, Node | None]:
    """Go on as the author meant: an update is made without a graph, and a value is computed on a stand-in."""
    carries_graph = node is not None and any(edge is not leaf.root for edge in node.inputs)
    if leaf.role is not Role.PARAMETER and not leaf.is_view and carries_graph:
        leaf.root = Root(CERTAIN, Node([leaf.root]))
        return leaf, node
    statement = frame.statement
    rebinds = isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name)
    is_value = form in (Form.FLAG, Form.METHOD) and not isinstance(statement, ast.Expr)
    if not (is_value or (rebinds and (carries_graph or (frame.run.tape.module and leaf.is_view)))):
        return leaf, None
    stand_in = tensors.Tensor(leaf.key, Root(CERTAIN, Node([leaf.root])), Storage(), leaf.dtype)
    if frame.run.ledger:
        frame.run.ledger.copied(stand_in, leaf)
    return stand_in, node


def write_without_graph(frame: Frame, target: Tensor, form: Form, op: str) -> None:
    """A write that torch makes under `no_grad`: an optimizer step, an initialiser, a collective."""
    tape = frame.run.tape
    grad_enabled, tape.grad_enabled = tape.grad_enabled, False
    write(frame, target, form, op)
    tape.grad_enabled = grad_enabled
