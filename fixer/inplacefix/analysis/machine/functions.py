"""The user's functions. Decorators are recognised by name where they matter here, and otherwise left out."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from inplacefix.analysis.machine import expressions, statements
from inplacefix.analysis.machine.run import MAX_DEPTH, Frame
from inplacefix.analysis.machine.values import MISSING, Args, Bound, Cursor, Kwargs, Raised, Thing, Value, key_of

if TYPE_CHECKING:
    from inplacefix.analysis.machine.classes import Class
    from inplacefix.analysis.machine.namespaces import Namespace

_PROPERTIES = frozenset({"property", "cached_property", "lazy_property", "abstractproperty"})
_KEEPS_NOTHING = re.compile(
    r"^(property|setter|script\w*|export|ignore|unused|compile|wraps|override|final)$"
    r"|method$|grad|inference_mode|autocast|custom_[fb]wd|fp(16|32)|regist|doc|deprecat|jit|can_return_tuple"
)
_CALLS_NOTHING = _PROPERTIES | {"staticmethod", "classmethod", "no_grad", "enable_grad", "inference_mode", "script"}
_MAX_RECURSION = 3
# These cost much to follow and build no graph. The entries of their own file look at them.
_CHORE = re.compile(
    r"_?(init|initiali[sz]e|reset)_(weights?|parameters)|post_init|_?is_\w+_available|get_logger|_log_api_usage_once"
    r"|_check_and_adjust_\w+|\w*_pytree_node"
)
_CHORE_METHODS = (("GenerationConfig", "from_model_config"), ("PreTrainedModel", "can_generate"))


def decorator_names(node: ast.AST) -> frozenset[str]:
    """The last part of each decorator's name."""
    names = set()
    for decorator in getattr(node, "decorator_list", ()):
        named = decorator.func if isinstance(decorator, ast.Call) else decorator
        name = getattr(named, "attr", None) or getattr(named, "id", "")
        switched_off = any(getattr(value, "value", None) is False for value in getattr(decorator, "args", ()))
        names.add("no_grad" if name == "set_grad_enabled" and switched_off else name)
    return frozenset(names)


