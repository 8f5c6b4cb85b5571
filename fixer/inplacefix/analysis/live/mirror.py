"""Live objects as the interpreter's values. Nothing of the model is called; what cannot be read becomes opaque."""

from __future__ import annotations

import ast
import copy
import functools
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from inplacefix.analysis.interpreter import library
from inplacefix.analysis.interpreter.classes import Class
from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Args, Frame, Importer, Kwargs, Value
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.namespaces import SourceModule
from inplacefix.analysis.interpreter.natives import Bound
from inplacefix.analysis.interpreter.stdlib import Partial
from inplacefix.analysis.live.code import LiveCode
from inplacefix.analysis.live.settling import settled
from inplacefix.analysis.torch_model.modules import MODULE, Module
from inplacefix.analysis.torch_model.opaque import Opaque
from inplacefix.analysis.torch_model.tensor import fresh
from inplacefix.findings import Role

_MOST_ITEMS = 500
_DESCRIPTORS = {staticmethod: "__func__", classmethod: "__func__", property: "fget"}
_DEFINED = ast.parse("class Live: ...").body[0]


@dataclass(frozen=True)
class Variant:
    """How a model is to differ from the live one, by the `id` of its layers."""

    flags_off: frozenset[int] = frozenset()
    classes: Mapping[int, type] = field(default_factory=dict)
    is_hooked: bool = False  # every layer has a full backward hook


class MirroredLayer(Module):
    """Its key is the `id` of the live one."""

    was_called = False
    settings: Mapping[str, object] = MappingProxyType({})  # the attributes that no method assigns

    def get(self, frame: Frame, name: str) -> Value:
        self.was_called |= name == "forward"
        return super().get(frame, name)

    def set(self, frame: Frame, name: str, value: Value) -> None:
        self.settings = {other: each for other, each in self.settings.items() if other != name}
        super().set(frame, name, value)


