"""A pass takes one arm of each branch. Afterwards, its variables also stand for what the other arm would have left."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

from inplacefix.analysis.equivalence.ledger import Ledger, Premises
from inplacefix.analysis.equivalence.options import Blueprints, Keywords, Options, tensors_among
from inplacefix.analysis.equivalence.untaken import Walk, WalkScope
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, known, name_of
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.natives import Native
from inplacefix.analysis.interpreter.unknowns import Unknown
from inplacefix.analysis.torch_model.module_containers import SEQUENTIAL
from inplacefix.analysis.torch_model.modules import Module
from inplacefix.analysis.torch_model.opaque import Opaque, tensor_of
from inplacefix.analysis.torch_model.tensor import Tensor, node_at, tensors_in
from inplacefix.findings import Role

_RESULT = "return"


class BranchingLedger(Ledger):
    """The observer of a pass that judges an edit."""

    def __init__(self, premises: Premises, is_invented: bool) -> None:
        super().__init__(premises, is_invented)
        self._blueprints: Blueprints = {}
        self._open_arms: Counter[Frame] = Counter()
        self._optional: set[Object] = set()  # layers and functions in whose place there may be none
        self._unbound: dict[Frame, dict[str, Options]] = {}  # the options of variables that hold no tensor here

    def forked(self, frame: Frame, taken: Sequence[ast.AST], other: Sequence[ast.AST]) -> Callable[[], object]:
        return partial(self._join, frame, self._fork(frame, taken, other))

    def looping(self, frame: Frame, loop: ast.For | ast.While) -> Callable[[], object]:
        """Only a written-out sequence is sure to have a first round."""
        is_written_out = _names(loop.iter if hasattr(loop, "iter") else loop.test, ast.Load) <= {"range"}
        return tuple if is_written_out else self.forked(frame, loop.body, ())

    def skipped(self, frame: Frame, nodes: Sequence[ast.AST], after: ast.AST | None = None) -> None:
        """The pass that runs them has another result."""
        if rest := nodes[nodes.index(after) + 1 :] if after else nodes:
            self._join(frame, self._fork(frame, (), rest, spared=frame.result))

    def guessed(self, frame: Frame, value: Value, options: Iterable[Value]) -> None:
        self.merge(frame, value, list(options))
        self.trail.guess(value, options)

    def built(self, frame: Frame, instance: Object) -> None:
        super().built(frame, instance)
        if isinstance(instance, Instance) and instance.cls in self._optional:  # another class may get its layers
            self.trail.hand_over(instance.built_with)
        if isinstance(instance, Module):
            self._note_built(frame, instance)

    def stored(self, frame: Frame, owner: Object, name: str, value: Value) -> None:
        super().stored(frame, owner, name, value)
        if isinstance(owner, Instance) and not isinstance(value, Instance):
            self._note_built(frame, value)

    def _fork(self, frame: Frame, taken: Sequence[ast.AST], other: Sequence[ast.AST], spared: Value = None) -> Keywords:
        """What each variable would be after the other arm."""
        self._open_arms[frame] += 1
        if _is_building(frame):
            return {}
        unbound = self._unbound.setdefault(frame, {})
        for tested in _names(getattr(frame.statement, "test", None), ast.Load):
            if (tensor := tensor_of(frame.variables.get(tested), is_sure=False)) is not None:
                self.memory(tensor).may_be_no_tensor = False
        walk, scope = self._start(frame)
        goes_on = walk.block(other, scope)
        others = {name: options for name, options in scope.variables.items() if options != scope.outer(name)}
        for tensor in tensors_in(spared):
            walk.written.pop(tensor, None)
        renewed = {name: self._renewed(frame.variables[name]) for name in others.keys() & frame.variables.keys()}
        walk.conclude()
        for name, value in renewed.items():
            if value is not frame.variables[name]:
                self.may_be(next(tensors_in(value)), tensors_in(frame.variables[name]))
                frame.variables[name] = value
        unbound.setdefault(_RESULT, []).extend(scope.results)
        rebound = {name for node in taken for name in _names(node, ast.Store)} & frame.variables.keys()
        return {name: [frame.variables[name]] for name in sorted(rebound)} | others if goes_on else {}

    def _join(self, frame: Frame, others: Keywords) -> None:
        self._open_arms[frame] -= 1
        for name, options in others.items():
            if frame.is_module_level and name not in frame.variables:  # any function can read it
                self.watch(tensors_among(options))
            if name not in frame.variables or not self.merge(frame, frame.variables[name], options):
                self._unbound[frame][name] = [*self._unbound[frame].get(name, ()), *options][-16:]

    def chose(self, frame: Frame, value: Value, others: Sequence[ast.expr] = ()) -> None:
        self._may_be_absent(value)
        if not others or (_is_building(frame) and not any(tensors_in(value))):
            return
        walk, scope = self._start(frame)
        options = [option for node in others for option in walk.evaluate(node, scope)]
        walk.conclude()
        self.merge(frame, value, options)

    def _may_be_absent(self, value: Value) -> None:
        """It was chosen, so that another pass may have an identity in its place."""
        if isinstance(value, (Module, Class, Function, Native)):
            self._optional.add(value)

    def _note_built(self, frame: Frame, value: Value) -> None:
        """What a constructor, or a helper of one, makes or stores within an arm is chosen too."""
        outer: Frame | None = frame
        while outer and not self._open_arms[outer]:
            outer = None if outer.function and outer.function.name == "__init__" else outer.caller
        if outer and not (outer.is_module_level and self._open_arms[outer] == 1):  # the guard of a script
            self._may_be_absent(value)

    def called(self, callee: Value, args: Args, result: Value) -> None:
        is_optional = isinstance(callee, Object) and not self._optional.isdisjoint((callee, getattr(callee, "cls", 0)))
        if is_optional and not (isinstance(callee, Module) and callee.tensors(Role.PARAMETER)):
            for tensor in tensors_in(result):
                self.may_be(tensor, tensors_in(args[:1]))

    def left(self, frame: Frame) -> None:
        self.merge(frame, frame.result, self._unbound.pop(frame, {}).get(_RESULT, []))
        super().left(frame)

    def calling_layer(
        self, frame: Frame, layer: Instance, forward: Value, args: Args, kwargs: Kwargs
    ) -> Callable[[Value], object]:
        """With other arguments, the constructor may put another layer in this one's place; and it may have hooks."""
        assert isinstance(layer, Module)
        hooks, step, owners = self.premises.hooks, frame.step, self.trail.owners[layer]
        walk = Walk(self, frame, self._blueprints)
        rivals = [rival for owner, name in owners for rival in walk.rivals(owner, name)]
        given = [[each] for each in args], {name: [each] for name, each in kwargs.items()}
        options = walk.call(rivals, *given) if rivals else []
        walk.conclude()
        may_be_hooked = any(hooks) and (owners or layer.built_at[0] is not frame or frame.is_module_level)
        names = {"*", *(holder.attribute for holder in self.trail.holders(layer))} if may_be_hooked else set()
        if names & hooks.keep_inputs:
            self.escaped(args)
        frame.step = step

        def returned(result: Value) -> None:
            if "inplace" in layer.attributes or isinstance(getattr(forward, "function", None), Native):
                self.returned(frame, None, layer, (args, kwargs), result)
            self.merge(frame, result, options)
            self.called(layer, args, result)
            for tensor in tensors_in(result) if _may_be_empty(layer) else ():
                self.may_be(tensor, tensors_in(args[:1]))
            if layer.cls.node is not None:
                self.used(self.gaps(result))
            if names & hooks.read_inputs:
                self.used(args)
            if names & hooks.keep_outputs:
                self.escaped(result)

        return returned

    def merge(self, frame: Frame, value: Value, options: Options) -> bool:
        """False if the value has no tensor through which later code would be seen to use the options."""
        if not options:
            return True
        if any(option is not value for option in options):
            self._may_be_absent(value)
        tensors, others = list(tensors_in(value)), tensors_among(options)
        rows = [each for each in options if type(each) is tuple]
        if isinstance(value, tuple) and len(rows) == len(options) and all(len(row) == len(value) for row in rows):
            merged = [self.merge(frame, part, [row[at] for row in rows]) for at, part in enumerate(value)]
            return all(merged)
        if not tensors and others:
            self.watch(others)
        for held in tensors if others else ():
            self.may_be(held, others)
        if (tensor := tensor_of(value, is_sure=False)) is not None:
            memory = self.memory(tensor)
            memory.is_contiguous &= all(map(self.is_contiguous, others))
            memory.may_be_no_tensor |= any(_may_be_plain(known(frame, each)) for each in options)
            if len({self.dtype(each) for each in (tensor, *others)}) > 1:
                memory.dtype = self.unknown_dtype(self.value(tensor))
        return bool(tensors)

    def _start(self, frame: Frame) -> tuple[Walk, WalkScope]:
        return Walk(self, frame, self._blueprints), WalkScope(frame, self._unbound.get(frame, {}))

    def _renewed(self, value: Value) -> Value:
        """The other arm assigns this variable. That reads as a write which only the variable sees."""
        tensor = tensor_of(value, is_sure=False)
        if tensor is None:
            return value
        renewed: Tensor = copy.copy(tensor)
        self.created(renewed, self.disturbed(tensor), self.memory(tensor).dtype)
        self.memory(renewed).is_contiguous = self.is_contiguous(tensor)
        if type(value) is not Opaque:
            return renewed
        value.attributes, value.elements = value.attributes or {}, value.elements or {}
        wrapper = copy.copy(value)
        wrapper.tensor = renewed
        return wrapper


def _is_building(frame: Frame) -> bool:
    """Code under a model's constructor that has no tensor in hand. Most branches are there.

    A setting that may be a tensor does not count: it comes from elsewhere, so anyone is taken to hold it already.
    """
    is_within = any(
        name_of(each.function) == "__init__" and isinstance(each.receiver, Module) for each in frame.stack()
    )
    return is_within and all(each.is_foreign and not each.storage.is_sure for each in tensors_in(frame.variables, 2))


def _may_be_empty(layer: Module) -> bool:
    """`Sequential(*[... for _ in range(depth)])`, which hands back its input at a depth of 0."""
    match node_at(layer.built_at):
        case ast.Call(args=[ast.Starred(value=ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]))]):
            return layer.cls is SEQUENTIAL and not _names(loop.iter, ast.Load) <= {"range"}
    return False


def _may_be_plain(value: Value) -> bool:
    return isinstance(value, int | float | Unknown | None) and tensor_of(value, is_sure=False) is None


@lru_cache(2_000)
def _names(node: ast.AST | None, context: type[ast.expr_context]) -> set[str]:
    parts = ast.walk(node) if node else ()
    return {part.id for part in parts if type(part) is ast.Name and type(part.ctx) is context}
