"""Improvises the statements on the way to a save and a write. These need real tensors, so made-up values get guesses.

The tensors that a failed operation was handed count as results. So nothing that the real lines compute escapes the
comparison, and an operation that fails only after an edit shows as a difference.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
from typing import Any, Callable, Iterator, Sequence

import torch

from ...wire.plans import Plan, Waypoint
from ..loading.definitions import DefinitionsModule
from ..loading.stand_ins import StandIn
from ..loading.surroundings import Interruption
from ..scope import Scope
from .functions import RouteFunction, RouteFunctions
from .operations import FAILURES, GraphError, Improviser
from .rewriting import Site
from .supply import Supply, found_in, replaced
from .values import GIVES_ITSELF, MadeUp

_MOST_GUESSES = 60
_FAILED = object()
_TENSOR_PROPERTIES = ("shape", "data", "T", "mT", "ndim", "dtype", "device", "real", "imag")
_ACTS_OUTSIDE = {"os", "posix", "nt", "io", "_io", "shutil", "subprocess", "pathlib", "time", "sys", "_sitebuiltins"}
_NEVER_CALLED = ("open", "print", "input", "save", "step")
_TAKE_GUESSES = ("torch", "torchvision", "einops", "timm", "transformers")  # to others, 4 might be a file descriptor
_UNFILLED = ("empty", "empty_like", "new_empty", "new", "Tensor", "FloatTensor")  # they differ from run to run


class _AtBackward(Interruption):
    """The piece ends where the code calls backward."""


class PieceRun(Improviser):
    def __init__(self, scope: Scope, plan: Plan) -> None:
        super().__init__()
        assert plan.piece
        self._scope, self._plan, self._piece = scope, plan, plan.piece
        self._stacks = [*plan.piece.saves, plan.piece.write]
        self._route = [*(each for stack in self._stacks for each in stack), *filter(None, [plan.piece.flag])]
        self.supply = Supply(scope, plan.piece.answers)
        self.reached: set[Waypoint] = set()
        self.swaps = 0  # real operands that had to give way
        self.roots: list[RouteFunction] = []
        self._instances: dict[type, Any] = {}
        self._missing: dict[object, tuple[Any, MadeUp]] = {}
        self._flagged: Any = None
        self._copies: dict[int, Any] = {}
        self._results: list[Any] = []
        self._has_written = False
        scope.route_functions = scope.route_functions or RouteFunctions(
            scope.project, self._route, plan.piece.write[-1]
        )
        self._functions: RouteFunctions = scope.route_functions
        self._functions.serve(self)

    @property
    def held(self) -> dict[str, Any]:
        objects = {kind.__name__: each for kind, each in self._instances.items()}
        return {**objects, "layer": self._flagged, "kept": self.supply.kept, "stand-ins": self.supply.leaves}

    def __call__(self) -> list[Any]:
        self.roots = self._roots()
        self.supply.next_step()
        self._copies, self._results, self._has_written, self.passes = {}, [], False, 0
        try:
            for root in self.roots * self.supply.choose("calls", [1, 2]):
                self._results.append(self.supply.known(self._enter(root, None, [], {})))
        except _AtBackward:
            pass
        except GraphError as fault:
            raise fault.__cause__ or fault from None
        if not any(each.requires_grad for each in found_in(self._results)):
            self._hand_on([each for each in self.supply.leaves.values() if each.requires_grad])
            self._hand_on([list(each.parameters()) for each in found_in(self._instances, torch.nn.Module)])
        return replaced(self._results, lambda each: None)  # type: ignore[no-any-return]

    def _roots(self) -> list[RouteFunction]:
        """The innermost function that holds all, or one of its callers; or else each one's outermost, in turn."""
        levels = [list(dict.fromkeys(map(self._functions.around, each))) for each in zip(*self._stacks)]
        shared = next((depth for depth, each in enumerate(zip(*self._stacks)) if len(set(each)) > 1), len(levels) - 1)
        depths = [depth for depth in range(shared, -1, -1) if len(levels[depth]) == 1] or [0]
        return levels[self.supply.choose("start", depths)]

    # What the rewritten code calls.

    def name(self, site: Site, thunk: Callable[[], Any]) -> Any:
        """A script's tensor is made once, so each step gets a copy; one with a graph is good for one step only."""
        value = self._attempt(thunk)
        if value is _FAILED or not thunk.__code__.co_freevars:
            value = self._attempt(eval, site[2], thunk.__globals__)
            if isinstance(value, torch.Tensor) and not (value.requires_grad and value.is_leaf):
                value = _FAILED if value.requires_grad else self._copies.setdefault(id(value), value.clone())
        return self._lacking(site, None, site[2]) if value is _FAILED or isinstance(value, StandIn) else value

    def observe(self, thunk: Callable[[], Any]) -> None:
        self._results += [each.detach().clone() for each in found_in(self.supply.known(self._attempt(thunk)))]

    def attribute(self, site: Site, owner: Any, name: str) -> Any:
        owner = self.supply.known(owner)
        if isinstance(owner, MadeUp) and name in _TENSOR_PROPERTIES:
            return self._apply(site, name, lambda tensor: getattr(torch.Tensor, name).__get__(tensor), [owner])
        return super().attribute(site, owner, name)

    def operate(self, site: Site, name: str, *operands: Any) -> Any:
        subject, *others = self.supply.known(operands)
        if name == "getitem" and self._is_list(site, subject, others[0]):
            return subject.item_(others[0] if isinstance(others[0], int) else 0)
        return super().operate(site, name, subject, *others)

    def store(self, site: Site, value: Any, holder: Any, key: Any) -> None:
        holder, key = self.supply.known([holder, key])
        if self._is_list(site, holder, key):
            holder.items_[key if isinstance(key, int) else 0] = value
        else:
            super().store(site, value, holder, key)
        self._hand_on(value if isinstance(self.supply.known(holder), MadeUp) else None)

    def test(self, value: Any, otherwise: bool) -> bool:
        value = self.supply.known(value)
        if isinstance(value, MadeUp):
            otherwise = self.supply.choose(f"{self.supply.about(value).label} is true", [otherwise, not otherwise])
        return super().test(value, otherwise)

    def unpack(self, value: Any, pattern: Any) -> Any:
        value = self.supply.known(value)
        is_parted = pattern and isinstance(value, MadeUp)
        return super().unpack(map(value.item_, range(len(pattern))) if is_parted else value, pattern)

    def each(self, items: Any, pattern: Any, holds_fault: bool) -> Iterator[Any]:
        items = self.supply.known(items)
        if isinstance(items, MadeUp):
            length = self.supply.choose(f"{self.supply.about(items).label} has", [2, 1, 3])
            items = list(map(items.item_, range(length)))
        return super().each(items, pattern, holds_fault)

    # Operations.

    def _places(self, site: Site) -> list[Waypoint]:
        return [each for each in self._route if each.path == site[0] and each.first <= site[1] <= each.last]

    def _is_vital(self, site: Site) -> bool:
        return any(stack[-1] in self._places(site) for stack in self._stacks)

    def _is_list(self, site: Site, holder: Any, key: Any) -> bool:
        if not (isinstance(holder, MadeUp) and isinstance(key, (int, MadeUp))):
            return False
        is_vital = self._is_vital(site)
        return bool(self.supply.choose(f"{self.supply.about(holder).label} is a list", [not is_vital, is_vital]))

    def _apply(self, site: Site, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        operands = self.supply.known(operands)
        is_worth_guessing = name in ("getitem", *_TENSOR_PROPERTIES) or found_in(operands) or self._is_vital(site)
        result = (
            self._guess(site, name, function, operands) if is_worth_guessing else self._attempt(function, *operands)
        )
        return self._outcome(site, result, operands)

    def _outcome(self, site: Site, result: Any, operands: Sequence[Any]) -> Any:
        if result is _FAILED or isinstance(result, StandIn):
            return self._instead(site[2], operands)
        places = self._places(site)
        self.reached.update(places)
        self._has_written |= self._piece.write[-1] in places
        if self._piece.flag in places and isinstance(result, torch.nn.Module) and hasattr(result, "inplace"):
            self._flagged = result
        return result

    def _instead(self, name: str, operands: Sequence[object]) -> MadeUp:
        self._hand_on(operands)
        like = next((tuple(each.shape) for each in found_in(operands) if each.dim() and each.numel()), None)
        kept = [self.supply.about(each).is_kept for each in found_in(operands, MadeUp)]
        return self.supply.new(name, not like and bool(kept) and all(kept), like)

    def _lacking(self, site: Site, owner: Any, name: str) -> MadeUp:
        """The same value for as long as its owner lives."""
        if (id(owner), name) not in self._missing:
            value = self.supply.new(site[2] or name, owner is not None, owner=f"{type(owner).__name__}'s ")
            self._missing[id(owner), name] = (owner, value)
        return self._missing[id(owner), name][1]

    def _call(self, site: Site, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        is_made_up = isinstance(callee, MadeUp)
        name = callee.name_ if is_made_up else site[2].rpartition(".")[2] or getattr(callee, "__name__", "")
        owner = self.supply.known(callee.owner_ if is_made_up else getattr(callee, "__self__", None))
        is_method = isinstance(owner, (MadeUp, torch.Tensor)) and callable(getattr(torch.Tensor, name, None))
        operands = self.supply.known([owner if is_method else callee, *args, *kwargs.values()])
        callee, places = operands[0], [each for each in self._places(site) if each.callee == site[2]]
        home = "" if is_method else str(getattr(callee, "__module__", None) or "")
        homes = {home.partition(".")[0], site[2].partition(".")[0]}

        def call(subject: Any, *given: Any) -> Any:
            function = getattr(subject, name) if is_method else subject
            return _FAILED if isinstance(function, MadeUp) else function(*given[: len(args)], **named(given))

        def named(given: Sequence[Any]) -> dict[str, Any]:
            return dict(zip(kwargs, given[len(args) :]))

        if name == "backward" and not places:
            self._hand_on(operands)
            if self._has_written:
                raise _AtBackward
            return None
        if not places and (name in _NEVER_CALLED or homes & _ACTS_OUTSIDE):
            return self._instead(site[2], operands)
        if isinstance(owner, MadeUp) and name in GIVES_ITSELF:
            return owner
        is_missing = not is_method and isinstance(callee, (MadeUp, *[torch.nn.Identity] * bool(places)))
        onward = [self._functions.around(b) for stack in self._stacks for a, b in zip(stack, stack[1:]) if a in places]
        is_missing = is_missing or bool(onward and self.supply.choose(f"{site[2]} is replaced", [False, True]))
        is_own = isinstance(sys.modules.get(home), DefinitionsModule)
        if is_missing:
            result, self.supply.names[site[2]] = _FAILED, None
        elif onward or (is_own and inspect.isclass(callee)):  # rewritten code makes its own guesses
            result = self._attempt(call, *operands)
        elif is_own or is_method or places or callee is range or homes.intersection(_TAKE_GUESSES):
            result = self._guess(site, name, call, operands)
        else:
            result = self._attempt(call, *operands)
        if result is _FAILED and places and (is_missing or onward):
            result = self._stand_in_call(site, callee, operands[1 : len(args) + 1], named(operands[1:]), places, onward)
        return self._outcome(site, result, operands)

    def _stand_in_call(
        self,
        site: Site,
        callee: Any,
        args: list[Any],
        kwargs: dict[str, Any],
        places: list[Waypoint],
        onward: list[RouteFunction],
    ) -> Any:
        """The route says which functions the call leads to, and the analysis what a layer at its end does."""
        self.supply.names[site[2]] = None
        layers: list[Any] = []
        if any(stack[-1] in places for stack in self._piece.saves):
            layers.append(self._saving_layer(site))
        result = _FAILED
        for step in [*layers, *dict.fromkeys(onward), *self._flagged_layer(places)]:
            if isinstance(step, RouteFunction):
                result = self._enter(step, callee, args, kwargs)
            else:
                result = self._guess(site, "", lambda layer, x: layer(x), [step, *self.supply.known(args[:1])])
            args[:1] = [result]
        return result

    def _saving_layer(self, site: Site) -> Callable[[Any], Any]:
        if self._piece.saves_output:
            return getattr(torch.nn.functional, self._piece.save_op, torch.tanh)  # type: ignore[no-any-return]
        weight = self.supply.make(self.supply.new(site[2]), "1:float:leaf")
        return lambda x: torch.mul(x, weight)

    def _flagged_layer(self, places: list[Waypoint]) -> list[Any]:
        if not (self._piece.flag and self._piece.write[-1] in places):
            return []
        if self._flagged is None:
            self._enter(self._functions.around(self._piece.flag), None, [], {})
        return [self._flagged]

    def _guess(self, site: Site, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """A line that saves or writes has to run, if need be with stand-ins for the tensors that do not fit."""
        result = self._settling(name, function, operands)
        others = found_in(operands[1:]) if result is _FAILED and self._is_vital(site) else []
        for swapped in [*([each] for each in others[::-1]), *[others] * (len(others) > 1)]:
            new = {id(each): self.supply.new("") for each in swapped}
            given = replaced(operands[1:], lambda each: new.get(id(each), each), torch.Tensor)  # noqa: B023
            result = self._settling(name, function, [operands[0], *given])
            if result is not _FAILED:
                self._hand_on(swapped)
                self.swaps += 1
                break
        return result

    def _settling(self, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        lacking = found_in(operands, MadeUp)
        result = _FAILED if lacking and inspect.isclass(operands[0]) else self._sound(name, function, operands)
        is_passed_through = isinstance(result, MadeUp) and name != "getitem"
        if not lacking or not (result is _FAILED or is_passed_through):
            return result
        guesses = map(tuple, itertools.islice(self.supply.guesses(lacking, name, operands), 200))
        for texts in itertools.islice(dict.fromkeys(guesses), _MOST_GUESSES):
            values = {each: self._attempt(self.supply.make, each, text) for each, text in zip(lacking, texts)}
            is_made = not any(each is _FAILED for each in values.values())
            result = self._sound(name, function, replaced(operands, values.get)) if is_made else _FAILED
            if result is not _FAILED:
                for each, text in zip(lacking, texts):
                    self.supply.settle(each, text, values[each])
                break
        return result

    def _sound(self, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """A result that is not a number would leave no gradient to compare."""
        result = self._attempt(function, *operands)
        are_sizes = operands[1:] and all(isinstance(each, (int, torch.Size)) for each in operands[1:])
        if name in _UNFILLED and isinstance(result, torch.Tensor) and ("empty" in name or are_sizes):
            result.data.fill_(1)
        is_new = type(result) is torch.Tensor and not result._version
        return _FAILED if is_new and self._attempt(lambda: bool(result.detach().isnan().any())) is True else result

    def _attempt(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except FAILURES:
            self.failed()
            return _FAILED

    def _hand_on(self, value: Any) -> None:
        self._results += [each.clone() for each in found_in(value)] if not self.supply.building else []

    # Functions and their objects.

    def _enter(self, function: RouteFunction, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if function.owner is None:
            return self._invoke(function.function, args, kwargs)
        receiver = getattr(callee, "__self__", callee)
        receiver = receiver if isinstance(receiver, function.owner) else self._instance(function.owner)
        is_constructor = function.name.endswith(".__init__")
        return receiver if is_constructor else self._invoke(function.function, [receiver, *args], kwargs)

    def _instance(self, kind: Any) -> Any:
        """One for each class, as far as its constructor gets."""
        seen = self._attempt(self._scope.evaluate, self._plan.callee) if self._plan.callee else None
        kind = seen if inspect.isclass(seen) and issubclass(seen, kind) else kind
        if kind not in self._instances:
            kind.__abstractmethods__ = frozenset()
            base: Any = dict if issubclass(kind, dict) else object
            instance = self._instances[kind] = base.__new__(kind)
            if isinstance(instance, torch.nn.Module):
                torch.nn.Module.__init__(instance)
            outer, self.supply.building = self.supply.building, f"{kind.__name__}: "
            if inspect.isfunction(kind.__init__):
                self._invoke(kind.__init__, [instance], {})
            self.supply.building = outer
        return self._instances[kind]

    def _invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """With as many of the arguments as it takes, and something for each of the others."""
        signature = inspect.signature(function)
        bound = signature.bind_partial()
        for given, named in ((args[: function.__code__.co_argcount], {}), (args, kwargs)):
            with contextlib.suppress(TypeError):
                bound = signature.bind_partial(*given, **named)
        for name, each in signature.parameters.items():
            if name not in bound.arguments and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                bound.arguments[name] = self._argument(each)
        result = self._attempt(lambda: function(*bound.args, **bound.kwargs))
        return MadeUp() if result is _FAILED else result

    def _argument(self, parameter: inspect.Parameter) -> Any:
        made_up, known = self.supply.new(parameter.name), self._piece.arguments.get(parameter.name)
        sources = [*["known"] * bool(known), *["default"] * (parameter.default is not parameter.empty), "made up"]
        question = f"{self.supply.about(made_up).label} is"
        source = self.supply.choose(question, sources[::-1] if parameter.default is None and not known else sources)
        value = self._attempt(self.supply.make, made_up, known) if source == "known" else parameter.default
        if source == "known" and found_in(value):
            self.supply.names[parameter.name] = None
        return made_up if source == "made up" or value is _FAILED else value