class Mirror:
    """For one pass. Keys come from the live objects, so that they are the same in the passes that are compared."""

    def __init__(
        self, frame: Frame, code: LiveCode, variant: Variant, assigned: Set[str], classes: Set[type], named: Set[str]
    ) -> None:
        """`classes` are those of the layers, and their ancestors. Calling the model may use the `named` methods."""
        classes = {*classes, *(base for each in variant.classes.values() for base in each.__mro__)}
        self._mixins = {each for each in classes if not _is_modelled(each.__module__)}
        self.layers: list[MirroredLayer] = []
        self._frame, self._code, self._variant = frame, code, variant
        self._assigned, self._named_methods = assigned, named
        self._torch: Any = sys.modules["torch"]
        self._values: dict[int, tuple[object, Value]] = {}  # each keeps its object, and so its id
        self._namespaces: dict[tuple[int, Path], _LiveNamespace] = {}

    def of(self, live: Any) -> Value:
        if type(live) in (bool, int, float, str, bytes, type(None), type(...)):
            return live  # type: ignore[no-any-return]
        if id(live) not in self._values:
            self._keep(live, Opaque(id(live)))
            if (value := self._value(live)) is not MISSING:
                self._keep(live, value)
        return self._values[id(live)][1]

    def _keep(self, live: object, value: Value) -> None:
        self._values[id(live)] = (live, value)

    def _value(self, live: Any) -> Value | Missing:
        kind, torch = type(live), self._torch
        if issubclass(kind, torch.nn.Module):
            return self._layer(live)
        if issubclass(kind, torch.Tensor):
            dtype = str(live.dtype).removeprefix("torch.")
            role = Role.PARAMETER if isinstance(live, torch.nn.Parameter) else Role.BUFFER
            return fresh(id(live), None if dtype == "float32" else dtype, role)
        if kind in (tuple, torch.Size, list) and len(live) <= _MOST_ITEMS:
            return list(map(self.of, live)) if kind is list else tuple(map(self.of, live))
        if kind in (dict, OrderedDict) and len(live) <= _MOST_ITEMS and all(type(key) in (str, int) for key in live):
            return {key: self.of(value) for key, value in live.items()}
        if issubclass(kind, Enum) and issubclass(kind, str | int):
            return self.of(live.value)
        if kind is torch.dtype:
            return library.named(str(live))
        if kind is MethodType:
            return Bound(self._callable(live.__func__), self.of(live.__self__))
        if kind is functools.partial:
            keywords = {name: self.of(value) for name, value in live.keywords.items()}
            return Partial(self.of(live.func), list(map(self.of, live.args)), keywords, self._frame)
        if issubclass(kind, ModuleType):
            return self._named(live.__name__) if _is_modelled(live.__name__) else self._namespace(vars(live), Path())
        if not issubclass(kind, type | FunctionType | BuiltinFunctionType):
            return MISSING
        home, name = str(live.__module__), live.__name__
        if _is_modelled(home) and getattr(sys.modules.get(home), name, None) is live:
            found = self._named(f"{home}.{name}")
            if isinstance(found, Class) or not (isinstance(live, type) and issubclass(live, torch.nn.Module)):
                return found
        return self._class(live) if isinstance(live, type) else self._function(live, None)

    def _named(self, name: str) -> Value:
        found = library.named(name.replace("torch._C._nn.", "torch.nn.functional.").removeprefix("_"))
        return found.resolve(self._frame) if isinstance(found, library.Lazy) else found

    def _callable(self, live: object) -> Function | Opaque:
        found = self.of(live)
        return found if isinstance(found, Function) else Opaque(id(live))

    def _layer(self, live: Any) -> Value | Missing:
        cls = self.of(self._variant.classes.get(id(live), type(live)))
        if not isinstance(cls, Class):
            return MISSING
        layer = MirroredLayer(self._frame, cls)
        self._keep(live, layer)
        self.layers.append(layer)
        own = {name: value for name, value in vars(live).items() if name not in _bookkeeping(self._torch.nn.Module)}
        for name, value in (*own.items(), *live._parameters.items(), *live._buffers.items(), *live._modules.items()):
            layer.attributes[name] = self.of(value)
        layer.key, layer.buffer_names = id(live), tuple(live._buffers.keys())
        layer.has_backward_hooks = self._variant.is_hooked
        if id(live) in self._variant.flags_off:
            layer.attributes["inplace"] = False
        layer.settings = {name: each for name, each in layer.attributes.items() if name not in self._assigned}
        # Torch refuses a write to what a layer with such a hook takes or gives, so no other hook counts on seeing one.
        if not (live._backward_hooks and live._is_full_backward_hook):
            layer.hooks = (*self._hooks(live, "forward_pre", True), *self._hooks(live, "forward", False))
        return layer

    def _hooks(self, live: Any, kind: str, is_before: bool) -> list[tuple[bool, Value]]:
        everywhere = getattr(self._torch.nn.modules.module, f"_global_{kind}_hooks", {})
        with_keywords = getattr(live, f"_{kind}_hooks_with_kwargs", ())
        hooks = (*everywhere.items(), *getattr(live, f"_{kind}_hooks").items())
        return [(is_before, Opaque(id(hook)) if key in with_keywords else self.of(hook)) for key, hook in hooks]

    def _class(self, live: type) -> Value | Missing:
        is_plain = not issubclass(live, self._torch.nn.Module | self._torch.autograd.Function)
        if is_plain and live not in self._mixins:
            return MISSING
        ancestors = [base for each in live.__mro__[1:] if isinstance(base := self.of(each), Class)]
        cls = Class(live.__name__, ancestors)
        order = [each for base in ancestors for each in (base.mro if base.node is None else [base])]
        cls.mro = [cls, *reversed(dict.fromkeys(reversed(order)))]
        assert isinstance(_DEFINED, ast.ClassDef)
        cls.node, cls.key = _DEFINED, hash((live.__module__, live.__qualname__))
        self._keep(live, cls)
        # Without its constructor the proof asks only about the layers that it has, not those that it could have had.
        for name, member in vars(live).items():
            is_code = type(member) is FunctionType or type(member) in _DESCRIPTORS
            if is_code and is_plain and name not in self._named_methods:  # transformers' `generate` would take minutes
                cls.members |= {} if name.startswith("__") else {name: _UnreadMethod(id(member))}
            elif is_code and name != "__init__":
                cls.members[name] = self._method(member, cls)
            elif not name.startswith("__"):
                cls.members[name] = self.of(member)
        return cls

    def _method(self, member: object, cls: Class) -> Value:
        kind = type(member)
        function = self._function(getattr(member, _DESCRIPTORS[kind]) if kind in _DESCRIPTORS else member, cls)
        if not isinstance(function, Function):
            return _UnreadMethod(id(member))
        if kind in _DESCRIPTORS:
            function.decorators, function.is_property = frozenset([kind.__name__]), kind is property
        return function

    def _function(self, live: Any, owner: Class | None) -> Value | Missing:
        written = self._code.written(live) if type(live) is FunctionType else None
        if written is None:
            return MISSING
        state = self._frame.state
        home = Frame(state, self._namespace(live.__globals__, written.path), {}, None)
        function = _LiveFunction(written.node, home, None, owner)
        function.key = hash((live.__module__, live.__qualname__, live.__code__.co_firstlineno))
        function.decorators, function.is_property = frozenset(), False  # they have been applied
        if owner is None:
            self._keep(live, function)
        defaults = dict(zip(function.positional[::-1], (live.__defaults__ or ())[::-1], strict=False))
        function.take_defaults({name: self.of(each) for name, each in (defaults | (live.__kwdefaults__ or {})).items()})
        for name, cell in zip(live.__code__.co_freevars, live.__closure__ or (), strict=True):
            try:
                home.variables[name] = self.of(cell.cell_contents)
            except ValueError:  # not assigned yet
                home.variables[name] = Opaque(id(cell))
        function.closure = home
        state.scopes[function] = home.variables | function.given  # the proof looks here for what it has kept
        home.variables = state.scopes[function]
        return function

    def _namespace(self, variables: dict[str, Any], path: Path) -> _LiveNamespace:
        key = (id(variables), path)
        if key not in self._namespaces:
            text = self._code.texts.get(path, "")
            self._namespaces[key] = found = _LiveNamespace(self._frame.state.project, path, text, variables, self)
            scopes = self._frame.state.scopes  # cells and revised methods share their globals
            scopes[found] = next(
                (scopes[each] for (at, _), each in self._namespaces.items() if at == key[0] and each is not found), {}
            )
        return self._namespaces[key]


