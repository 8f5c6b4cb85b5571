"""Python's builtin functions and types."""

from __future__ import annotations

import ast
import builtins as python
from collections.abc import Callable

from inplacefix.analysis.interpreter import access, expressions, operators, protocol
from inplacefix.analysis.interpreter.classes import Class, Instance, Super, mro_of
from inplacefix.analysis.interpreter.constants import LIKELY, MISSING, PYTHON_ERRORS, SCALARS, UNLIKELY, Missing
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Object, Value, argument, key_of, known
from inplacefix.analysis.interpreter.functions import function_of
from inplacefix.analysis.interpreter.library import PROVIDED, provides
from inplacefix.analysis.interpreter.namespaces import Globals
from inplacefix.analysis.interpreter.natives import Cursor, Native
from inplacefix.analysis.interpreter.unknowns import Truth, Unknown, question


class BuiltinType(Native):
    def __init__(self, name: str, python_type: type | tuple[type, ...] | None, body: Body) -> None:
        super().__init__(name, body)
        self.python_type = python_type

    def item(self, frame: Frame, index: Value) -> Value:
        return self


def on_constants(name: str, function: Callable[..., Value]) -> Body:
    """Python's own function where all arguments are known, and an unknown result elsewhere."""

    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        values = flat = [known(frame, value) for value in args]
        if len(values) == 1 and name in ("min", "max", "prod"):
            flat = [known(frame, item) for item in protocol.listed(frame, values[0])]
            values = [flat]
        if not kwargs and all(type(value) in SCALARS for value in flat):
            try:
                return function(*values)
            except PYTHON_ERRORS:
                pass
        frame.observer.used(values)
        if name in ("min", "max"):  # of tensors, these give one of them
            tensors = [value for value in flat if isinstance(value, Object) and not isinstance(value, Unknown)]
            if tensors:
                frame.observer.guessed(frame, tensors[0], tensors)
                return tensors[0]
        return frame.state.unknown(name, key_of(values))

    return body


def _sequence(kind: Callable[[list[Value]], Value]) -> Body:
    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        items = protocol.listed(frame, args[0]) if args else []
        return kind([access.hashable(frame, item) for item in items] if kind in (set, frozenset) else items)

    return body


