"""The value that stands for whatever cannot be had: a batch, a setting, a simulator, a package, a network."""

from __future__ import annotations

import inspect
import re
from typing import Any, Iterator, Sequence

import torch

from ..loading.stand_ins import StandIn
from ..shapes import Shape
from ..tensors import contents, random_tensor

FEW = 3
_CUTS_THE_GRAPH = re.compile(
    r"detach_?|data|grad|item|numpy|tolist|shape|size|dim|numel|device|dtype|arg(max|min|sort)|long|int|bool|len|sample"
    r"|multinomial|\w+_like|new\w*|\w*Tensor|tensor|Variable|eq|ne|[lg][te]"
)
_READS_ONLY_THE_FIRST = re.compile(r"\w+_as|to|type")
_SAVES_ITS_WEIGHTS = re.compile(r"i?(mat)?mul|\w*mm|\w*linear|conv\w+|einsum|forward")
GIVES_ITSELF = ("to", "cuda", "cpu", "train", "eval", "float", "double", "apply", "requires_grad_")


class MadeUp:
    """It has no shape and no values. If it was computed from tensors, `graph_` is one number that depends on them."""

    __all__ = ()  # for `from absent import *`

    def __init__(self, name: str = "", graph: Any = None, owner: MadeUp | None = None) -> None:
        self.name_, self.graph_, self.owner_ = name, graph, owner
        self.network_: Any = None  # once it has been asked for its parameters
        self.text_: str | None = None
        self.items_: dict[object, object] = {}

    def __getattr__(self, name: str) -> MadeUp:
        if name.startswith("__"):
            raise AttributeError(name)
        return MadeUp(name, None if _CUTS_THE_GRAPH.fullmatch(name) else self.graph_, self)

    def item_(self, key: object) -> Any:
        return self.items_.setdefault(key, MadeUp(f"[{key}]", self.graph_, self))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        owner, name = self.owner_, self.name_
        given = [*args, *kwargs.values()]
        if owner is not None and name in ("parameters", "named_parameters"):
            owner.network_ = owner.network_ or Network()
            return getattr(owner.network_, name)()
        if owner is not None and owner.network_ and name in ("zero_grad", "requires_grad_"):
            getattr(owner.network_, name)(*args)
        if owner is not None and name in GIVES_ITSELF:
            return owner
        if owner is not None and name == "detach_":
            owner.graph_ = None
        if len(args) == 1 and (inspect.isfunction(args[0]) or inspect.isclass(args[0])) and "type" not in name:
            return args[0]  # as a decorator
        if args and isinstance(args[0], (torch.nn.Module, torch.optim.Optimizer)):  # a framework wraps them
            return args[0] if len(args) == 1 else args
        network = self.network_ or (owner is not None and owner.network_)
        return network(*given) if network and given else result_of(name, [MadeUp(graph=self.graph_), *given])

    def __iter__(self) -> Iterator[MadeUp]:
        return (MadeUp(graph=self.graph_) for _ in range(FEW))

    def __bool__(self) -> bool:
        return False

    def __enter__(self) -> MadeUp:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __format__(self, form: str = "") -> str:
        return "made-up"

    __repr__ = __format__

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return StandIn(self.name_, "").__mro_entries__(bases)


class Network(torch.nn.Module):  # type: ignore[misc]
    """Takes any arguments. Its backward always needs a weight."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(FEW, FEW), torch.nn.Tanh(), torch.nn.Linear(FEW, 1))

    def forward(self, *args: Any, **kwargs: Any) -> MadeUp:
        return MadeUp(graph=self.layers(tensor_from([args, kwargs], (FEW, FEW))).mean())


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    """For DistributedDataParallel."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)


def new_weight() -> Any:
    return torch.nn.Parameter(tensor_from((), (FEW,)))


def holds_made_up(value: object) -> bool:
    return any(True for _ in contents(value, MadeUp, depth=3))


def result_of(operation: str, operands: Sequence[object]) -> MadeUp:
    """In place of an operation that cannot be carried out. Gradients reach its operands, as they would."""
    if _CUTS_THE_GRAPH.fullmatch(operation):
        return MadeUp()
    operands = operands[:1] if _READS_ONLY_THE_FIRST.fullmatch(operation) else operands
    graph = graph_of(operands)
    if graph is not None and _SAVES_ITS_WEIGHTS.fullmatch(operation):
        weights = list(contents(operands, torch.nn.Parameter, depth=1))
        others = graph_of([each for each in operands if not isinstance(each, torch.nn.Parameter)])
        graph = graph if others is None else sum(((each * others).mean() for each in weights), graph)
    return MadeUp(graph=graph)


def graph_of(operands: object) -> Any:
    """One number that depends on all of them, or None. It saves nothing for backward, so it adds no conflict."""
    found = (
        each.graph_ if isinstance(each, MadeUp) else each for each in contents(operands, (MadeUp, torch.Tensor), 3)
    )
    parts = [each.flatten()[::FEW].mean() for each in found if each is not None and each.requires_grad and each.numel()]
    return torch.stack(parts).mean() if parts and torch.is_grad_enabled() else None


def tensor_from(operands: object, sizes: Sequence[int]) -> Any:
    """Numbers between 0 and 1 that depend on the operands unevenly, or a norm would take their gradient away."""
    noise, graph = random_tensor(Shape(tuple(sizes), flags=frozenset(["nograd"])), "made up", "cpu"), graph_of(operands)
    return torch.sigmoid(noise if graph is None else noise + graph.float()).clone()
