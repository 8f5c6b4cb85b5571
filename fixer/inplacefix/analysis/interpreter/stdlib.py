"""The parts of the standard library, and of small helper packages, that models are built with."""

from __future__ import annotations

import collections.abc
import contextlib
import copy
import fnmatch
import itertools
import math
from collections.abc import Callable, Iterable

from inplacefix.analysis.interpreter import access, operators, protocol
from inplacefix.analysis.interpreter.builtins import BuiltinType, make_dict, on_constants, zipped
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import MAX_ITEMS, Raised
from inplacefix.analysis.interpreter.core import (
    Args,
    Body,
    Frame,
    Kwargs,
    Object,
    Value,
    argument,
    key_of,
    known,
    name_of,
)
from inplacefix.analysis.interpreter.library import PROVIDED, constant, first_argument, provides
from inplacefix.analysis.interpreter.natives import Bound, Cursor

NAMESPACE = Class("argparse.Namespace")

for _name in ("sqrt", "ceil", "floor", "log", "log2", "exp", "gcd", "prod"):
    provides(f"math.{_name}")(on_constants(_name, getattr(math, _name)))
provides("fnmatch.fnmatch", "fnmatch.fnmatchcase")(on_constants("fnmatch", fnmatch.fnmatchcase))
PROVIDED.update(
    {"math.pi": math.pi, "math.inf": math.inf, "math.e": math.e, "numpy.pi": math.pi, "numpy.newaxis": None}
)
PROVIDED.update({"argparse.Namespace": NAMESPACE, "types.SimpleNamespace": NAMESPACE})
for _name in ("Iterable", "Sequence", "Mapping", "MutableMapping", "Callable", "Sized", "Collection"):
    for _module in ("collections", "collections.abc", "typing", "torch._six.container_abcs"):
        PROVIDED[f"{_module}.{_name}"] = BuiltinType(_name, getattr(collections.abc, _name), constant(None))
for _name, _kind in {"List": list, "Tuple": tuple, "Dict": dict}.items():
    PROVIDED[f"typing.{_name}"] = PROVIDED[f"builtins.{_kind.__name__}"]
PROVIDED["numbers.Number"] = PROVIDED["numbers.Real"] = BuiltinType("float", (int, float), constant(None))
PROVIDED["collections.OrderedDict"] = BuiltinType("OrderedDict", dict, make_dict)
PROVIDED["tqdm.trange"] = PROVIDED["tqdm.auto.trange"] = PROVIDED["six.moves.range"] = PROVIDED["builtins.range"]
PROVIDED["undefined.xrange"] = PROVIDED["builtins.range"]
provides("tqdm.tqdm", "tqdm.auto.tqdm", "tqdm.notebook.tqdm", "tqdm.autonotebook.tqdm", "rich.progress.track")(
    lambda frame, args, kwargs: args[0] if args else frame.state.unknown("tqdm")
)
provides("typing.cast")(lambda frame, args, kwargs: argument(args, kwargs, 1, "val"))
provides("functools.wraps")(
    constant(PROVIDED.setdefault("functools.identity", BuiltinType("identity", None, first_argument)))
)
provides("functools.update_wrapper")(first_argument)
provides("types.MethodType")(
    lambda frame, args, kwargs: Bound(args[0], args[1]) if len(args) == 2 and isinstance(args[0], Object) else None
)
provides("inspect.isclass")(lambda frame, args, kwargs: isinstance(first_argument(frame, args, kwargs), Class))
provides("collections.deque")(lambda frame, args, kwargs: protocol.listed(frame, args[0]) if args else [])
provides("itertools.cycle")(lambda frame, args, kwargs: Cursor(protocol.listed(frame, args[0] if args else ()), True))
provides("itertools.count")(lambda frame, args, kwargs: range(MAX_ITEMS))
provides("itertools.zip_longest")(zipped)


class Partial(Object):
    def __init__(self, function: Value, args: Args, kwargs: Kwargs, made_in: Frame) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.key = key_of(function)
        self.made_at = (made_in, made_in.step)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        result = protocol.call(frame, self.function, (*self.args, *args), self.kwargs | kwargs)
        if isinstance(result, Object):
            result.took_keywords(self.kwargs.keys() - kwargs.keys(), self.made_at)
        return result

    def parts(self) -> Iterable[Value]:
        return self.function, self.args, self.kwargs

    def get(self, frame: Frame, name: str) -> Value:
        return {"func": self.function, "keywords": self.kwargs, "args": self.args}.get(name) or super().get(frame, name)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return name_of(cls).endswith(("partial", "Callable"))


@provides("contextlib.suppress")
class _Suppress(Object):
    def __init__(self, frame: Frame, args: Args, kwargs: Kwargs) -> None:
        pass

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        frame.state.guarded += 1
        with contextlib.suppress(Raised):
            body(None)
        frame.state.guarded -= 1