def make_dict(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    if args and isinstance(known(frame, args[0]), Unknown):
        return args[0]
    table: dict[Value, Value] = {}
    access.update(frame, table, *args[:1], **kwargs)
    return table


def _bool(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    value = argument(args, kwargs, 0, "x")
    return Truth(value, False) if isinstance(value, Unknown) else protocol.truth(frame, value)


def _converter(kind: type) -> Body:
    convert = on_constants(kind.__name__, kind)

    def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        value = argument(args, kwargs, 0, "x", "")
        keeps_identity = type(value) is Unknown or (kind is not float and getattr(value, "label", None))
        return value if keeps_identity and known(frame, value) is value else convert(frame, args, kwargs)

    return body


def _type(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    value = known(frame, argument(args, kwargs, 0, "object"))
    if isinstance(value, Instance):
        return value.cls
    return PROVIDED.get(f"builtins.{type(value).__name__}") or frame.state.unknown("type", key_of(value))


def _range(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    bounds = [known(frame, value) for value in args[:3]] or [0]
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
    length = frame.state.unknown_length
    if isinstance(start, int) and step == 1 and isinstance(stop, Object):
        stop = frame.count(stop, max(start, 0) + length)
    elif isinstance(stop, int) and step == -1 and isinstance(start, Object):
        start = frame.count(start, max(stop + length, 1))
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step:
        return range(start, stop, step)
    return [start if not done else frame.state.unknown("range", key_of(bounds), done) for done in range(length)]


_TYPES: dict[type, Body] = {
    **{kind: _sequence(kind) for kind in (list, tuple, set, frozenset)},
    **{kind: _converter(kind) for kind in (int, float, str)},
    dict: make_dict,
    bool: _bool,
    type: _type,
    range: _range,
    slice: lambda frame, args, kwargs: slice(*args[:3] or [None]),
    object: lambda frame, args, kwargs: Instance(frame, Class("object")),
}
PROVIDED.update({f"builtins.{kind.__name__}": BuiltinType(kind.__name__, kind, body) for kind, body in _TYPES.items()})
for _name in ("min", "max", "round", "divmod", "chr", "ord"):
    provides(f"builtins.{_name}")(on_constants(_name, getattr(python, _name)))


def _simple(name: str, count: int) -> Callable[[Callable[..., Value]], None]:
    """Register a builtin that takes `count` or more positional arguments, and their keywords."""

    def register(function: Callable[..., Value]) -> None:
        most = function.__code__.co_argcount - 1

        def body(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
            values = [*args, *kwargs.values()]
            is_known = count <= len(values) <= most
            return function(frame, *values) if is_known else frame.state.opaque(name).call(frame, args, kwargs)

        provides(f"builtins.{name}")(body)

    return register


_simple("len", 1)(protocol.length)
_simple("isinstance", 2)(protocol.is_instance)
_simple("reversed", 1)(lambda frame, value: protocol.iterate(frame, value)[::-1])
_simple("iter", 1)(lambda frame, value: Cursor(protocol.listed(frame, value), endless=isinstance(value, Unknown)))
_simple("globals", 0)(lambda frame: Globals(frame.namespace))
_simple("locals", 0)(lambda frame: dict(frame.variables))
_simple("vars", 1)(lambda frame, value: access.attribute(frame, value, "__dict__"))
_simple("pow", 2)(lambda frame, base, power: operators.binary(frame, "pow", base, power))
_simple("any", 1)(lambda frame, values: any(protocol.truth(frame, v, UNLIKELY) for v in protocol.listed(frame, values)))
_simple("all", 1)(lambda frame, values: all(protocol.truth(frame, v, LIKELY) for v in protocol.listed(frame, values)))
_simple("staticmethod", 1)(
    lambda frame, function: Native("static", lambda *call: protocol.call(call[0], function, *call[1:]))
)


@_simple("id", 1)
def _id(frame: Frame, value: Value) -> Value:
    frame.observer.escaped(value)  # the number stands for this very object
    return frame.state.unknown("id", key_of(value))


@_simple("abs", 1)
def _abs(frame: Frame, value: Value) -> Value:
    value = known(frame, value)
    return (
        abs(value)
        if isinstance(value, (int, float))
        else operators.unary(frame, "abs" if isinstance(value, Object) else "neg", value)
    )


@_simple("callable", 1)
def _callable(frame: Frame, value: Value) -> Value:
    value = known(frame, value)
    if isinstance(value, Instance):
        return value.cls.owner_of("__call__") is not None
    return question(True, value.key, "callable") if isinstance(value, Unknown) else isinstance(value, Object)


@_simple("issubclass", 2)
def _issubclass(frame: Frame, cls: Value, bases: Value) -> Value:
    if isinstance(cls, Class):
        return any(base in cls.mro for base in (bases if isinstance(bases, tuple) else [bases]))
    return question(False, key_of(cls), "issubclass", key_of(bases))


@_simple("getattr", 2)
def _getattr(frame: Frame, owner: Value, name: Value, default: Value | Missing = MISSING) -> Value:
    name = known(frame, name)
    if type(name) is not str:
        return owner.get_computed(frame, name) if isinstance(owner, Object) else frame.state.opaque(key_of(name))
    if default is not MISSING and not protocol.truth(frame, protocol.has_attribute(frame, owner, name)):
        return default
    found = access.attribute(frame, owner, name)
    if not isinstance(owner, Instance):
        frame.observer.chose(frame, found)
    return found


@_simple("setattr", 3)
def _setattr(frame: Frame, owner: Value, name: Value, value: Value) -> None:
    name = known(frame, name)
    protocol.set_attribute(frame, owner, name if type(name) is str else f"?{key_of(name)}", value)


@_simple("hasattr", 2)
def _hasattr(frame: Frame, owner: Value, name: Value) -> Value:
    name = known(frame, name)
    return protocol.has_attribute(frame, owner, name) if type(name) is str else frame.state.unknown("has", key_of(name))


@_simple("super", 0)
def _super(frame: Frame, cls: Value = None, receiver: Value = None) -> Value:
    method: Frame | None = frame
    while method is not None and not ((function := function_of(method)) and function.owner):
        method = method.closure
    if method and function and cls not in mro_of(receiver):
        cls, receiver = function.owner, method.receiver
    return Super(cls, receiver)


@_simple("enumerate", 1)
def _enumerate(frame: Frame, values: Value, start: Value = 0) -> Value:
    return list(enumerate(protocol.listed(frame, values), start if type(start) is int else 0))


@_simple("next", 1)
def _next(frame: Frame, source: Value, default: Value | Missing = MISSING) -> Value:
    value = source.special(frame, "__next__") if isinstance(source, Instance) else MISSING
    if value is MISSING:
        value = (source if isinstance(source, Cursor) else Cursor(protocol.listed(frame, source))).advance()
    if value is MISSING:
        return frame.state.opaque("next", key_of(source)) if default is MISSING else default
    return value


@_simple("sum", 1)
def _sum(frame: Frame, values: Value, total: Value = 0) -> Value:
    for value in protocol.listed(frame, values):
        total = operators.binary(frame, "add", total, value)
    return total


@_simple("filter", 2)
def _filter(frame: Frame, keep: Value, values: Value) -> Value:
    items = protocol.listed(frame, values)
    return [item for item in items if protocol.truth(frame, protocol.call(frame, keep, (item,), {}) if keep else item)]


@_simple("eval", 1)
def _eval(frame: Frame, text: Value) -> Value:
    """Names only, as in `eval(config["block"])`."""
    text = known(frame, text)
    if type(text) is str and len(text) < 100 and all(part.isidentifier() for part in text.split(".")):
        try:
            return expressions.evaluate(ast.parse(text, mode="eval").body, frame)
        except SyntaxError:
            pass
    frame.observer.called_unread(frame, frame.variables)
    return frame.state.opaque("eval", key_of(text))


def zipped(frame: Frame, args: Args, kwargs: Kwargs) -> list[tuple[Value, ...]]:
    sized = [len(value) for value in args if isinstance(value, (list, tuple, range))]
    columns = {i: protocol.listed(frame, value) for i, value in enumerate(args) if isinstance(value, Instance)}
    count = min([*sized, *map(len, columns.values())], default=None)
    count = count and min(count, 16)
    return list(zip(*[columns.get(i) or protocol.listed(frame, v, count) for i, v in enumerate(args)], strict=False))


provides("builtins.zip")(zipped)


@provides("builtins.map")
def _map(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    step = frame.step
    results = []
    for row in zipped(frame, args[1:], {}):
        frame.step = step
        results.append(protocol.call(frame, args[0], row, {}))
    return results


@provides("builtins.sorted")
def _sorted(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    items = protocol.listed(frame, argument(args, kwargs, 0, "iterable"))
    access.Method(items, "sort").call(frame, (), kwargs)
    return items
