"""Tensors as data: their storages, their places in the graph, and their saves and writes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple, TypeAlias

from inplacefix.analysis.interpreter.classes import Instance
from inplacefix.analysis.interpreter.core import Frame, Object, Point, Value
from inplacefix.findings import Form, Harm, Role

ModuleChain: TypeAlias = "tuple[ModuleBase, ModuleChain] | None"
"""The modules being called, innermost first."""


class Grad(IntEnum):
    """How sure it is that a tensor needs a gradient."""

    NONE = 0
    ASSUMED = 1
    EXPECTED = 2  # the main argument of an entry: it does, if that is a layer or a loss
    CERTAIN = 3


def node_at(place: Point | None) -> ast.AST | None:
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
    """An operation in the graph."""

    __slots__ = ("custom_backward", "inputs", "is_reduction", "made_by", "saves")

    def __init__(self, inputs: list[Node | Root], made_by: Hashable = None) -> None:
        self.inputs = inputs
        self.made_by = made_by  # tells the operations of a program apart, alike in every pass
        self.is_reduction = False  # to one number, or one of torch's losses
        self.saves: list[Saved] = []
        self.custom_backward: Callable[[Frame], None] | None = None


class Root:
    """A tensor's place in the graph, shared by its views. Without a node it is a leaf, unless it is an argument."""

    __slots__ = ("grad", "gradient", "is_leaf", "node")

    def __init__(self, grad: Grad = Grad.NONE, node: Node | None = None, is_leaf: bool = False) -> None:
        self.grad = grad
        self.node = node
        self.is_leaf = is_leaf  # it needs a gradient, and is not computed
        self.gradient: Tensor | bool = False  # whether there is one; the tensor, once `.grad` has been read


class Tensor(Object):
    """`key` stands for the shape: elementwise operations and copies pass it on."""

    make: ClassVar[type[Tensor]]  # the subclass in `methods.py`, which gives it its attributes and operators
    role: Role | None = None  # for parameters and buffers
    refusal: Refusal | None = None
    is_view = False
    is_foreign = False  # code that cannot be followed made it, and may hold it still
    is_scrambled = False  # its strides are permuted, so that reshaping it copies
    is_permuted = False  # it is laid out like a transposed tensor, as what is computed from one elementwise is
    is_strided = False  # it is a slice, so that reshaping it may copy
    shape: tuple[int, ...] | None = None
    sizes: tuple[int, ...] = ()
    extras: dict[str, Value] | None = None

    def __init__(self, key: int, root: Root, storage: Storage, dtype: str | None = None) -> None:
        self.key = key
        self.root = root
        self.storage = storage
        self.dtype = dtype

    def size(self, frame: Frame) -> Object:
        return frame.state.unknown(self.key, "shape")


class ModuleBase(Instance):
    """An `nn.Module`, for the files below `modules.py` that must tell one."""


class Refusal(NamedTuple):
    """Why torch refuses writes to a view."""

    harm: Harm
    made_by: Saved
    write_before: Mutation | None  # the storage's latest when the view was made


class Carrier(Object):
    """It stands for tensors, or holds some, and is no container of Python's."""

    def carried(self) -> Iterator[Tensor]:
        raise NotImplementedError


@dataclass(eq=False, slots=True)
class Saved:
    """An operation keeps a tensor for backward."""

    tensor: Tensor
    op: str
    is_output: bool
    grad: Grad
    place: Point
    module: ModuleChain
    spoiled_by: tuple[Mutation, ...] = ()
    is_freed: bool = False
    condition: str | None = None


@dataclass(eq=False, slots=True)
class Mutation:
    """An in-place write."""

    tensor: Tensor
    form: Form
    op: str
    place: Point
    module: ModuleChain
    grad_enabled: bool
    flag_place: Point | None = None
    is_postponed: bool = False  # in a generator that has yielded, so it really comes later than the pass has it
    is_suspected: bool = False  # code that cannot be read received the tensor
    meets: Hashable = None  # what made the tensor, and whether it is saved and needs a gradient

    @property
    def is_computation(self) -> bool:
        """It surely writes to a tensor, and is not one of `nn.init`'s, of which every constructor makes many."""
        return self.tensor.storage.is_sure and self.op != "init"


def fresh(key: int, dtype: str | None = None, role: Role | None = None) -> Tensor:
    """A tensor that no operation made."""
    is_parameter = role is Role.PARAMETER
    tensor = Tensor.make(key, Root(Grad.CERTAIN if is_parameter else Grad.NONE, None, is_parameter), Storage(), dtype)
    tensor.role = role
    return tensor


def tensors_in(value: Value, depth: int = 4) -> Iterator[Tensor]:
    """The tensors that a result or an argument carries. Modules carry none."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Object):
        if depth and isinstance(value, Instance) and not isinstance(value, ModuleBase):
            yield from tensors_in((*value.attributes.values(), value.payload), depth)
        elif isinstance(value, Carrier):
            yield from value.carried()
    elif depth and isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item, depth - 1)
