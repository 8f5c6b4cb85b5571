"""Runs the real statements on the way to a save and a write, and carries on wherever one cannot be computed.

Such an operation gives a blank. The tensors that it was handed count as results, so nothing that the real lines compute
escapes the comparison, and an operation that fails only after an edit shows as a difference.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import inspect
import itertools
import sys
from typing import Any, Callable, Sequence

import torch

from ... import errors
from ...wire.plans import Plan, Waypoint
from ..loading.definitions import DefinitionsModule
from ..loading.stand_ins import StandIn
from ..loading.surroundings import Interruption
from ..scope import Scope
from .blanks import Blank, PendingMethod, Supply, found_in, replaced
from .functions import RouteFunction, RouteFunctions
from .options import options_for
from .rewriting import RUNNER, Computation, as_function

_MOST_ROUNDS, _MOST_MEMBERS, _MOST_GUESSES = 4, 32, 60
_FAILED = object()
_TENSOR_PROPERTIES = ("shape", "data", "T", "mT", "ndim", "dtype", "device", "real", "imag")
_ACTS_OUTSIDE = ("os", "posix", "nt", "io", "_io", "shutil", "subprocess", "pathlib", "time", "sys", "_sitebuiltins")
_NEVER_CALLED = ("open", "print", "input", "save", "step")
_TAKE_GUESSES = ("torch", "torchvision", "einops", "timm", "transformers")  # to others, 4 might be a file descriptor
_UNFILLED = ("empty", "empty_like", "new_empty", "new", "Tensor", "FloatTensor")  # they differ from run to run
_MOVES = ("to", "cuda", "train", "eval")


class _AtBackward(BaseException):
    """The piece ends where the code calls backward."""


class PieceRun:
    def __init__(self, scope: Scope, plan: Plan) -> None:
        assert plan.piece
        self._scope, self._plan, self._piece = scope, plan, plan.piece
        piece = plan.piece
        self._stacks = [*piece.saves, piece.write]
        self._route = [*(each for stack in self._stacks for each in stack), *filter(None, [piece.flag])]
        if scope.route_functions is None:
            scope.route_functions = RouteFunctions(scope.project, self._route, piece.write[-1:])
        self._functions: RouteFunctions = scope.route_functions
        self.supply = Supply(scope, piece.answers)
        self.reached: set[Waypoint] = set()
        self.swaps = 0  # real operands that had to give way
        self.roots: list[RouteFunction] = []
        self._instances: dict[type, Any] = {}
        self._lacking: dict[object, tuple[Any, Blank]] = {}
        self._flagged: Any = None
        self._copies: dict[int, Any] = {}
        self._results: list[Any] = []
        self._rounds: collections.Counter[object] = collections.Counter()
        self._has_written = False

    @property
    def held(self) -> dict[str, Any]:
        objects = {kind.__name__: each for kind, each in self._instances.items()}
        return {**objects, "layer": self._flagged, "kept": self.supply.kept, "stand-ins": self.supply.leaves}

    def __call__(self) -> list[Any]:
        for names in self._functions.namespaces:
            names[RUNNER] = self
        self.supply.next_step()
        self._rounds.clear()
        self._copies.clear()
        self._results, self._has_written = [], False
        self.roots = self._roots()
        with contextlib.suppress(_AtBackward):
            for root in self.roots * self.supply.choose("calls", [1, 2]):
                self._results.append(self.supply.known(self._enter(root, None, [], {})))
        if not any(each.requires_grad for each in found_in(self._results)):
            self._hand_on([each for each in self.supply.leaves.values() if each.requires_grad])
            self._hand_on([list(each.parameters()) for each in found_in(self._instances, torch.nn.Module)])
        return replaced(self._results, lambda blank: None)  # type: ignore[no-any-return]

    def _roots(self) -> list[RouteFunction]:
        """The innermost function that holds all, or one of its callers; or else each one's outermost, in turn."""
        levels = [list(dict.fromkeys(map(self._functions.around, each))) for each in zip(*self._stacks)]
        shared = next((depth for depth, each in enumerate(zip(*self._stacks)) if len(set(each)) > 1), len(levels) - 1)
        depths = [depth for depth in range(shared, -1, -1) if len(levels[depth]) == 1] or [0]
        return levels[self.supply.choose("start", depths)]

    # What the rewritten code calls.

    def compute(self, thunk: Callable[[], Any], name: str) -> Any:
        value = _attempt(thunk)
        if name and (value is _FAILED or not thunk.__code__.co_freevars):
            value = self._global(name, thunk.__globals__)
        if name and (value is _FAILED or isinstance(value, StandIn)):
            return self._missing(None, name, name)
        return self._blank(name) if value is _FAILED else value

    def method(self, owner: Any, name: str, shown: str) -> Any:
        owner = self.supply.known(owner)
        is_tensors = isinstance(owner, (Blank, torch.Tensor)) and callable(getattr(torch.Tensor, name, None))
        if is_tensors or (isinstance(owner, Blank) and name in _MOVES):
            return PendingMethod(owner, name)
        return self._attribute(owner, name, shown)

    def do(self, number: int, *given: Any) -> Any:
        operation, operands = self._functions.operations[number], [self.supply.known(each) for each in given]
        places = [each for each in self._route if _is_at(operation, each)]
        is_vital = any(stack[-1] in places for stack in self._stacks)
        if isinstance(operation.node, ast.Call):
            result = self._call(operation, operands, [p for p in places if p.callee == operation.name], is_vital)
        else:
            result = self._other(operation, operands, is_vital)
        if result is _FAILED or isinstance(result, StandIn):
            self._hand_on(operands)
            like = next((tuple(each.shape) for each in found_in(operands) if each.dim() and each.numel()), None)
            blanks = found_in(operands, Blank)
            name = operation.name + "()" * isinstance(operation.node, ast.Call) if operation.name else ""
            return self.supply.blank(name, not like and bool(blanks) and all(b.is_kept for b in blanks), like)
        self.reached.update(places)
        self._has_written |= self._piece.write[-1] in places
        if self._piece.flag in places and isinstance(result, torch.nn.Module) and hasattr(result, "inplace"):
            self._flagged = result
        return result

    def observe(self, value: Any) -> None:
        self._results += [each.detach().clone() for each in found_in(self.supply.known(value))]

    def test(self, value: Any, way: bool | None) -> bool:
        truth = _attempt(bool, self.supply.known(value)) if way is None else way
        return bool(self._blank("")) if truth is _FAILED else truth

    def goes_on(self, value: Any, is_on_route: bool) -> bool:
        loop = inspect.currentframe().f_back.f_lasti  # type: ignore[union-attr]
        self._rounds[loop] += 1
        rounds = self._rounds[loop]
        return rounds <= _MOST_ROUNDS and self.test(value, True if is_on_route and rounds == 1 else None)

    def items(self, value: Any, is_on_route: bool) -> list[Any]:
        value = self.supply.known(value)
        most = _MOST_ROUNDS if isinstance(value, (range, torch.utils.data.DataLoader)) else _MOST_MEMBERS
        items = _attempt(lambda: list(itertools.islice(value, most)))
        return list(self._blank("")) if items is _FAILED or (is_on_route and not items) else items

    def unpack(self, value: Any, names: Sequence[str], has_star: bool) -> list[Any]:
        value = self.supply.known(value)
        if isinstance(value, Blank):
            return [value.part(place, name, value.is_kept) for place, name in enumerate(names)]
        items = _attempt(lambda: list(itertools.islice(value, _MOST_MEMBERS)))
        if items is not _FAILED and (len(items) == len(names) or (has_star and len(items) >= len(names) - 1)):
            return items  # type: ignore[no-any-return]
        self._hand_on(value)
        return [self._blank(name) for name in names]

    def context(self, value: Any) -> Any:
        return value if hasattr(type(value), "__enter__") else contextlib.nullcontext(self._blank(""))

    # Operations.

    def _other(self, operation: Computation, operands: list[Any], is_vital: bool) -> Any:
        node, subject = operation.node, operands[0]
        target = node.targets[0] if isinstance(node, ast.Assign) else node
        key = getattr(target, "attr", None) or _key_of(target, operands)
        if isinstance(target, ast.Attribute) and not (isinstance(subject, Blank) and key in _TENSOR_PROPERTIES):
            if target is node:
                return self._attribute(subject, target.attr, operation.name)
            if not isinstance(subject, Blank):
                return _attempt(as_function(operation), *operands)
        if isinstance(subject, Blank) and key is not None and key not in _TENSOR_PROPERTIES:
            is_container = isinstance(key, str) or self.supply.choose(
                f"{subject.label} is a list", [not is_vital, is_vital]
            )
            if is_container and target is node:
                return subject.part(key, operation.name, subject.is_kept)
            if is_container:
                self._hand_on(operands[-1])
                subject.parts[key] = operands[-1]
                return None
        is_lookup = isinstance(target, (ast.Attribute, ast.Subscript))
        return (
            self._guess(operation, operands, is_vital)
            if is_lookup or is_vital or found_in(operands)
            else (_attempt(as_function(operation), *operands))
        )

    def _call(self, operation: Computation, operands: list[Any], places: list[Waypoint], is_vital: bool) -> Any:
        callee = operands[0]
        name = callee.name if isinstance(callee, PendingMethod) else operation.name.rpartition(".")[2]
        home = str(getattr(callee, "__module__", None) or "").partition(".")[0]
        if name == "backward" and not places:
            self._hand_on(operands)
            if self._has_written:
                raise _AtBackward
            return None
        if not places and (name in _NEVER_CALLED or {home, operation.name.partition(".")[0]} & set(_ACTS_OUTSIDE)):
            return _FAILED
        if isinstance(callee, PendingMethod) and isinstance(callee.owner, Blank) and name in _MOVES:
            return callee.owner
        is_missing = isinstance(callee, Blank) or bool(places and isinstance(callee, torch.nn.Identity))
        onward = [self._functions.around(b) for stack in self._stacks for a, b in zip(stack, stack[1:]) if a in places]
        if onward and not is_missing:
            is_missing = self.supply.choose(f"{operation.name} is replaced", [False, True])
        result = _FAILED
        if not is_missing:
            is_own = isinstance(sys.modules.get(getattr(callee, "__module__", "")), DefinitionsModule)
            takes_guesses = is_own or home in _TAKE_GUESSES or isinstance(callee, PendingMethod) or callee is range
            takes_guesses |= bool(places)
            result = (
                self._guess(operation, operands, is_vital)
                if takes_guesses
                else _attempt(as_function(operation), *operands)
            )
        if result is _FAILED and places and (is_missing or onward):
            result = self._stand_in_call(operation, operands, places, onward)
        if result is _FAILED and is_missing:
            self.supply.names[operation.name] = None
        return result

    def _stand_in_call(
        self, operation: Computation, operands: list[Any], places: list[Waypoint], onward: list[RouteFunction]
    ) -> Any:
        """The route says which functions the call leads to, and the analysis what a layer at its end does."""
        self.supply.names[operation.name] = None
        args, kwargs = _attempt(as_function(operation), lambda *a, **k: (list(a), k), *operands[1:]) or ([], {})
        layers: list[Callable[[Any], Any]] = []
        result = _FAILED
        if any(stack[-1] in places for stack in self._piece.saves):
            layers.append(self._saving_layer(operation))
        for function in dict.fromkeys(onward):
            if layers:
                args[:1] = [self._guess(_one_argument(operation), [layers.pop(), *args[:1]], True)]
            result = self._enter(function, operands[0], args, kwargs)
            args[:1] = [result]
        if self._piece.flag and self._piece.write[-1] in places:
            if self._flagged is None:
                self._enter(self._functions.around(self._piece.flag), None, [], {})
            layers.append(self._flagged)
        for layer in layers:
            args[:1] = [result] = [self._guess(_one_argument(operation), [layer, *args[:1]], True)]
        return result

    def _saving_layer(self, operation: Computation) -> Callable[[Any], Any]:
        if self._piece.saves_output:
            return getattr(torch.nn.functional, self._piece.save_op, torch.tanh)  # type: ignore[no-any-return]
        weight = self._blank(operation.name)
        weight = self.supply.make(weight, "1:float:leaf")
        return lambda x: torch.mul(x, weight)

    def _guess(self, operation: Computation, operands: list[Any], is_vital: bool) -> Any:
        """A line that saves or writes has to run, if need be with stand-ins for the operands that do not fit."""
        result = self._settling(operation, operands)
        places = range(len(operands) - 1, 0, -1)
        for swapped in [*([each] for each in places), list(places)] if is_vital else ():
            if result is _FAILED and swapped and not all(isinstance(operands[each], Blank) for each in swapped):
                others = [self._blank("") if place in swapped else each for place, each in enumerate(operands)]
                result = self._settling(operation, others)
                if result is not _FAILED:
                    self._hand_on([operands[each] for each in swapped])
                    self.swaps += 1
        return result

    def _settling(self, operation: Computation, operands: list[Any]) -> Any:
        blanks, subject = found_in(operands, Blank), operands[0]
        stores_them = inspect.isclass(subject) and not self._is_rewritten(subject)
        result = _FAILED if blanks and stores_them else _applied(operation, operands)
        if result is not _FAILED or not blanks:
            return result
        guesses = self.supply.guesses(blanks, lambda blank: options_for(blank, operation, operands))
        for texts in itertools.islice(dict.fromkeys(map(tuple, itertools.islice(guesses, 200))), _MOST_GUESSES):
            values = {each.label: _attempt(self.supply.make, each, text) for each, text in zip(blanks, texts)}
            if not any(each is _FAILED for each in values.values()):
                result = _applied(operation, [replaced(each, lambda b: values[b.label]) for each in operands])  # noqa: B023
            if result is not _FAILED:
                for blank, text in zip(blanks, texts):
                    self.supply.settle(blank, text, values[blank.label])
                break
        return result

    def _is_rewritten(self, kind: type) -> bool:
        return getattr(kind.__init__, "__code__", None) in self._functions.codes  # type: ignore[misc]

    def _attribute(self, owner: Any, name: str, shown: str) -> Any:
        if isinstance(owner, Blank):
            return owner.part(name, shown or name, True)
        value = _attempt(getattr, owner, name)
        return self._missing(owner, name, shown or name) if value is _FAILED or isinstance(value, StandIn) else value

    def _global(self, name: str, names: dict[str, Any]) -> Any:
        """A script's tensor is made once, so each step gets a copy; one with a graph is good for one step only."""
        value = _attempt(eval, name, names)
        if not isinstance(value, torch.Tensor) or (value.requires_grad and value.is_leaf):
            return value
        return _FAILED if value.requires_grad else self._copies.setdefault(id(value), value.clone())

    def _missing(self, owner: Any, name: str, shown: str) -> Blank:
        """The same blank for as long as its owner lives."""
        key = (id(owner), name)
        if key not in self._lacking:
            label = f"{type(owner).__name__}.{name}"
            self._lacking[key] = (owner, Blank(self.supply, self.supply.label(label), shown, owner is not None, None))
        return self._lacking[key][1]

    def _blank(self, name: str) -> Blank:
        return self.supply.blank(name)

    def _hand_on(self, value: Any) -> None:
        self._results += [each.clone() for each in found_in(value)] if not self.supply.building else []

    # Functions and their objects.

    def _enter(self, function: RouteFunction, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if function.owner is None:
            return self._invoke(function.function, args, kwargs)
        receiver = getattr(callee, "__self__", callee)
        receiver = receiver if isinstance(receiver, function.owner) else self._instance(function.owner)
        return (
            receiver
            if function.name.endswith(".__init__")
            else self._invoke(function.function, [receiver, *args], kwargs)
        )

    def _instance(self, kind: type) -> Any:
        """One for each class, as far as its constructor gets."""
        seen = _attempt(self._scope.evaluate, self._plan.callee) if self._plan.callee else None
        kind = seen if inspect.isclass(seen) and issubclass(seen, kind) else kind
        if kind not in self._instances:
            self._functions.rewrite_constructors(kind)
            for names in self._functions.namespaces:
                names[RUNNER] = self
            kind.__abstractmethods__ = frozenset()  # type: ignore[attr-defined]
            base: Any = dict if issubclass(kind, dict) else object
            instance = self._instances[kind] = base.__new__(kind)
            if isinstance(instance, torch.nn.Module):
                torch.nn.Module.__init__(instance)
            outer, self.supply.building = self.supply.building, f"{kind.__name__}: "
            if inspect.isfunction(kind.__init__):  # type: ignore[misc]
                self._invoke(kind.__init__, [instance], {})  # type: ignore[misc]
            self.supply.building = outer
        return self._instances[kind]

    def _invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """With as many of the arguments as it takes, and something for each of the others."""
        signature = inspect.signature(function)
        bound = _attempt(lambda: signature.bind_partial(*args, **kwargs))
        bound = bound if bound is not _FAILED else signature.bind_partial(*args[: function.__code__.co_argcount])
        for name, each in signature.parameters.items():
            if name not in bound.arguments and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                bound.arguments[name] = self._argument(each)
        result = _attempt(lambda: function(*bound.args, **bound.kwargs))
        return self._blank("") if result is _FAILED else result

    def _argument(self, parameter: inspect.Parameter) -> Any:
        blank, known = self._blank(parameter.name), self._piece.arguments.get(parameter.name)
        sources = [*["known"] * bool(known), *["default"] * (parameter.default is not parameter.empty), "blank"]
        source = self.supply.choose(
            f"{blank.label} is", sources[::-1] if parameter.default is None and not known else sources
        )
        value = _attempt(self.supply.make, blank, known) if source == "known" else parameter.default
        if source == "known" and found_in(value):
            self.supply.names[parameter.name] = None
        return blank if source == "blank" or value is _FAILED else value


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """The error that this tool is about is never passed over."""
    try:
        return function(*arguments)
    except (Interruption, _AtBackward, KeyboardInterrupt):
        raise
    except BaseException as error:
        if errors.harm_in(str(error)):
            raise
        return _FAILED


def _applied(operation: Computation, operands: list[Any]) -> Any:
    """A result that is not a number would leave no gradient to compare."""
    subject = operands[0]
    if isinstance(subject, PendingMethod):
        subject = _attempt(getattr, *subject)
    result = _attempt(as_function(operation), subject, *operands[1:])
    is_unfilled = operation.name.rpartition(".")[2] in _UNFILLED and isinstance(result, torch.Tensor)
    if is_unfilled and (
        "empty" in operation.name
        or (operands[1:] and all(isinstance(each, (int, torch.Size)) for each in operands[1:]))
    ):
        result.data.fill_(1)
    is_new = type(result) is torch.Tensor and not result._version
    return _FAILED if is_new and _attempt(lambda: bool(result.detach().isnan().any())) is True else result


def _is_at(operation: Computation, place: Waypoint) -> bool:
    """A call that is spread over lines begins on the first."""
    return operation.path == place.path and place.first <= operation.line <= place.last


def _key_of(target: ast.AST, operands: list[Any]) -> object:
    """The one string or number in a subscript."""
    index = getattr(target, "slice", None)
    index = getattr(index, "value") if type(index).__name__ == "Index" else index  # noqa: B009
    if isinstance(index, ast.Name):
        return 0 if isinstance(operands[1], Blank) else operands[1] if isinstance(operands[1], (str, int)) else None
    key = _attempt(ast.literal_eval, index)
    return key if isinstance(key, (str, int)) else None


def _one_argument(operation: Computation) -> Computation:
    call = ast.parse("_0(_1)", mode="eval").body
    for each in ast.walk(call):
        ast.copy_location(each, operation.node)
    return Computation(operation.path, call, 2, operation.name)
