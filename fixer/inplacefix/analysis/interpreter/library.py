"""Code that is not read: what the analysis implements in its place, by dotted name, and `External` for the rest."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache

from inplacefix.analysis.interpreter.constants import MISSING, Lean, Missing
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Object, Value, key_of, known
from inplacefix.analysis.interpreter.natives import NOT_IMPLEMENTED, Native

PROVIDED: dict[str, Value] = {}
RESOLVERS: dict[str, Callable[[str], Value | Missing]] = {}  # by top-level package; MISSING where they know nothing
NEVER_READ: set[str] = set()  # the packages that a model stands in for, even where the project has a namesake
MATCHERS: dict[str, Callable[[str], str | None]] = {}  # by module: a member that stands for all that fit a pattern

# Their results are never tensors.
_PLAIN_PACKAGES = frozenset({
    *sys.stdlib_module_names, "numpy", "scipy", "pandas", "sklearn", "skimage", "cv2", "PIL", "matplotlib", "seaborn",
    "tqdm", "wandb", "tensorboardX", "tensorflow", "keras", "jax", "flax", "paddle", "mxnet", "chainer", "mindspore",
    "packaging", "loguru", "rich", "h5py", "librosa", "networkx", "requests", "huggingface_hub", "pytest", "cupy",
}) - {"json", "pickle", "importlib", "copy", "argparse", "queue", "random"}  # fmt: skip


# These look at a tensor and let go of it.
_READERS = frozenset({
    *(f"builtins.{name}" for name in ("print", "format", "repr", "len", "isinstance", "hasattr", "round")),
    "builtins.any", "builtins.all",
    "int", "float", "bool", "str", "range", "type",
    "math", "warnings", "time", "os", "sys", "json",
})  # fmt: skip


class External(Object):
    """A module, function or class that is known by name alone."""

    shared = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.key = hash(name)
        self.is_plain = is_plain(name.partition(".")[0])
        self._members: dict[str, Value] = {}

    def get(self, frame: Frame, name: str) -> Value:
        value = self._members.get(name, MISSING)
        if value is MISSING:
            if name == "__dict__":
                return self
            value = self._members[name] = named(f"{self.name}.{name}")
        if type(value) is External and self in frame.state.scopes:  # `nn.MaskedLinear = MaskedLinear` adds a member
            return frame.state.scopes[self].get(name, value)
        return value.resolve(frame) if type(value) is Lazy else value

    def get_computed(self, frame: Frame, name: Value) -> Value:
        if match := self.name in MATCHERS and isinstance(name, Object) and MATCHERS[self.name](name.pattern):
            return self.get(frame, match)
        found = frame.state.opaque(self.key, key_of(name))
        found.origin = f"{self.name}.*"
        return found

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.observer.stored(frame, self, name, value)
        if isinstance(value, Object) and value.shared:
            frame.state.scopes.setdefault(self, {})[name] = value

    def has(self, frame: Frame, name: str) -> Value:
        return True

    def item(self, frame: Frame, index: Value) -> Value:
        index = known(frame, index)
        if type(index) is str and index.isidentifier() and not self.is_plain:
            return self.get(frame, index)
        return self if self.name.startswith("typing") else self.result(frame).item(frame, index)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return self.result(frame).call(frame, args, kwargs)

    def result(self, frame: Frame) -> Object:
        value = frame.state.unknown(self.key) if self.is_plain else frame.state.opaque(self.key)
        value.origin = self.name
        return value

    def truth(self, frame: Frame, lean: Lean) -> bool:
        return self.name != "typing.TYPE_CHECKING" and frame.state.unknown(self.key).truth(frame, lean)

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value | Missing:
        if isinstance(other, Object) and other.shared:
            return MISSING
        return frame.state.unknown(self.key).binary(frame, operator, other, reflected)


class Lazy(Object):
    """A provided value that needs a frame to be made."""

    def __init__(self, resolve: Callable[[Frame], Value]) -> None:
        self.resolve = resolve


def is_plain(package: str) -> bool:
    return package in _PLAIN_PACKAGES


def only_reads(name: str) -> bool:
    return name in _READERS or name.partition(".")[0] in _READERS


@cache
def provided_packages() -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in (*PROVIDED, *RESOLVERS))


def provides(*names: str) -> Callable[[Body], Body]:
    """A decorator that stands a native function in for these dotted names."""

    def register(body: Body) -> Body:
        PROVIDED.update((name, Native(name, body)) for name in names)
        return body

    return register


@cache
def named(name: str) -> Value:
    value: Value | Missing = PROVIDED.get(name, MISSING)
    resolver = RESOLVERS.get(name.partition(".")[0])
    if value is MISSING and resolver:
        value = resolver(name)
    return External(name) if value is MISSING else value


def provided(module: Value, name: str) -> Value | Missing:
    """What `from module import *` is known to bring."""
    value = named(f"{module.name}.{name}") if isinstance(module, External) and not name.islower() else MISSING
    return MISSING if isinstance(value, (External, Lazy)) else value


def builtin(name: str) -> Value:
    if name == "NotImplemented":
        return NOT_IMPLEMENTED
    is_pythons = hasattr(sys.modules["builtins"], name)
    return named(f"builtins.{name}" if is_pythons else f"undefined.{name}")


def first_argument(frame: Frame, args: Args, kwargs: Kwargs) -> Value:
    return args[0] if args else next(iter(kwargs.values()), frame.state.opaque("no argument", key_of(args)))


def constant(value: Value) -> Body:
    return lambda frame, args, kwargs: value
