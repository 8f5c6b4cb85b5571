"""The autograd graph. A write only marks the saves that it spoils; a fault arises when backward reaches one."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from inplacefix.findings import Form, Harm

if TYPE_CHECKING:
    from inplacefix.analysis.machine.namespaces import Namespace
    from inplacefix.analysis.machine.run import Frame, Step
    from inplacefix.analysis.tensors.modules import Module
    from inplacefix.analysis.tensors.tensor import Tensor

# How sure it is that a tensor needs a gradient.
NO_GRAD, ASSUMED, CERTAIN = range(3)

Place = tuple["Frame", "Step | None"]
ModuleChain = tuple["Module", "ModuleChain"] | None


def node_at(place: Place | None) -> ast.AST | None:
    return place[1][0] if place and place[1] else None


class Storage:
    """One version counter, shared by a tensor's views."""

    __slots__ = ("is_cache", "is_sure", "last_write", "saves")

    def __init__(self, is_sure: bool = True) -> None:
        self.saves: list[Saved] = []
        self.last_write: Mutation | None = None
        self.is_cache = False  # an invented argument that is named like a decoder's cache, which few train through
        self.is_sure = is_sure  # there is evidence that this is a tensor


class Node:
    __slots__ = ("custom_backward", "inputs", "saves")

    def __init__(self, inputs: list[Node | Root]) -> None:
        self.inputs = inputs
        self.saves: list[Saved] = []
        self.custom_backward: Callable[[Frame], None] | None = None


class Root:
    """A tensor's place in the graph, shared by its views. Without a node it is a leaf, unless it is an argument."""

    __slots__ = ("grad", "gradient", "is_leaf", "node")

    def __init__(self, grad: int = NO_GRAD, node: Node | None = None, is_leaf: bool = False) -> None:
        self.grad = grad
        self.node = node
        self.is_leaf = is_leaf  # it needs a gradient, and is not computed
        self.gradient: Tensor | bool = False  # True until `.grad` is first read


@dataclass(eq=False, slots=True)
class Saved:
    tensor: Tensor
    op: str
    is_output: bool
    grad: int
    place: Place
    module: ModuleChain
    spoiled_by: tuple[Mutation, ...] = ()
    is_freed: bool = False
    condition: str | None = None


@dataclass(eq=False, slots=True)
class Mutation:
    tensor: Tensor
    form: Form
    op: str
    place: Place
    module: ModuleChain
    grad_enabled: bool
    flag_place: Place | None = None
    is_postponed: bool = False  # in a generator that has yielded, so it really comes later than the pass has it
    is_suspected: bool = False  # code that cannot be read received the tensor


@dataclass(eq=False, slots=True)
class Fault:
    mutation: Mutation
    harm: Harm
    grad: int
    saved: Saved | None = None
    backward: Place | None = None
    only_compiled: bool = False