class _Chain(BuiltinType):
    def get(self, frame: Frame, name: str) -> Value:
        return BuiltinType(
            name, None, lambda frame, args, kwargs: self.call(frame, protocol.listed(frame, args[0]), {})
        )


def _chain(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return [item for part in args for item in protocol.listed(frame, part)][: MAX_ITEMS * 4]


PROVIDED["itertools.chain"] = _Chain("chain", None, _chain)


@provides("functools.partial")
def _partial(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return Partial(args[0] if args else None, args[1:], kwargs, frame)


@provides("functools.reduce")
def _reduce(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    total, *rest = [*args[2:3], *protocol.listed(frame, argument(args, kwargs, 1, "sequence"))] or [None]
    step = frame.step
    for value in rest:
        frame.step = step
        total = protocol.call(frame, args[0], (total, value), {})
    return total


def _operator(name: str, apply: Callable[[Frame, str, Value, Value], Value]) -> Body:
    return lambda frame, args, kwargs: apply(frame, name, *args) if len(args) == 2 else None


for _name in ("add", "sub", "mul", "truediv", "matmul"):
    provides(f"operator.{_name}")(_operator(_name, operators.binary))
    provides(f"operator.i{_name}")(_operator(_name, operators.augmented))


@provides("itertools.repeat")
def _repeat(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return list(args[:1]) * frame.count(args[1]) if len(args) > 1 else Cursor(args[:1], endless=True)


@provides("itertools.product")
def _product(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return list(itertools.islice(itertools.product(*[protocol.listed(frame, part) for part in args]), MAX_ITEMS))


@provides("itertools.islice")
def _islice(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return access.item(frame, protocol.listed(frame, args[0]), slice(*args[1:4])) if len(args) > 1 else []


@provides("itertools.pairwise")
def _pairwise(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return list(itertools.pairwise(protocol.listed(frame, first_argument(frame, args, kwargs))))


@provides("collections.defaultdict")
def _defaultdict(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    table = access.DefaultDict()
    table.factory = args[0] if args else None
    access.update(frame, table, *args[1:2], **kwargs)
    return table


@provides("collections.namedtuple")
def _namedtuple(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    fields = argument(args, kwargs, 1, "field_names", ())
    names = fields.replace(",", " ").split() if type(fields) is str else protocol.listed(frame, fields)
    cls = Class(str(argument(args, kwargs, 0, "typename")))
    cls.is_record, cls.container = True, tuple
    cls.members["_fields"] = cls.own_fields = tuple(name for name in names if type(name) is str)
    cls.method("_replace")(_replace)
    return cls


@provides("dataclasses.field")
def _field(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    if "default_factory" in kwargs:
        return protocol.call(frame, kwargs["default_factory"], (), {})
    return kwargs["default"] if "default" in kwargs else frame.state.opaque("field")


@provides("easydict.EasyDict", "addict.Dict", "munch.Munch", "yacs.config.CfgNode", "ml_collections.ConfigDict")
def _attribute_dict(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    table = make_dict(frame, args, kwargs)
    return (
        NAMESPACE.call(frame, (), {k: v for k, v in table.items() if type(k) is str}) if type(table) is dict else table
    )


@provides("importlib.import_module")
def _import_module(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    name = known(frame, argument(args, kwargs, 0, "name"))
    if type(name) is not str:
        return frame.state.opaque("module", key_of(name))
    return frame.state.project.module(frame, name.lstrip("."), len(name) - len(name.lstrip(".")))


@provides("copy.copy")
def _copy(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    value = first_argument(frame, args, kwargs)
    if isinstance(value, Instance):
        twin = copy.copy(value)
        twin.attributes = dict(value.attributes)
        frame.observer.duplicated(twin, value)
        return twin
    return copy.copy(value) if isinstance(value, (list, dict, set)) else value


@provides("dataclasses.replace")
def _replace(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    twin = _copy(frame, args[:1], {})
    if isinstance(twin, Instance):
        twin.attributes.update(kwargs)
        twin.payload = twin.payload and tuple(twin.attributes.values())
    return twin


@provides("copy.deepcopy")
def _deepcopy(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    copies: dict[int, Value] = {}

    def duplicate(value: Value) -> Value:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, Instance):
            twin = copies[id(value)] = copy.copy(value)
            frame.state.serial += 1
            twin.key = hash((value.key, frame.state.serial))
            frame.observer.duplicated(twin, value)
            vars(twin).update(attributes=duplicate(value.attributes), payload=duplicate(value.payload))
        elif isinstance(value, (dict, list)):
            container = copies[id(value)] = copy.copy(value)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                container[key] = duplicate(item)
        elif isinstance(value, Object):
            copies[id(value)] = value.duplicate(frame)
        else:
            return tuple([duplicate(item) for item in value]) if isinstance(value, tuple) else value
        return copies[id(value)]

    return duplicate(first_argument(frame, args, kwargs))
