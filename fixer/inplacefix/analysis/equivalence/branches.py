"""A pass takes one arm of each branch. Afterwards, its variables also stand for what the other arm would have left."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from inplacefix.analysis.equivalence.untaken import Scope, Walk
from inplacefix.analysis.equivalence.untaken_calls import Blueprints, Options, tensors_among
from inplacefix.analysis.machine import protocol
from inplacefix.analysis.machine.classes import Class
from inplacefix.analysis.machine.functions import Function
from inplacefix.analysis.machine.unknowns import Unknown
from inplacefix.analysis.machine.values import Args, Kwargs, Native, Thing, Value, known
from inplacefix.analysis.tensors.modules import Module
from inplacefix.analysis.tensors.opaque import Opaque, tensor_of
from inplacefix.analysis.tensors.tensor import Tensor, tensors_in
from inplacefix.findings import Role

if TYPE_CHECKING:
    from inplacefix.analysis.equivalence.ledger import Ledger
    from inplacefix.analysis.machine.run import Frame

_RESULT = "return"


class Fork(NamedTuple):
    frame: Frame
    others: dict[str, Options]  # what each variable would be after the other arm


class Branches:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._blueprints: Blueprints = {}
        self._open_arms: Counter[Frame] = Counter()
        self._optional: set[Thing] = set()  # layers and functions in whose place there may be none
        self._unbound: dict[Frame, dict[str, Options]] = {}  # the options of variables that hold no tensor here

    def fork(self, frame: Frame, taken: Sequence[ast.AST], other: Sequence[ast.AST], spared: Value = None) -> Fork:
        """Call this before the arm that is taken, and `join` after it."""
        self._open_arms[frame] += 1
        if _is_building(frame):
            return Fork(frame, {})
        ledger, unbound = self._ledger, self._unbound.setdefault(frame, {})
        for tested in _names(getattr(frame.statement, "test", None), ast.Load):
            if (tensor := tensor_of(frame.variables.get(tested), is_sure=False)) is not None:
                ledger.memory(tensor).may_be_no_tensor = False
        walk, scope = self._start(frame)
        goes_on = walk.block(other, scope)
        others = {name: options for name, options in scope.variables.items() if options != scope.outer(name)}
        for tensor in tensors_in(spared):
            walk.written.pop(tensor, None)
        renewed = {name: self._renewed(frame.variables[name]) for name in others.keys() & frame.variables.keys()}
        walk.conclude()
        for name, value in renewed.items():
            if value is not frame.variables[name]:
                ledger.may_be(next(tensors_in(value)), tensors_in(frame.variables[name]))
                frame.variables[name] = value
        unbound.setdefault(_RESULT, []).extend(scope.results)
        rebound = {name for node in taken for name in _names(node, ast.Store)} & frame.variables.keys()
        return Fork(frame, {name: [frame.variables[name]] for name in sorted(rebound)} | others if goes_on else {})

    def join(self, fork: Fork) -> None:
        frame, others = fork
        self._open_arms[frame] -= 1
        for name, options in others.items():
            if frame.is_module_level and name not in frame.variables:  # any function can read it
                self._ledger.watch(tensors_among(options))
            if name not in frame.variables or not self.merge(frame, frame.variables[name], options):
                self._unbound[frame][name] = [*self._unbound[frame].get(name, ()), *options][-16:]

    def skip(self, frame: Frame, nodes: Sequence[ast.AST]) -> None:
        """This code does not run in this pass, and may in another. That one has another result."""
        if nodes:
            self.join(self.fork(frame, (), nodes, spared=frame.result))

    def either(self, frame: Frame, value: Value, others: Sequence[ast.expr]) -> None:
        """An expression gave this value, where it might have given one of the others."""
        self.may_be_absent(value)
        if _is_building(frame) and not any(tensors_in(value)):
            return
        walk, scope = self._start(frame)
        options = [option for node in others for option in walk.evaluate(node, scope)]
        walk.conclude()
        self.merge(frame, value, options)

    def may_be_absent(self, value: Value) -> None:
        """It was chosen, so that another run may have an identity in its place."""
        if isinstance(value, (Module, Class, Function, Native)):
            self._optional.add(value)

    def note_built(self, frame: Frame, value: Value) -> None:
        """What a constructor, or a helper of one, makes or stores within an arm is chosen too."""
        outer: Frame | None = frame
        while outer and not self._open_arms[outer]:
            outer = None if outer.function and outer.function.name == "__init__" else outer.caller
        if outer and not (outer.is_module_level and self._open_arms[outer] == 1):  # the guard of a script
            self.may_be_absent(value)

    def called(self, callee: Value, args: Args, result: Value) -> None:
        is_optional = isinstance(callee, Thing) and not self._optional.isdisjoint((callee, getattr(callee, "cls", 0)))
        if is_optional and not (isinstance(callee, Module) and callee.state(Role.PARAMETER)):
            for tensor in tensors_in(result):
                self._ledger.may_be(tensor, tensors_in(args[:1]))

    def leave(self, frame: Frame) -> None:
        self.merge(frame, frame.result, self._unbound.pop(frame, {}).get(_RESULT, []))

    def call_layer(self, frame: Frame, layer: Module, forward: Value, args: Args, kwargs: Kwargs) -> Value:
        """With other arguments, the constructor may put another layer in this one's place; and it may have hooks."""
        ledger, hooks, step = self._ledger, self._ledger.premises.hooks, frame.step
        walk = Walk(ledger, frame, self._blueprints)
        rivals = [rival for owner, name in layer.holders for rival in walk.calls.rivals(owner, name)]
        given = [[each] for each in args], {name: [each] for name, each in kwargs.items()}
        options = walk.calls.call(rivals, *given) if rivals else []
        walk.conclude()
        may_be_hooked = any(hooks) and (layer.holders or layer.built_at[0] is not frame or frame.is_module_level)
        names = {"*", *(holder.attribute for holder in ledger.trail.holders(layer))} if may_be_hooked else set()
        if names & hooks.keep_inputs:
            ledger.escape(args)
        frame.step = step
        result = protocol.call(frame, forward, args, kwargs)
        if "inplace" in layer.attributes or isinstance(getattr(forward, "function", None), Native):
            ledger.trail.returned(frame, None, layer, (args, kwargs), result)
        self.merge(frame, result, options)
        self.called(layer, args, result)
        if layer.cls.node is not None:
            ledger.observe(ledger.gaps(result))
        if names & hooks.read_inputs:
            ledger.observe(args)
        if names & hooks.keep_outputs:
            ledger.escape(result)
        return result

    def merge(self, frame: Frame, value: Value, options: Options) -> bool:
        """False if the value has no tensor through which later code would be seen to use the options."""
        if not options:
            return True
        ledger = self._ledger
        if any(option is not value for option in options):
            self.may_be_absent(value)
        tensors, others = list(tensors_in(value)), tensors_among(options)
        if isinstance(value, tuple) and all(type(each) is tuple and len(each) == len(value) for each in options):
            merged = [self.merge(frame, part, [each[at] for each in options]) for at, part in enumerate(value)]
            return all(merged)
        if not tensors and others:
            ledger.watch(others)
        for held in tensors:
            ledger.may_be(held, others)
        if (tensor := tensor_of(value, is_sure=False)) is not None:
            memory = ledger.memory(tensor)
            memory.is_contiguous &= all(map(ledger.is_contiguous, others))
            memory.may_be_no_tensor |= any(_may_be_plain(known(frame, each)) for each in options)
            if len({ledger.dtype(each) for each in (tensor, *others)}) > 1:
                memory.dtype = ledger.unknown_dtype(ledger.value(tensor))
        return bool(tensors)

    def _start(self, frame: Frame) -> tuple[Walk, Scope]:
        return Walk(self._ledger, frame, self._blueprints), Scope(frame, self._unbound.get(frame, {}))

    def _renewed(self, value: Value) -> Value:
        """The other arm assigns this variable. That reads as a write which only the variable sees."""
        tensor = tensor_of(value, is_sure=False)
        if tensor is None:
            return value
        renewed: Tensor = copy.copy(tensor)
        self._ledger.created(renewed, self._ledger.disturbed(tensor), self._ledger.memory(tensor).dtype)
        self._ledger.memory(renewed).is_contiguous = self._ledger.is_contiguous(tensor)
        if type(value) is not Opaque:
            return renewed
        value.attributes, value.elements = value.attributes or {}, value.elements or {}
        wrapper = copy.copy(value)
        wrapper.tensor = renewed
        return wrapper


def _is_building(frame: Frame) -> bool:
    """Code under a model's constructor that has no tensor in hand. Most branches are there."""
    outer: Frame | None = frame
    while outer and not (outer.function and outer.function.name == "__init__" and isinstance(outer.receiver, Module)):
        outer = outer.caller
    return outer is not None and not any(tensors_in(frame.variables, 2))


def _may_be_plain(value: Value) -> bool:
    return isinstance(value, int | float | Unknown | None) and tensor_of(value, is_sure=False) is None


@lru_cache(2_000)
def _names(node: ast.AST | None, context: type[ast.expr_context]) -> set[str]:
    parts = ast.walk(node) if node else ()
    return {part.id for part in parts if type(part) is ast.Name and type(part.ctx) is context}