class Function(Thing):
    def __init__(
        self,
        node: ast.FunctionDef | ast.Lambda,
        namespace: Namespace,
        closure: Frame | None,
        owner: Class | None = None,
    ) -> None:
        self.node = node
        self.namespace = namespace
        self.closure = closure
        self.owner = owner
        self.name: str = getattr(node, "name", "<lambda>")
        self.key = hash((self.name, owner and owner.name))
        self.shared = closure is None
        self.decorators = decorator_names(node)
        self.grad_mode = _grad_mode(self.decorators)
        self._autocasts = _autocast_mode(node) if "autocast" in self.decorators else None
        self._is_chore = bool(_CHORE.fullmatch(self.name)) or (owner and owner.name, self.name) in _CHORE_METHODS
        self.is_registered = not self.decorators <= _CALLS_NOTHING  # a decorator may call it from anywhere
        self.is_property = not self.decorators.isdisjoint(_PROPERTIES)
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
            self._captured = {name: expressions.evaluate(value, closure) for name, value in self.defaults.items()}

    def bind(self, frame: Frame, instance: Value, cls: Value) -> Value:
        if not self.decorators:
            return self if instance is MISSING else Bound(self, instance)
        if "classmethod" in self.decorators:
            return Bound(self, cls)
        if instance is MISSING or "staticmethod" in self.decorators:
            return self
        return self.call(frame, (instance,), {}) if self.is_property else Bound(self, instance)

    def get(self, frame: Frame, name: str) -> Value:
        return self.name if name in ("__name__", "__qualname__") else super().get(frame, name)

    def has(self, frame: Frame, name: str) -> Value:
        return name in ("__call__", "__name__")

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return getattr(cls, "name", "").endswith(("Callable", "FunctionType"))

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        ledger = frame.run.ledger
        if not self.decorators and ledger is None:
            return self.run(frame, args, kwargs)
        if "contextmanager" in self.decorators:
            return _Manager(self, args, kwargs)
        if ledger is None:
            return self.run(frame, args, kwargs)
        is_wrapped = self.is_wrapped(frame) or (
            self.owner is not None and self.name in ledger.premises.hooks.keep_inputs
        )
        region = ledger.autocast_region
        if is_wrapped:
            ledger.called_unread(frame, (args[self.owner is not None :], kwargs))
        ledger.autocast_region = self.key if self.is_registered else region  # a decorator may switch it
        result = self.run(frame, args, kwargs)
        ledger.autocast_region = region
        if is_wrapped:
            ledger.called_unread(frame, result)
        return result

    def is_wrapped(self, frame: Frame) -> bool:
        """Whether a decorator gets to see its arguments and its result."""
        for node in getattr(self.node, "decorator_list", ()):
            home = Frame(frame.run, self.namespace, {}, None)
            named = node.func if isinstance(node, ast.Call) else node
            name = getattr(named, "attr", None) or getattr(named, "id", "")
            decorator = None if name in _CALLS_NOTHING | {"setter"} else expressions.evaluate(named, home)
            decorator = getattr(decorator, "function", decorator)
            own = decorator if isinstance(decorator, Function) and decorator.namespace.is_users else None
            if _wraps(own.node) if own else not _KEEPS_NOTHING.search(name):
                return True
        return False

    def parts(self) -> Iterable[Value]:
        """The variables around it that it mentions."""
        names = sorted({node.id for node in ast.walk(self.node) if type(node) is ast.Name} - self.parameters.keys())
        yield from self._captured.values()
        outer = self.closure
        while outer is not None:
            yield from (outer.variables[name] for name in names if name in outer.variables)
            outer = outer.closure

    def run(self, caller: Frame, args: Args, kwargs: Kwargs, on_yield: Callable[[Value], None] | None = None) -> Value:
        run = caller.run
        if self._is_chore and self.namespace.path != run.home:
            run.call_unread(caller, (args[self.owner is not None :], kwargs))
            return run.unknown(self.key, key_of(args))
        receiver = args[0] if self.owner and args else None
        if run.depth >= MAX_DEPTH or run.work > run.budget or (self._calls and self._is_too_deep(caller, receiver)):
            run.escape(self)
            return run.opaque(self.key, "not followed").call(caller, args, kwargs)
        run.work += 1
        run.entered.add(self)
        frame = Frame(run, self.namespace, {}, caller)
        frame.function, frame.receiver, frame.given = self, receiver, (args, kwargs)
        frame.closure, frame.class_name, frame.on_yield = self.closure, self.class_name, on_yield
        frame.variables = self._variables(frame, args, kwargs)
        tape = run.tape
        grad_enabled, autocast = tape.grad_enabled, tape.autocast
        if self._autocasts is not None:
            tape.autocast = self._autocasts
        if self.grad_mode is not None:
            tape.grad_enabled = self.grad_mode
        run.depth += 1
        self._calls += 1
        try:
            if isinstance(self.node, ast.Lambda):
                frame.result = expressions.evaluate(self.node.body, frame)
            else:
                if run.ledger:
                    run.ledger.trail.reach(self.namespace, self.node)
                statements.run_block(self.node.body, frame)
            if run.ledger:
                run.ledger.branches.leave(frame)
                run.ledger.trail.returned(frame, self, receiver, (args[receiver is not None :], kwargs), frame.result)
        except Raised:
            if run.guarded or run.decisions.conditions:
                raise
            return run.opaque(self.key, "raised").call(caller, args, kwargs)
        finally:
            run.depth -= 1
            self._calls -= 1
            tape.autocast = autocast
            if self.grad_mode is not None:
                tape.grad_enabled = grad_enabled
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
            frame = Frame(frame.run, self.namespace, {}, frame)
        made = frame.run.scopes.setdefault(self, {})  # every call gets the same list
        if name not in made:
            made[name] = expressions.evaluate(self.defaults[name], frame)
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
                variables[name] = self.default(frame, name) if is_optional else frame.run.opaque(self.key, name)
        return variables

    def _is_too_deep(self, caller: Frame | None, receiver: Value) -> bool:
        same = similar = 0
        while caller is not None:
            if caller.function is self:
                similar += 1
                same += caller.receiver is receiver
            caller = caller.caller
        return same >= _MAX_RECURSION or similar >= 2 * _MAX_RECURSION


class _Manager(Thing):
    """A call of a `@contextmanager` function. The body of the `with` runs at its `yield`."""

    def __init__(self, function: Function, args: Args, kwargs: Kwargs) -> None:
        self._call = (function, args, kwargs)

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        function, args, kwargs = self._call
        function.run(frame, args, kwargs, body)


def _wraps(decorator: ast.AST) -> bool:
    """One that only registers a function hands it back as it is."""
    nodes = list(ast.walk(decorator))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    returned = [node.value for node in nodes if isinstance(node, ast.Return)]
    is_called = any(getattr(node.func, "id", None) in parameters for node in nodes if isinstance(node, ast.Call))
    return is_called or not any(getattr(value, "id", None) in parameters for value in returned)


def _autocast_mode(node: ast.AST) -> bool:
    """On, unless the decorator is given a switch."""
    calls = [each for each in getattr(node, "decorator_list", ()) if "autocast" in ast.dump(each)]
    return not any(word in ast.dump(each) for each in calls for word in ("'enabled'", "value=False"))


def _grad_mode(decorators: frozenset[str]) -> bool | None:
    if any("no_grad" in name or "inference_mode" in name for name in decorators):
        return False
    return True if "enable_grad" in decorators else None
