"""What a torch function writes to, known from its name, its keywords and its schema."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable, NamedTuple

import torch

_OPERATORS = {f"__i{name}__" for name in "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()}  # noqa: SIM905
_KEEP_VALUES = {"requires_grad_", "share_memory_", "detach_", "rename_", "_coalesced_"}
_COLLECTIVES = {"all_reduce", "broadcast", "reduce", "recv", "irecv", "scatter", "reduce_scatter", "all_gather"}
_COLLECTIVES |= {"all_gather_into_tensor", "reduce_scatter_tensor", "all_to_all", "all_to_all_single"}
_SPLITS = {"chunk", "split", "split_with_sizes", "unbind", "__iter__"}
_VIEWS = {"view", "view_as", "reshape", "expand", "expand_as", "narrow", "select", "t", "transpose", "permute"}
_VIEWS |= {"squeeze", "unsqueeze", "flatten", "__getitem__"}


class FunctionFacts:
    """Worked out once for each torch function."""

    def __init__(self, func: Any) -> None:
        name = getattr(func, "__name__", "call").partition(".")[0]
        owner = getattr(func, "__qualname__", "").partition(".")[0]
        self.name: str = name
        self.is_method = owner.endswith(("Tensor", "TensorBase"))
        self.is_accessor = name in ("__get__", "__set__")
        self.sets_data = name == "__set__" and getattr(func.__self__, "__name__", None) == "data"
        self.runs_backward = name in ("backward", "grad")
        self.draws_first = "dropout" in name or "rrelu" in name  # it uses the generator before it can refuse
        self.splits = name in _SPLITS
        self.makes_view = self.splits or name in _VIEWS
        self.writes_first = self.sets_data or _writes_first_argument(name, getattr(func, "__module__", None) or "")
        self.declared_writes = _declared_writes(func)


facts_about = functools.lru_cache(maxsize=None)(FunctionFacts)


class Call(NamedTuple):
    """One call of a torch function."""

    func: Callable[..., Any]
    facts: FunctionFacts
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Any]:
        return tensors_in([*self.args, *self.kwargs.values()])

    def targets(self) -> list[Any]:
        """The tensors that it is about to overwrite."""
        _, facts, args, kwargs = self
        if facts.declared_writes:
            return tensors_in(args[at] if at < len(args) else kwargs.get(name) for at, name in facts.declared_writes)
        if facts.writes_first or kwargs.get("inplace"):
            return tensors_in(args[:1] or list(kwargs.values())[:1])
        if kwargs.get("out") is not None:
            return tensors_in([kwargs["out"]])
        if kwargs.get("max_norm") is not None and facts.name.startswith("embedding"):
            return tensors_in(args[1:2])
        return []

    def substituted(self, change: Callable[[Any], Any]) -> Call:
        """With `change` applied to each tensor, except that the `inputs` of a backward stay the real leaves."""

        def visit(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return change(value)
            return type(value)(map(visit, value)) if type(value) in (list, tuple) else value

        if self.facts.runs_backward:
            return self._replace(args=visit(self.args[:1]) + self.args[1:])
        return self._replace(args=visit(self.args), kwargs={name: visit(each) for name, each in self.kwargs.items()})


def tensors_in(values: Iterable[Any]) -> list[Any]:
    """The tensors among the values, or directly inside those that are lists or tuples."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found.extend(item for item in value if isinstance(item, torch.Tensor))
    return found


def storage_of(tensor: Any) -> int:
    """What a tensor shares with its views; 0 where there is no storage, as in sparse tensors."""
    try:
        return torch._C._storage_id(tensor)  # type: ignore[no-any-return]
    except (RuntimeError, NotImplementedError):
        return 0


def _writes_first_argument(name: str, module: str) -> bool:
    if name.startswith("__"):
        return name == "__setitem__" or name in _OPERATORS
    if name.endswith("_"):
        return name not in _KEEP_VALUES
    return name in _COLLECTIVES and module.startswith("torch.distributed")


def _declared_writes(func: Any) -> list[tuple[int, str]]:
    """The arguments that an operator under `torch.ops` declares as mutable."""
    if not type(func).__module__.startswith("torch._ops"):
        return []
    schema = getattr(getattr(func, "default", func), "_schema", None)
    arguments = enumerate(schema.arguments if schema is not None else ())
    return [(index, each.name) for index, each in arguments if each.alias_info and each.alias_info.is_write]
