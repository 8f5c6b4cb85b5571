"""Changes to the graph: new results, in-place writes, and the writes that torch refuses on the spot."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.constants import LIKELY
from inplacefix.analysis.interpreter.core import Frame, Point, Value
from inplacefix.analysis.torch_model.observer import Assignment, Result, observer_of
from inplacefix.analysis.torch_model.tape import Switch, Violation, tape_of
from inplacefix.analysis.torch_model.tensor import Grad, Mutation, Node, Root, Storage, Tensor
from inplacefix.findings import Form, Harm, Role


def connect(frame: Frame, inputs: Sequence[Tensor]) -> Root:
    """The place in the graph of what is computed from these."""
    grad = Grad.NONE
    edges: list[Node | Root] = []
    tape = tape_of(frame)
    if tape.grad_enabled:
        for tensor in inputs:
            root = tensor.root
            if root.grad:
                edges.append(root.node or root)
                if root.grad > grad:
                    grad = root.grad
                if tensor.refusal:
                    check_use(frame, tensor)
    if not grad:
        return Root()
    return Root(grad, Node(edges, (frame.step and frame.step[0], tape.module and tape.module[0].cls)))


def require_grad(frame: Frame, tensor: Tensor, wanted: Value) -> None:
    if frame.statement:
        tape_of(frame).training_lines.add((frame.namespace.path, frame.statement.lineno))
    wanted = protocol.truth(frame, wanted, LIKELY)
    if tensor.root.node is None and not (wanted and tensor.root.grad and not tensor.root.is_leaf):
        if tensor.is_view and not tensor.root.grad:  # a view of plain data becomes a leaf of its own
            tensor.root, tensor.refusal = Root(), None
        tensor.root.grad, tensor.root.is_leaf = Grad.CERTAIN if wanted else Grad.NONE, wanted


def write(
    frame: Frame,
    target: Tensor,
    form: Form,
    op: str,
    source: Root | None = None,
    value: Result | Assignment | None = None,
    flag_place: Point | None = None,
) -> Tensor:
    """Write a `value` whose place in the graph is `source`. Returns the tensor that now holds it."""
    tape = tape_of(frame)
    mutation = Mutation(target, form, op, (frame, frame.step), tape.module, tape.grad_enabled, flag_place)
    mutation.is_postponed = bool(frame.yielded)
    root = target.root
    mutation.meets = (root.node and root.node.made_by, bool(target.storage.saves), root.grad)
    node = source.node if source else None
    grad = max(root.grad, source.grad if source else Grad.NONE) if tape.grad_enabled else Grad.NONE
    if grad and target.refusal:
        tape.violations.append(
            Violation(mutation, target.refusal.harm, max(grad, target.refusal.made_by.grad), target.refusal.made_by)
        )
    elif (
        tape.grad_enabled
        and target.refusal
        and target.refusal.harm is Harm.NO_GRAD_VIEW
        and target.refusal.made_by.grad
    ):
        tape.violations.append(
            Violation(mutation, Harm.NO_GRAD_VIEW, target.refusal.made_by.grad, target.refusal.made_by)
        )
    elif grad and root.is_leaf:
        tape.violations.append(Violation(mutation, Harm.LEAF, Grad.CERTAIN))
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
    observer_of(frame).written(frame, target, op, value)
    return target


def check_use(frame: Frame, view: Tensor) -> None:
    """A view that refuses writes may not be used once its base has been written to, either."""
    assert view.refusal
    harm, made, write_before = view.refusal
    latest = view.storage.last_write
    if latest is not write_before and latest is not None and not (latest.tensor.refusal and latest.grad_enabled):
        tape_of(frame).violations.append(Violation(latest, harm, view.root.grad, made))


def _past_leaf(frame: Frame, leaf: Tensor, form: Form, node: Node | None) -> tuple[Tensor, Node | None]:
    """Go on as the author meant: an update is made without a graph, and a value is computed on a stand-in."""
    carries_graph = node is not None and any(edge is not leaf.root for edge in node.inputs)
    if leaf.role is not Role.PARAMETER and not leaf.is_view and carries_graph:
        leaf.root = Root(Grad.CERTAIN, Node([leaf.root]))
        return leaf, node
    statement = frame.statement
    rebinds = isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name)
    is_value = form in (Form.FLAG, Form.METHOD) and not isinstance(statement, ast.Expr)
    if not (is_value or (rebinds and (carries_graph or (tape_of(frame).module and leaf.is_view)))):
        return leaf, None
    stand_in = Tensor.make(leaf.key, Root(Grad.CERTAIN, Node([leaf.root])), Storage(), leaf.dtype)
    observer_of(frame).copied(stand_in, leaf)
    return stand_in, node


def write_without_graph(frame: Frame, target: Tensor, form: Form, op: str) -> None:
    """A write that torch makes under `no_grad`: an optimizer step, an initialiser, a collective."""
    with tape_of(frame).switched(Switch.GRAD, False):
        write(frame, target, form, op)