class _LiveFunction(Function):
    def take_defaults(self, values: dict[str, Value]) -> None:
        self.given = self._constants = values
        self._twins: dict[ast.AST, Function] = {}

    def run(self, caller: Frame, args: Args, kwargs: Kwargs, on_yield: Callable[[Value], None] | None = None) -> Value:
        """A layer runs the method as it is for that layer's settings."""
        twin = copy.copy(self)
        if self.owner and args and isinstance(args[0], MirroredLayer) and isinstance(self.node, ast.FunctionDef):
            twin.node = settled(self.node, args[0].settings)
        return Function.run(self._twins.setdefault(twin.node, twin), caller, args, kwargs, on_yield)


class _UnreadMethod(Opaque):
    def bind(self, frame: Frame, instance: Any, cls: Any) -> Value:
        return self if instance is None else Bound(Opaque(self.key), instance)


class _LiveNamespace(SourceModule):
    """Its globals are the live ones, whatever has replaced them since the import."""

    def __init__(self, project: Importer, path: Path, text: str, variables: dict[str, Any], mirror: Mirror) -> None:
        super().__init__(project, path, True, text)
        self.key = id(variables)
        self._variables, self._mirror = variables, mirror

    def find(self, frame: Frame, name: str) -> Value | Missing:
        scope = frame.state.scopes[self]
        if name not in scope and name in self._variables:
            scope[name] = self._mirror.of(self._variables[name])
        return scope.get(name, MISSING)

    def get(self, frame: Frame, name: str) -> Value:
        found = self.find(frame, name)
        return frame.state.opaque(self.key, name) if found is MISSING else found


def _is_modelled(module: str) -> bool:
    """The analysis knows these by name."""
    package = module.partition(".")[0]
    return package != "__main__" and (
        package in ("torch", "einops", *sys.stdlib_module_names) or library.is_plain(package)
    )


@functools.cache
def _bookkeeping(module_class: Any) -> frozenset[str]:
    """The attributes that every module has. Each pass begins in training mode."""
    return frozenset(vars(module_class()))


def is_readable(layer: Module, frame: Frame) -> bool:
    forward = layer.attributes.get("forward") or layer.cls.find(frame, "forward")
    return MODULE in layer.cls.mro and not isinstance(getattr(forward, "function", forward), Opaque)
