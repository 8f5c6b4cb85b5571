"""The places from which a file is followed: its script, its modules' forwards, its training steps and losses."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from inplacefix.analysis.detection.reach import (
    calls_writer,
    hands_on_a_loss,
    leading_to_writes,
    runs_backward,
    writes_tensor,
)
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.core import Frame
from inplacefix.analysis.interpreter.functions import Function, decorator_names
from inplacefix.analysis.interpreter.makers import is_main_guard
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.analysis.torch_model.module_containers import SEQUENTIAL
from inplacefix.analysis.torch_model.modules import MODULE
from inplacefix.index.syntax import Nodes, last_name, owner_name
from inplacefix.sources.roots import is_package

_MAX_FACTORIES = 3
_NEVER_CALLED_DIRECTLY = frozenset({"property", "setter", "overload", "abstractmethod", "fixture", "contextmanager"})


class Standing(Enum):
    """What its file shows about an entry."""

    TRAINS = auto()  # it runs a backward, or a framework does
    UNCALLED = auto()
    CALLED = auto()  # so its callers show what it is given


@dataclass(frozen=True)
class Entry:
    """A script has no `name`, and a function no `method`, unless it is a factory, whose result is called."""

    path: Path
    name: str | None = None
    method: str | None = None
    standing: Standing = field(default=Standing.UNCALLED, compare=False)

    def __str__(self) -> str:
        return ".".join(filter(None, (self.name, self.method))) or "the script"


def entries_of(frame: Frame, namespace: SourceModule, is_thorough: bool) -> Iterator[Entry]:
    """Unless it is thorough, only those that can lead to a write in their own file."""
    file = _File(frame, namespace)
    wanted = None if is_thorough else leading_to_writes(namespace)
    if file.is_script() and (is_thorough or namespace.summary.backward_lines):
        yield Entry(namespace.path, standing=Standing.TRAINS)
    for node in _definitions(namespace.body):
        if wanted is not None and node.name not in wanted:
            continue
        if isinstance(node, ast.FunctionDef):
            yield from file.function_entries(node)
        elif isinstance(cls := namespace.get(frame, node.name), Class):
            yield from file.class_entries(node, cls)


def factory_entries(namespace: SourceModule) -> list[Entry]:
    """Functions such as `resnet18()`, which know the blocks that a class leaves open. Look-alikes count once."""
    classes = {node.name for node in namespace.body if isinstance(node, ast.ClassDef)}
    names = {each.name: each.names for each in namespace.summary.definitions}
    returning = {each.name for each in namespace.summary.definitions if each.returns_value}
    found: dict[frozenset[str], Entry] = {}
    writing = leading_to_writes(namespace)
    for node in namespace.body:
        if not isinstance(node, ast.FunctionDef) or node.name not in returning or node.name in namespace.summary.called:
            continue
        mentioned = frozenset(classes.intersection(names[node.name]))
        if node.name in writing and (mentioned or len(node.args.defaults) == len(node.args.args)):
            found.setdefault(mentioned, Entry(namespace.path, node.name, "forward"))
    return list(found.values())[:_MAX_FACTORIES]


def _definitions(body: Sequence[ast.stmt]) -> Iterator[ast.FunctionDef | ast.ClassDef]:
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node
        elif isinstance(node, (ast.If, ast.Try)) and not is_main_guard(node):
            handled = [line for handler in getattr(node, "handlers", ()) for line in handler.body]
            yield from _definitions([*node.body, *handled, *node.orelse])


class _File:
    def __init__(self, frame: Frame, namespace: SourceModule) -> None:
        self._frame = frame
        self._namespace = namespace

    def is_script(self) -> bool:
        namespace = self._namespace
        in_package = is_package(namespace.path.parent)
        for node in namespace.body:
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                continue
            is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
            does_work = is_call or isinstance(node, (ast.For, ast.While, ast.With, ast.AugAssign))
            if is_main_guard(node) or runs_backward(namespace, node) or (does_work and not in_package):
                return True
        return namespace.path.suffix == ".ipynb"

    def function_entries(self, node: ast.FunctionDef) -> Iterator[Entry]:
        is_helper = node.name.startswith("_") and self._is_used(node.name)
        takes_arguments = bool(node.args.args or node.args.posonlyargs or node.args.vararg or node.args.kwonlyargs)
        if not decorator_names(node).isdisjoint(_NEVER_CALLED_DIRECTLY):
            return
        if self._trains(node, None):
            yield Entry(self._namespace.path, node.name, standing=Standing.TRAINS)
        elif takes_arguments and not is_helper and writes_tensor(self._namespace, node):
            standing = Standing.CALLED if self._is_used(node.name) else Standing.UNCALLED
            yield Entry(self._namespace.path, node.name, standing=standing)
        elif not self._is_used(node.name) and self._passes_on(node.name, None):
            yield Entry(self._namespace.path, node.name)

    def class_entries(self, node: ast.ClassDef, cls: Class) -> Iterator[Entry]:
        path, is_module = self._namespace.path, MODULE in cls.mro
        if any(base.name in ("Function", "Optimizer") and base.node is None for base in cls.mro):
            return
        forward = cls.owner_of("forward")
        if is_module and forward and (forward.node or SEQUENTIAL in cls.mro):
            yield Entry(path, node.name, "forward")
        for name, method in cls.members.items():
            if not isinstance(method, Function) or not method.decorators.isdisjoint(_NEVER_CALLED_DIRECTLY):
                continue
            if name == "__init__" or (name == "forward" and is_module):
                continue
            is_called = name != "__call__" and self._is_used(name, "self.")
            if name == "training_step" or (self._trains(method.node, cls) and name != "backward"):
                yield Entry(path, node.name, name, Standing.TRAINS)
            elif is_called or (name.endswith("__") and name != "__call__"):
                continue
            elif (
                writes_tensor(self._namespace, method.node)
                or (is_module and _joins_layers(method, cls))
                or self._passes_on(name, cls)
            ):
                yield Entry(path, node.name, name)

    def _passes_on(self, name: str, cls: Class | None) -> bool:
        """Whether it is public, computes a result from arguments, and leaves the writing to something that it calls."""
        function = cls.members[name] if cls else self._namespace.get(self._frame, name)
        if not isinstance(function, Function) or (name.startswith("_") and name != "__call__"):
            return False
        required = [each for each in function.positional[cls is not None :] if each not in function.defaults]
        has_result = any(each.value for each in Nodes(function.node).of(ast.Return))
        return bool(required) and has_result and calls_writer(self._frame, function, cls)

    def _trains(self, node: ast.FunctionDef | ast.Lambda, cls: Class | None) -> bool:
        if runs_backward(self._namespace, node):
            return True
        name = getattr(node, "name", "")
        if "loss" not in " ".join(Nodes(node).names()).lower():
            return False
        function = cls.members.get(name) if cls else self._namespace.get(self._frame, name)
        return isinstance(function, Function) and hands_on_a_loss(self._frame, function, cls)

    def _is_used(self, name: str, prefix: str = "") -> bool:
        """Code that this file calls is judged with the arguments that it gets there."""
        return prefix + name in self._namespace.summary.called


def _joins_layers(method: Function, cls: Class) -> bool:
    """Whether it computes a result by a way of its own through the layers, as `forward` does."""
    nodes = Nodes(method.node)
    called = {last_name(call) for call in nodes.of(ast.Call) if owner_name(call.func) == "self"}
    layers = [name for name in called if not cls.owner_of(name)]
    return (
        bool(layers)
        and len(called) > 1
        and len(method.parameters) > 1
        and any(each.value for each in nodes.of(ast.Return))
    )
