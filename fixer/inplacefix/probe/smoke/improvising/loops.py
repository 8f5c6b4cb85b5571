"""Improvises a training loop. Shapes do not matter there: a made-up value only has to pass gradients on."""

from __future__ import annotations

import inspect
import itertools
import os
import re
import sys
from types import GeneratorType
from typing import Any, Callable, Iterable, Mapping, Sequence

import torch

from ... import errors
from ...wire.events import Improvised
from ..tensors import contents
from . import shrinking
from .operations import FAILURES, MOST_PASSES, Improviser
from .rewriting import Site
from .values import FEW, MadeUp, Network, Wrapper, graph_of, holds_made_up, new_weight, result_of

# The libraries that only compute. No other is called, so nothing is loaded, saved, logged or started.
_COMPUTES = re.compile(
    r"_?(torch|numpy|builtins|math|random|copy|collections|itertools|functools|operator|typing|dataclasses|enum|abc|re"
    r"|argparse|contextlib|json|yaml|configparser|importlib|inspect|io|posixpath|ntpath|genericpath)(\.|$)"
)
_ACTS = re.compile(
    r"torch\.(serialization|hub|onnx|multiprocessing|distributed|jit|utils\.(data|tensorboard|cpp_extension))"
    r"|numpy.*\.(save\w*|load\w*|\w*from(file|txt)|tofile|memmap)$|builtins\.(print|input|exec|breakpoint)$"
    r"|torch.*\.(set_detect_anomaly|detect_anomaly|compile|set_num_threads)$"
)
_MISTAKES = (NameError, AttributeError, TypeError)  # no wrong size explains them
_BACKWARDS = ("backward", "manual_backward")
_MOST_ELEMENTS, _LARGEST_FILE = 200_000, 100_000


