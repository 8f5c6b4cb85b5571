"""The autograd graph of a pass. A write only marks the saves that it spoils; backward finds the violations."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from inplacefix.analysis.interpreter.core import Frame, Namespace, PathState, Point
from inplacefix.analysis.torch_model.tensor import Grad, ModuleChain, Mutation, Node, Root, Saved, Tensor, node_at
from inplacefix.findings import Harm


@dataclass(eq=False, slots=True)
class Violation:
    """A write that torch refuses, on the spot or in backward."""

    mutation: Mutation
    harm: Harm
    grad: Grad
    saved: Saved | None = None
    backward: Point | None = None
    only_compiled: bool = False


class Switch(StrEnum):
    """The tape's fields that a `with` block or a decorator can set."""

    GRAD = "grad_enabled"
    AUTOCAST = "autocast"
    KEEPS_COPIES = "keeps_copies"
    PACKS = "packs"


@dataclass(eq=False)
class Tape:
    """All that one pass knows of autograd."""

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
    kept_tensors: int = 0  # counts those that modules have put in their attributes
    infers: bool = False  # a module has run in eval mode, or with gradients off
    mutations: list[Mutation] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    unread_layers: dict[Tensor, str] = field(default_factory=dict)  # the name of each, by its stand-in weight
    label_saves: list[Saved] = field(default_factory=list)
    has_spoiled: bool = False
    recomputed: list[Saved] | None = None  # the saves within a checkpointed block
    followed: dict[ast.stmt | ast.expr, Namespace] = field(default_factory=dict)  # calls that received a tensor
    unfollowed: dict[ast.stmt | ast.expr, Namespace] = field(default_factory=dict)

    @contextmanager
    def switched(self, switch: Switch, value: bool) -> Iterator[None]:
        previous = getattr(self, switch)
        setattr(self, switch, value)
        try:
            yield
        finally:
            setattr(self, switch, previous)

    def save(self, frame: Frame, node: Node, tensor: Tensor, op: str, grad: Grad, is_output: bool = False) -> Saved:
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

    def check(self, roots: Iterable[Root], grad: Grad, only_compiled: bool = False) -> None:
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
            self._report(node, Grad.CERTAIN, (frame, frame.step), False)
            if node.custom_backward and not any(saved.is_freed for saved in node.saves):
                node.custom_backward(frame)
            if not retain:
                for saved in node.saves:
                    saved.is_freed = True
        return leaves

    def _report(self, node: Node, grad: Grad, backward: Point | None, only_compiled: bool) -> None:
        for saved in node.saves:
            if not saved.is_freed:
                self.violations += (
                    Violation(mutation, Harm.SAVED, min(grad, saved.grad), saved, backward, only_compiled)
                    for mutation in saved.spoiled_by
                )


class TapedState(PathState):
    tape: Tape


def tape_of(frame: Frame) -> Tape:
    assert isinstance(frame.state, TapedState)
    return frame.state.tape


def is_reduced(root: Root) -> bool:
    """Whether every way from the graph's inputs to this tensor leads through a reduction, as it does to a loss."""
    pending, seen = [root.node or root], set[Node | Root]()
    for edge in pending:
        if isinstance(edge, Root) or not edge.inputs:
            return False
        if not edge.is_reduction:
            pending += set(edge.inputs) - seen
            seen.update(edge.inputs)
    return True


def _same_line(first: Mutation, second: Mutation) -> bool:
    """Loops repeat a write; the first time says it all."""

    def nodes(place: Point | None) -> object:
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
