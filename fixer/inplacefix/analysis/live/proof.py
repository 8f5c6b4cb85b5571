"""Finds the writes of a live model, and judges a variant of it as `equivalence/judge.py` judges an edit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FunctionType
from typing import Any

from inplacefix.analysis.detection import locating
from inplacefix.analysis.detection.conflicts import conflicts_of
from inplacefix.analysis.detection.entries import Entry
from inplacefix.analysis.detection.passes import Pass, run_pass
from inplacefix.analysis.detection.workers import interpreting
from inplacefix.analysis.equivalence.ledger import Ledger, Premises
from inplacefix.analysis.equivalence.options import Unbuilt
from inplacefix.analysis.equivalence.outcomes import Observed, compare, outcome_of
from inplacefix.analysis.equivalence.routes import Route
from inplacefix.analysis.equivalence.trail import Trail
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value, key_of
from inplacefix.analysis.interpreter.decisions import Choices
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.live.code import LiveCode
from inplacefix.analysis.live.mirror import Mirror, MirroredLayer, Variant, is_readable
from inplacefix.analysis.live.settling import reached_in
from inplacefix.analysis.results import WriteKey, write_key
from inplacefix.findings import Conflict, Write
from inplacefix.index.layout import Layout
from inplacefix.index.mentions import Precision

_MODEL = Path("<model>")
_BUDGET = 1_000_000  # a layer that is passed over would be changed without a proof
_MOST_REPLAYS = 8
_ANY_PRECISION = Premises(Precision.AUTOCAST)
_CALLERS_SEE = "it writes to its argument, and code outside the model could count on that"


@dataclass
class LiveWrites:
    """What the passes through one variant meet."""

    writes: dict[WriteKey, Write] = field(default_factory=dict)  # to activations
    conflicts: dict[WriteKey, Conflict] = field(default_factory=dict)  # once every layer has a backward hook
    unread: set[int] = field(default_factory=set)  # the layers whose forward cannot be read


class LiveModel:
    """Its entries are the model's forward, the other methods that reach a layer, and each layer that these miss."""

    def __init__(self, model: Any) -> None:
        self.code = LiveCode()
        self.layers: dict[int, Any] = {id(layer): layer for layer in model.modules()}
        self._project = _LiveProject(self.code, self.layers)
        self._routes: list[Route] = []
        self._originals: dict[tuple[Route, bool], Observed] = {}

    def explore(self, variant: Variant) -> LiveWrites:
        """Settles the routes too, so it comes before `objection`."""
        return interpreting(lambda: self._explore(replace(variant, is_hooked=True)))

    def objection(self, variant: Variant, touched: set[int]) -> str | None:
        """Why the variant may not compute what the model does. It differs in the `touched` layers."""
        return interpreting(lambda: next(self._objections(variant, touched), None))

    def _explore(self, variant: Variant) -> LiveWrites:
        found, called, entered = LiveWrites(), set[int](), set[tuple[int, str]]()
        routes: list[Route] = []
        for entry in self._entries(called, entered):
            for choices, done in self._passes(entry, variant):
                layers = self._project.mirror.layers
                reached = {layer.key for layer in layers if layer.was_called}
                mutations = [each for each in done.tape.mutations if each.grad_enabled and each.is_computation]
                if entry.method != "forward" and not (reached or mutations):
                    break
                called |= reached
                methods = (each for each in done.state.entered if isinstance(each, Function) and each.owner)
                entered |= {(each.owner.key, each.name) for each in methods if each.owner}
                frame = Frame(done.state, self._project.nowhere, {}, None)
                found.unread |= {each.key for each in layers if each.was_called and not is_readable(each, frame)}
                computed = (each for each in mutations if each.tensor.root.grad and each.tensor.role is None)
                found.writes |= {write_key(write): write for write in filter(None, map(locating.write_of, computed))}
                found.conflicts |= {write_key(conflict.write): conflict for conflict in conflicts_of(done)}
                if not any(route.entry == entry and route.choices == choices for route in routes):
                    routes.append(Route(entry, choices, frozenset(), frozenset(), 0))
        self._routes = self._routes or routes
        return found

    def _entries(self, called: set[int], entered: set[tuple[int, str]]) -> Iterator[Entry]:
        """Outer layers come first, and the sets grow meanwhile."""
        for key, layer in self.layers.items():
            if key not in called and _has_forward(layer):
                yield Entry(_MODEL, str(key), "forward")
        for key, layer in self.layers.items():
            owners = [cls for cls in type(layer).__mro__[::-1] if not cls.__module__.startswith("torch.")]
            methods = {
                name: (cls, each) for cls in owners for name, each in vars(cls).items() if type(each) is FunctionType
            }
            for name, (cls, method) in methods.items():
                is_new = name != "forward" and (hash((cls.__module__, cls.__qualname__)), name) not in entered
                if is_new and not name.startswith("__") and {*layer._modules, *methods} & {*method.__code__.co_names}:
                    yield Entry(_MODEL, str(key), name)

    def _passes(self, entry: Entry, variant: Variant) -> Iterator[tuple[Choices, Pass]]:
        """In both modes; then again for each branch that holds a write and that the model's settings leave open."""
        self._project.variant = variant
        pending: list[Choices] = [{}]
        aimed: set[object] = set()
        for choices in pending:
            for training in (True, False):
                done = run_pass(self._project, entry, choices, training=training)
                yield choices, done
                aimed |= done.state.decisions.taken
                for branch, (key, answer, _) in done.state.decisions.towards_writes.items():
                    if branch not in aimed and len(pending) <= _MOST_REPLAYS:
                        aimed.add(branch)
                        pending.append({**choices, key: answer})

    def _objections(self, variant: Variant, touched: set[int]) -> Iterator[str]:
        for route in self._routes:  # they grow meanwhile
            if touched.isdisjoint(map(id, self.layers[int(route.entry.name or 0)].modules())):
                continue
            for training in (True, False):
                if (route, training) not in self._originals:
                    self._originals[route, training] = self._outcome(route, training, Variant())
                old = self._originals[route, training]
                contrast = compare(old, self._outcome(route, training, variant), ())
                if contrast.difference or contrast.changes_arguments:
                    yield contrast.difference or _CALLERS_SEE
                if _kinds(contrast.after) - _kinds(contrast.before):
                    yield "it would make another write harmful"

    def _outcome(self, route: Route, training: bool, variant: Variant) -> Observed:
        """A layer that code outside the pass can call has to hold by itself, and so gets a route of its own."""
        self._project.variant = variant
        outcome = outcome_of(self._project, route, training, _ANY_PRECISION)
        known = {route.entry for route in self._routes}
        layers = (
            each for key in self._project.trail.layers if key in self.layers for each in _callable(self.layers[key])
        )
        entries = dict.fromkeys(Entry(_MODEL, str(id(layer)), "forward") for layer in layers)
        self._routes += [Route(entry, {}, frozenset(), frozenset(), 0) for entry in entries if entry not in known]
        return outcome