class LoopRun(Improviser):
    def __init__(self, is_own: Callable[[str], bool], send: Callable[[Improvised], None]) -> None:
        super().__init__()
        self._is_own, self._send = is_own, send
        self._said: set[Improvised] = set()
        self.parts: dict[str, Any] = {}  # stand-in networks and optimizers, by the names that they take over

    def wire(self, wiring: Mapping[str, Sequence[str]]) -> None:
        for optimizer, names in wiring.items():
            for name in names:
                self.parts[name] = MadeUp()
                self.parts[name].network_ = Network()
            weights = [each for name in names for each in self.parts[name].parameters()]
            self.parts[optimizer] = torch.optim.SGD(weights or [new_weight()], lr=0.1)

    def part(self, name: str) -> Any:
        return self.parts[name]

    def say(self, event: Improvised) -> None:
        if event not in self._said:
            self._said.add(event)
            self._send(event)

    def failed(self, operands: object = ()) -> MadeUp:
        """Mistakes are reported, so that one which an edit brings in does not go unseen."""
        result, error = super().failed(), sys.exc_info()[1]
        if isinstance(error, _MISTAKES) and not holds_made_up(operands):
            self.say(Improvised(mistake=re.sub(r"\d+", "N", errors.describe(error).text)))
        return result

    def _instead(self, name: str, operands: Sequence[object]) -> MadeUp:
        if name == "setitem" and isinstance(operands[0], torch.Tensor) and graph_of(operands[2:]) is not None:
            operands[0].add_(graph_of(operands[2:]))
        return result_of(name, operands)

    def _lacking(self, site: Site, owner: Any, name: str) -> MadeUp:
        return MadeUp(graph=graph_of([owner]) if isinstance(owner, torch.Tensor) else None).__getattr__(name)

    def _apply(self, site: Site, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        subject = operands[0]
        if name == "setitem" or not any(isinstance(each, MadeUp) for each in operands):
            return self._first([lambda: function(*operands)], name, operands)
        if name == "getitem" and isinstance(subject, (dict, list, tuple)) and subject:
            return next(iter(subject.values() if isinstance(subject, dict) else subject))
        return result_of(name, operands)

    def _call(self, site: Site, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        is_made_up = isinstance(callee, MadeUp)
        name = callee.name_ if is_made_up else str(getattr(callee, "__name__", ""))
        owner = callee.owner_ if is_made_up else getattr(callee, "__self__", None)
        home = (
            ""
            if is_made_up
            else getattr(callee, "__module__", None) or type(callee if owner is None else owner).__module__
        )
        if self._is_own(home):
            kwargs = kwargs or ({} if args or not inspect.isfunction(callee) else made_up_arguments(callee))
            return self._first([lambda: callee(*args, **kwargs)], "", [*args, *kwargs.values()])
        if name != "next":  # what a failed call has used up is needed again
            args, kwargs = list(map(_listed, args)), {key: _listed(each) for key, each in kwargs.items()}
        operands = [*[owner] * isinstance(owner, _HOLDS_A_GRAPH), *args, *kwargs.values()]
        ways: Iterable[Callable[[], Any]] = [lambda: callee(*args, **kwargs)]
        if name in _BACKWARDS:
            return self._backward(
                [] if is_made_up else ways, [owner, *args[:1]] if is_made_up else operands[:1], kwargs
            )
        if _builds_optimizer(callee, operands):
            if self.parts:  # their weights have an optimizer, and a second one would seem never to step them
                return torch.optim.SGD([new_weight()], lr=0.1)
            ways = [
                *([] if is_made_up or holds_made_up(operands[1:]) else ways),
                lambda: self._optimizer(operands[is_made_up:]),
            ]
        elif is_made_up:
            is_idle = name == "zero_grad" and not (owner is not None and owner.network_)
            self.say(Improvised(network=callee.network_ is not None, lacks_optimizer=is_idle))
        elif name == "functional_call" and isinstance(args[0], MadeUp):
            args[0] = args[0].network_
        elif isinstance(owner, torch.optim.Optimizer) and name == "step":
            for group in owner.param_groups:  # nothing has checked what a group or a schedule has set
                group.update({key: owner.defaults.get(key) for key in group if holds_made_up(group[key])})
        elif name == "DistributedDataParallel":
            ways = [lambda: Wrapper(operands[0])]
        elif not _may_call(home, name, args, kwargs):
            return MadeUp(name)(*args, **kwargs)
        elif shrinking.takes_sizes(callee, home):
            ways = shrinking.small_calls(callee, args, kwargs)
        elif callee is range:
            args = [FEW if isinstance(each, MadeUp) else each for each in args]
        elif home == "torch.nn.parameter":
            ways = [*ways, new_weight]
        elif isinstance(owner, torch.nn.Module):
            ways = [*ways, lambda: result_of(name, [*operands, *owner.parameters()]) if name == "forward" else owner]
        elif home.startswith("numpy") and holds_made_up(operands):
            return MadeUp()
        return self._first(ways, name, operands)

    def _first(self, ways: Iterable[Callable[[], Any]], name: str, operands: Sequence[object]) -> Any:
        for way in ways:
            try:
                result = way()
                if not isinstance(result, torch.Tensor) or _is_sound(result):
                    return result
            except FAILURES:
                self.failed(operands)
        return self._instead(name, operands)

    def layer(self, call: Callable[..., Any], layer: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Around every call of a module, also those that a container makes."""
        given = [*args, *kwargs.values()]
        is_torchs = type(layer).__module__.startswith("torch.")
        others = shrinking.fitted_calls(layer, call, given) if is_torchs else ()
        return self._first(itertools.chain([lambda: call(layer, *args, **kwargs)], others), "", given)

    def _backward(self, ways: Iterable[Callable[[], Any]], losses: Sequence[object], kwargs: dict[str, Any]) -> None:
        options = {name: value for name, value in kwargs.items() if not isinstance(value, MadeUp)}
        options.pop("gradient", None)
        if self._first([*ways, lambda: graph_of(losses).backward(**options)], "", losses) is not None:
            self.say(Improvised(mistake="a backward that reaches no weight"))

    def _optimizer(self, operands: Sequence[object]) -> Any:
        weights = [each for each in contents(operands[:1], torch.Tensor) if each.is_leaf]
        for each in operands[0] if isinstance(operands[0], list) and not weights else ():
            if isinstance(each, MadeUp):
                each.graph_ = new_weight()
                weights.append(each.graph_)
        return torch.optim.Adam(weights)


_HOLDS_A_GRAPH = (torch.Tensor, torch.distributions.Distribution, MadeUp)


def made_up_arguments(callee: Any) -> dict[str, MadeUp]:
    """Also for a `main` whose decorator, which would have supplied them, is made up."""
    declared = inspect.signature(callee).parameters.values()
    return {each.name: MadeUp() for each in declared if each.default is each.empty and "VAR" not in each.kind.name}


def _listed(value: Any) -> Any:
    if type(value) in (list, dict) and len(value) < MOST_PASSES:  # an optimizer's groups
        for group in (each for each in value if type(each) is dict and "params" in each):
            group["params"] = _listed(group["params"])
    is_lazy = isinstance(value, (GeneratorType, itertools.chain, filter))
    return list(itertools.islice(value, _MOST_ELEMENTS)) if is_lazy else value


def _builds_optimizer(callee: Any, operands: Sequence[object]) -> bool:
    if not isinstance(callee, MadeUp):
        return isinstance(callee, type) and issubclass(callee, torch.optim.Optimizer)
    lists = (each for each in operands if isinstance(each, list))
    return "clip" not in callee.name_ and any(True for _ in contents(list(lists), torch.nn.Parameter))


def computes(module: str) -> bool:
    return bool(_COMPUTES.match(module)) and not _ACTS.match(module)


def _may_call(home: str, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if name == "open":  # to read a configuration
        is_file = bool(args) and isinstance(args[0], str) and os.path.isfile(args[0])
        mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
        return computes(home) and is_file and mode in ("r", "rt", "rb") and os.path.getsize(args[0]) < _LARGEST_FILE
    return computes(f"{home}.{name}")


def _is_sound(tensor: Any) -> bool:
    if tensor.numel() > _MOST_ELEMENTS:
        return False
    with torch.no_grad(), torch._C.DisableTorchFunction():
        return tensor.is_sparse or bool(tensor.isfinite().all())