@dataclass(eq=False)
class Tape:
    """All that one run knows of autograd."""

    suspects: bool = False  # treat calls into unread code as possible writes
    grad_enabled: bool = True
    autocast: bool = False
    keeps_copies: bool = False  # torch has been asked to copy a saved tensor before a write
    packs: bool = False  # hooks take the saved tensors, and torch checks no version of those
    on_cuda: bool = False
    module: ModuleChain = None
    backwards: int = 0
    training_lines: set[tuple[Path, int]] = field(default_factory=set)  # of a backward, or of a `requires_grad`
    lends_module: bool = False  # to code that cannot be read, which may train it
    retains_graph: bool = False
    infers: bool = False  # a module has run in eval mode, or with gradients off
    mutations: list[Mutation] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    unread_layers: dict[Tensor, str] = field(default_factory=dict)  # the name of each, by its stand-in weight
    label_saves: list[Saved] = field(default_factory=list)
    has_spoiled: bool = False
    recomputed: list[Saved] | None = None  # the saves within a checkpointed block
    followed: dict[ast.AST, Namespace] = field(default_factory=dict)  # calls that received a tensor
    unfollowed: dict[ast.AST, Namespace] = field(default_factory=dict)

    def save(self, frame: Frame, node: Node, tensor: Tensor, op: str, grad: int, is_output: bool = False) -> Saved:
        saved = Saved(tensor, op, is_output, grad, (frame, frame.step), self.module)
        node.saves.append(saved)
        if not self.packs:
            tensor.storage.saves.append(saved)
        if self.recomputed is not None:
            self.recomputed.append(saved)
        return saved

    def spoil(self, mutation: Mutation) -> None:
        storage = mutation.tensor.storage
        if not mutation.is_suspected:
            self.mutations.append(mutation)
            storage.last_write = mutation
        if storage.saves and not self.keeps_copies:
            storage.saves = [saved for saved in storage.saves if not saved.is_freed]
            for saved in storage.saves:
                if not any(_same_line(earlier, mutation) for earlier in saved.spoiled_by):
                    saved.spoiled_by += (mutation,)
                    self.has_spoiled = True

    def check(self, roots: Iterable[Root], grad: int, only_compiled: bool = False) -> None:
        """Report what a backward from these would meet, without running one."""
        if self.has_spoiled:
            for node in _reachable(roots)[0]:
                self._report(node, grad, None, only_compiled)

    def backward(
        self, frame: Frame, roots: Iterable[Root], retain: bool, inputs: Collection[Root] | None = None
    ) -> list[Root]:
        """Returns the leaves that it reaches."""
        self.backwards += 1
        if call := frame.step and frame.step[0]:
            self.training_lines.add((frame.namespace.path, getattr(getattr(call, "func", call), "end_lineno", 0)))
        self.retains_graph |= retain
        nodes, leaves = _reachable(roots)
        if inputs is not None:
            nodes = _leading_to(nodes, {root.node or root for root in inputs})
            leaves = [leaf for leaf in leaves if leaf in inputs]
        for node in nodes:
            self._report(node, CERTAIN, (frame, frame.step), False)
            if node.custom_backward and not any(saved.is_freed for saved in node.saves):
                node.custom_backward(frame)
            if not retain:
                for saved in node.saves:
                    saved.is_freed = True
        return leaves

    def _report(self, node: Node, grad: int, backward: Place | None, only_compiled: bool) -> None:
        for saved in node.saves:
            if not saved.is_freed:
                self.faults += (
                    Fault(mutation, Harm.SAVED, min(grad, saved.grad), saved, backward, only_compiled)
                    for mutation in saved.spoiled_by
                )


def _same_line(first: Mutation, second: Mutation) -> bool:
    """Loops repeat a write; the first time says it all."""

    def nodes(place: Place | None) -> object:
        return place and (node_at(place), place[0].called_at and place[0].called_at[0])

    return nodes(first.place) == nodes(second.place) and nodes(first.flag_place) == nodes(second.flag_place)


def _reachable(roots: Iterable[Root]) -> tuple[list[Node], list[Root]]:
    """The nodes, each before its inputs, and the leaves."""
    order: list[Node] = []
    leaves: list[Root] = []
    seen: set[Node | Root] = set()
    pending: list[tuple[Node | Root, bool]] = [(root.node or root, False) for root in roots]
    while pending:
        edge, is_done = pending.pop()
        if isinstance(edge, Node) and is_done:
            order.append(edge)
        elif edge not in seen:
            seen.add(edge)
            if isinstance(edge, Root):
                leaves.append(edge)
            else:
                pending.append((edge, True))
                pending += [(source, False) for source in edge.inputs]
    return order[::-1], leaves


def _leading_to(nodes: list[Node], targets: set[Node | Root]) -> list[Node]:
    needed = []
    for node in reversed(nodes):
        if not targets.isdisjoint(node.inputs):
            targets.add(node)
            needed.append(node)
    return needed[::-1]
