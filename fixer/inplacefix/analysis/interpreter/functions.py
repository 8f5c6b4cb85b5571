"""The user's functions. Decorators that wrap one are applied at its first call; others are known by name."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import cached_property

from inplacefix.analysis.interpreter import protocol
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import Raised
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, name_of
from inplacefix.analysis.interpreter.natives import Bound, Cursor, Decorator, Native

PROPERTIES = frozenset({"property", "cached_property", "lazy_property", "abstractproperty"})
_BUILT_IN = PROPERTIES | {"staticmethod", "classmethod", "setter", "wraps"}
_MAX_DEPTH = 30
_MAX_RECURSION = 3
_SMALL_MODEL = 60  # in units of work


def decorator_name(decorator: ast.expr) -> str:
    """The last part of it."""
    named = decorator.func if isinstance(decorator, ast.Call) else decorator
    return named.attr if isinstance(named, ast.Attribute) else named.id if isinstance(named, ast.Name) else ""


def decorator_names(node: ast.AST) -> frozenset[str]:
    return frozenset(map(decorator_name, getattr(node, "decorator_list", ())))


class Function(Object):
    """`frame` is the one that defines it, and `closure` the one whose variables it sees."""

    def __init__(
        self, node: ast.FunctionDef | ast.Lambda, frame: Frame, closure: Frame | None, owner: Class | None = None
    ) -> None:
        self.node = node
        self.namespace = frame.namespace
        self.closure = closure
        self.owner = owner
        self.name = getattr(node, "name", "<lambda>")
        self.key = hash((owner.key, self.name)) if owner else frame.identity(self.name, is_nested=closure is not None)
        self.shared = closure is None
        self.decorators = decorator_names(node)
        self.is_property = not self.decorators.isdisjoint(PROPERTIES)
        self.class_name = owner.name if owner else closure.class_name if closure else None
        spec = node.args
        self.positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
        self.parameters = dict.fromkeys([*self.positional, *(parameter.arg for parameter in spec.kwonlyargs)])
        self.defaults = dict(zip(self.positional[::-1], spec.defaults[::-1], strict=False))
        self.defaults.update((p.arg, node) for p, node in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if node)
        self._constants: Kwargs = {
            name: node.value for name, node in self.defaults.items() if type(node) is ast.Constant
        }
        self._calls = 0  # under way
        self._captured: dict[str, Value] = {}
        if closure is not None and owner is None:  # `lambda x, i=i:` keeps the value of its own round
            self._captured = {name: self.namespace.evaluate(value, closure) for name, value in self.defaults.items()}

    def bind(self, frame: Frame, instance: Object | None, cls: Object) -> Value:
        if not self.decorators:
            return self if instance is None else Bound(self, instance)
        if "classmethod" in self.decorators:
            return Bound(self, cls)
        if instance is None or "staticmethod" in self.decorators:
            return self
        return self.call(frame, (instance,), {}) if self.is_property else Bound(self, instance)

    def get(self, frame: Frame, name: str) -> Value:
        return self.name if name in ("__name__", "__qualname__") else super().get(frame, name)

    def has(self, frame: Frame, name: str) -> Value:
        return name in ("__call__", "__name__")

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return name_of(cls).endswith(("Callable", "FunctionType"))

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        if not self.decorators:
            return self.run(frame, args, kwargs)
        if "contextmanager" in self.decorators:
            return _Manager(self, args, kwargs)
        with frame.state.modes(self):
            return self._wrapped(frame).call(frame, args, kwargs)

    def _wrapped(self, frame: Frame) -> Object:
        made = frame.state.scopes.setdefault(self, {})
        if not isinstance(wrapped := made.get("@"), Object):
            wrapped = made["@"] = Native(self.name, self.run)
            home = Frame(frame.state, self.namespace, {}, None)
            home.closure = self.closure
            for node in reversed(getattr(self.node, "decorator_list", ())):
                named = node.func if isinstance(node, ast.Call) else node
                if decorator_name(node) not in _BUILT_IN and _makes_wrapper(self.namespace.evaluate(named, home)):
                    result = protocol.call(home, self.namespace.evaluate(node, home), (wrapped,), {})
                    wrapped = made["@"] = result if isinstance(result, (Function, Native)) else wrapped
        return wrapped

    def parts(self) -> Iterable[Value]:
        """The variables around it that it mentions."""
        yield from self._captured.values()
        outer = self.closure
        while outer is not None:
            yield from (outer.variables[name] for name in self._mentioned if name in outer.variables)
            outer = outer.closure

    @cached_property
    def _mentioned(self) -> list[str]:
        return sorted({node.id for node in ast.walk(self.node) if type(node) is ast.Name} - self.parameters.keys())

    def run(self, caller: Frame, args: Args, kwargs: Kwargs, on_yield: Callable[[Value], None] | None = None) -> Value:
        state = caller.state
        receiver = args[0] if self.owner and args else None
        if (
            state.depth >= _MAX_DEPTH
            or state.work > state.budget
            or (self._calls and self._is_too_deep(caller, (*args, *kwargs.values())))
        ):
            state.ran_out |= state.depth >= _MAX_DEPTH or state.exhausted
            caller.observer.escaped(self)
            return state.opaque(self.key, "not followed").call(caller, args, kwargs)
        state.work += 1
        state.entered.add(self)
        frame = Frame(state, self.namespace, {}, caller)
        frame.function, frame.receiver, frame.given = self, receiver, (args, kwargs)
        frame.closure, frame.class_name, frame.on_yield = self.closure, self.class_name, on_yield
        frame.variables = self._variables(frame, args, kwargs)
        state.depth += 1
        self._calls += 1
        try:
            frame.observer.entered(frame)
            if isinstance(self.node, ast.Lambda):
                frame.result = self.namespace.evaluate(self.node.body, frame)
            else:
                self.namespace.execute(self.node.body, frame)
            frame.observer.left(frame)
        except Raised:
            if state.guarded or not state.decisions.overlooks(self.key, None, not state.decisions.conditions):
                raise
            return state.opaque(self.key, "raised").call(caller, args, kwargs)
        finally:
            state.depth -= 1
            self._calls -= 1
        return frame.result if frame.yielded is None else Cursor(frame.yielded)

    def named_arguments(self, args: Args, kwargs: Kwargs) -> Kwargs:
        """What a call passes, by parameter name; "*" holds the positional arguments left over."""
        named = dict(zip(self.positional, args, strict=False)) | kwargs
        return named | {"*": tuple(args[len(self.positional) :])} if len(args) > len(self.positional) else named

    def default(self, frame: Frame, name: str) -> Value:
        if name in self._constants:
            return self._constants[name]
        if name in self._captured:
            return self._captured[name]
        if frame.function is not self:
            frame = Frame(frame.state, self.namespace, {}, frame)
        made = frame.state.scopes.setdefault(self, {})  # every call gets the same list
        if name not in made:
            made[name] = self.namespace.evaluate(self.defaults[name], frame)
        return made[name]

    def _variables(self, frame: Frame, args: Args, kwargs: Kwargs) -> dict[str, Value]:
        spec = self.node.args
        variables = self._constants.copy()
        variables.update(zip(self.positional, args))  # noqa: B905 (the keyword makes every call slower)
        if spec.kwarg is None:
            variables.update(kwargs)
        else:
            rest: Kwargs = {}
            variables[spec.kwarg.arg] = rest
            for name, value in kwargs.items():
                (variables if name in self.parameters else rest)[name] = value
        if spec.vararg is not None:
            variables[spec.vararg.arg] = tuple(args[len(self.positional) :])
        for name in self.parameters:
            if name not in variables:
                is_optional = name in self.defaults
                variables[name] = self.default(frame, name) if is_optional else frame.state.opaque(self.key, name)
        return variables

    def _is_too_deep(self, caller: Frame, args: Args) -> bool:
        """A walk down a tree of objects ends by itself, so it may go deeper than a recursion on the same ones.

        Not so in the constructor of a large model, where such walks would use up the budget on first values.
        """
        is_costly = caller.state.work > _SMALL_MODEL and any(name_of(e.function) == "__init__" for e in caller.stack())

        def objects(values: Args) -> list[Value]:
            return [value for value in values[: bool(self.owner) if is_costly else None] if isinstance(value, Instance)]

        outer = [
            objects((*frame.given[0], *frame.given[1].values())) for frame in caller.stack() if frame.function is self
        ]
        return outer.count(objects(args)) >= _MAX_RECURSION or len(outer) >= (2 if is_costly else 3) * _MAX_RECURSION


def _makes_wrapper(decorator: Value) -> bool:
    """Whether it ends by returning a function of its own making, which calls the one that it was given."""
    if isinstance(decorator, Class):
        return _makes_wrapper(decorator.members.get("__call__"))
    if not isinstance(decorator, Function) or not decorator.namespace.is_users:
        return isinstance(decorator, Decorator)
    node: ast.AST = decorator.node
    given: set[str] = set()
    while isinstance(node, ast.FunctionDef) and isinstance(last := node.body[-1], ast.Return) and last.value:
        given.update(each.arg for each in node.args.args[:2])
        returned = {each.id for each in ast.walk(last.value) if type(each) is ast.Name}
        inner = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name in returned]
        if not inner:
            break
        node = inner[-1]
    match node:
        case ast.FunctionDef(body=[ast.Return(value=ast.Call(func=ast.Call()))]):  # `return torch.no_grad()(function)`
            return True
    calls = (each for each in ast.walk(node) if type(each) is ast.Call)
    return node is not decorator.node and any(getattr(each.func, "id", "") in given for each in calls)


class _Manager(Object):
    """A call of a `@contextmanager` function. The body of the `with` runs at its `yield`."""

    def __init__(self, function: Function, args: Args, kwargs: Kwargs) -> None:
        self._call = (function, args, kwargs)

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        function, args, kwargs = self._call
        with frame.state.modes(function):
            function.run(frame, args, kwargs, body)


def function_of(frame: Frame) -> Function | None:
    return frame.function if isinstance(frame.function, Function) else None