class _LiveTrail(Trail):
    """Knows the layers themselves, where its base knows the names of their classes."""

    def __init__(self) -> None:
        super().__init__()
        self.layers: dict[int, None] = {}
        self._depth = 0

    @contextmanager
    def walking(self, callee: Instance | Unbuilt) -> Iterator[None]:
        """What a layer calls in turn is for that layer's own route."""
        is_layer = isinstance(callee, MirroredLayer)
        self.layers |= {callee.key: None} if is_layer and not self._depth else {}
        self._depth += is_layer
        try:
            yield
        finally:
            self._depth -= is_layer

    def hand_over(self, value: Value, depth: int = 3) -> None:
        if isinstance(value, MirroredLayer):
            self.layers |= dict.fromkeys([value.key, *(key_of(child) for _, child in value.members())])
        super().hand_over(value, depth)


def _has_forward(layer: Any) -> bool:
    """Other than the one of `nn.Module`, which raises."""
    return sum("forward" in vars(each) for each in (layer, *type(layer).__mro__)) > 1


def _callable(layer: Any) -> list[Any]:
    """It, or the layers of a container that has no forward."""
    if _has_forward(layer):
        return [layer]
    return [each for child in layer.children() for each in _callable(child)]


def _kinds(conflicts: list[Conflict]) -> set[object]:
    """Without their lines, which an edit moves."""
    return {(each.write.module_path, each.write.op, each.harm) for each in conflicts}


class _LiveProject(Project):
    mirror: Mirror  # of the latest pass
    trail: _LiveTrail  # of the latest that was observed

    def __init__(self, code: LiveCode, layers: dict[int, Any]) -> None:
        super().__init__(code.workspace, Layout((), ()))
        self.code, self.layers, self.variant = code, layers, Variant()
        self.classes = {cls for layer in layers.values() for cls in type(layer).__mro__}
        self.named, self.assigned = reached_in(self.classes)

    def namespace(self, location: Path) -> SourceModule:
        return _Entrance(self, location, False) if location == _MODEL else super().namespace(location)


class _Entrance(SourceModule):
    """Has a class for each layer, whose construction gives that layer."""

    def get(self, frame: Frame, name: str) -> Value:
        assert isinstance(self.project, _LiveProject)
        return _Reflection(self.project, int(name))


class _Reflection(Class):
    def __init__(self, project: _LiveProject, layer: int) -> None:
        super().__init__("model")
        self._project, self._layer = project, project.layers[layer]

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        frame.state.budget, frame.state.abridges = _BUDGET, False
        project = self._project
        if isinstance(frame.observer, Ledger):
            frame.observer.trail = project.trail = _LiveTrail()
        project.mirror = Mirror(frame, project.code, project.variant, project.assigned, project.classes, project.named)
        layer = project.mirror.of(self._layer)
        assert isinstance(layer, MirroredLayer)
        return layer
