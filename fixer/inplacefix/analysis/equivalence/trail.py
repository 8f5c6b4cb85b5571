"""Where a pass has been, where it lost sight of what was called, and what each callee did to its arguments."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from inplacefix.analysis.detection.entries import Entry
from inplacefix.analysis.equivalence.decorators import is_registered
from inplacefix.analysis.equivalence.options import Unbuilt
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.core import Frame, Namespace, Object, Value
from inplacefix.analysis.interpreter.functions import Function, function_of
from inplacefix.analysis.torch_model.module_containers import CONTAINERS
from inplacefix.analysis.torch_model.modules import Module

Line: TypeAlias = tuple[Path, int]


class LayerHolder(NamedTuple):
    """An attribute through which a layer can be reached."""

    attribute: str
    classes: frozenset[str]  # of the object that has it
    is_container: bool  # the layer is one of several under it


@dataclass(frozen=True)
class Callee:
    """A function, a method or a layer, described so that it is the same before and after an edit."""

    path: Path | None  # None for one of torch's layers
    name: str
    owner: str | None = None  # the class of its receiver
    holders: frozenset[LayerHolder] = frozenset()  # of a layer
    is_nested: bool = False
    is_shared: bool = False  # a decorator or an unread base class has it too, or it is a global layer
    is_given: bool = False  # a layer that its holder's constructor did not build

    @property
    def is_layer(self) -> bool:
        return self.owner is not None and self.name in ("forward", "__call__")

    def __str__(self) -> str:
        return self.owner if self.owner and self.is_layer else self.name


class CallRecord(NamedTuple):
    callee: Callee
    caller: Callee | None
    lines: range  # of the callee's definition
    entry: Entry | None  # that calls it with invented arguments
    is_invented: bool  # the pass began with it


class Trail:
    def __init__(self) -> None:
        self.line: Line | None = None  # of the statement under way
        self.blind: set[tuple[Path, int, str]] = set()  # where a name, or with "" a call, meant something unknown
        self.handed_over: set[str] = set()  # the functions and classes that code which was not followed can call
        self.guessed: set[Object] = set()
        self.owners: defaultdict[Object, list[tuple[Instance, str]]] = defaultdict(list)  # with their attributes for it
        self._latest: ast.stmt | None = None
        self._statements: dict[ast.stmt, Namespace] = {}  # those that ran
        self._loaded: dict[ast.stmt, Namespace] = {}  # those that made a global, whose inside is not watched
        self._effects: dict[tuple[Function | None, Instance | None], list[int]] = {}
        self._callers: set[tuple[Frame, Function]] = set()

    def reach(self, namespace: Namespace, node: ast.stmt) -> None:
        self._statements[node] = namespace
        self._latest, self.line = node, (namespace.path, node.lineno)

    def load(self, namespace: Namespace, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            (self._loaded if isinstance(node, ast.If) else self._statements)[node] = namespace

    def reached(self) -> set[tuple[Path, int, int]]:
        """The lines of the user's statements that ran."""
        headers = {
            (home.path, node.lineno, _header_end(node)) for node, home in self._statements.items() if home.is_users
        }
        return headers | {(home.path, node.lineno, node.end_lineno or 0) for node, home in self._loaded.items()}

    def lose_sight(self, name: str = "") -> None:
        if self._latest and self.line:
            path, first = self.line
            self.blind.update((path, line, name) for line in range(first, _header_end(self._latest) + 1))

    def guess(self, value: Value, options: Iterable[Value]) -> None:
        """The pass goes on with one layer or function, and so never sees the others called from here."""
        if isinstance(value, (Function, Class, Instance)):
            self.guessed.add(value)
            self.hand_over([option for option in options if option is not value])

    @contextmanager
    def walking(self, callee: Instance | Unbuilt) -> Iterator[None]:
        """Code that the pass does not run calls this object."""
        self.handed_over.add(callee.cls.name)
        yield

    def hand_over(self, value: Value, depth: int = 3) -> None:
        if isinstance(value, (Function, Class, Instance)):
            self.handed_over.add(value.cls.name if isinstance(value, Instance) else value.name)
        elif depth and isinstance(value, (Object, dict, list, tuple)):
            for part in (
                value.parts() if isinstance(value, Object) else value.values() if type(value) is dict else value
            ):
                self.hand_over(part, depth - 1)

    def note_call(self, frame: Frame, function: Function | None, receiver: Value, effect: int) -> None:
        self._effects.setdefault((function, receiver if isinstance(receiver, Instance) else None), []).append(effect)
        if function and function.namespace.is_users:
            self._callers.add((frame, function))
        if frame.caller and frame.caller.statement and function:
            self.reach(frame.caller.namespace, frame.caller.statement)

    def effects(self) -> dict[Callee, list[int]]:
        found: dict[Callee, list[int]] = {}
        for (function, receiver), effects in self._effects.items():
            found.setdefault(self._callee(function, receiver), []).extend(effects)
        return found

    def calls(self) -> set[CallRecord]:
        def caller_of(frame: Frame | None) -> Callee | None:
            while frame and not (frame.function and frame.namespace.is_users):
                frame = frame.caller
            return self._callee(function_of(frame), frame.receiver) if frame else None

        return {
            CallRecord(
                self._callee(function, frame.receiver),
                caller_of(frame.caller),
                range(function.node.lineno, (function.node.end_lineno or 0) + 1),
                _entry(function, frame.receiver),
                is_invented=frame.caller is not None and frame.caller.namespace is frame.state.project.nowhere,
            )
            for frame, function in self._callers
        }

    def holders(self, layer: Instance, depth: int = 4) -> Iterator[LayerHolder]:
        for owner, attribute in self.owners[layer]:
            if owner.cls.node is not None or owner.cls not in CONTAINERS.values():
                yield LayerHolder(attribute, frozenset(cls.name for cls in owner.cls.mro if cls.node), False)
            elif depth:
                outer = list(self.holders(owner, depth - 1)) or [LayerHolder("", frozenset(), True)]
                yield from (holder._replace(is_container=True) for holder in outer)

    def _is_given(self, layer: Module) -> bool:
        builders = [frame.receiver for frame in layer.built_at[0].stack()]
        return any(owner.cls.node and not any(owner is each for each in builders) for owner, _ in self.owners[layer])

    def _callee(self, function: Function | None, receiver: Value) -> Callee:
        instance = receiver if isinstance(receiver, Instance) else None
        home = function.namespace if function else instance and instance.cls.namespace
        callee = Callee(home.path if home else None, function.name if function else "forward")
        cls = instance.cls if instance else function and function.owner
        is_layer = instance is not None and callee.name in ("forward", "__call__")
        is_global = isinstance(instance, Module) and instance.is_global
        return Callee(
            callee.path,
            callee.name,
            cls.name if cls else None,
            frozenset(self.holders(instance)) if instance and is_layer else frozenset(),
            is_nested=bool(cls.closure if cls else function and function.closure),
            is_shared=is_global or bool(function and is_registered(function)) or bool(cls and cls.is_registered),
            is_given=isinstance(instance, Module) and is_layer and self._is_given(instance),
        )


def _entry(function: Function, receiver: Value) -> Entry | None:
    cls = receiver.cls if isinstance(receiver, Instance) else function.owner
    home = cls.namespace if cls else function.namespace
    is_callable = not (function.closure or function.is_property or function.name in ("__init__", "<lambda>"))
    if not (home and home.is_users and is_callable):
        return None
    return Entry(home.path, cls.name, function.name) if cls else Entry(home.path, function.name)


def _header_end(node: ast.stmt) -> int:
    body = getattr(node, "body", None)
    return max(node.lineno, body[0].lineno - 1) if body else node.end_lineno or 0
