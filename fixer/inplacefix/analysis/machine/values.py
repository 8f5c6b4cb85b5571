"""The interpreter's values: Python's own constants and containers stand for themselves, the rest are `Thing`s."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inplacefix.analysis.machine.run import Frame

Value = Any
Args = Sequence[Value]
Kwargs = dict[str, Value]
Body = Callable[["Frame", Args, Kwargs], Value]

MISSING: Value = object()
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
MAX_ITEMS = 256  # longer sequences are cut, so that `[0] * 10**9` costs nothing

# Which way a branch should go when its condition is unknown. Negating a hint negates its sign.
NO_HINT, RATHER, MUST = 0, 1, 2


class Raised(Exception):
    """The interpreted program raises."""


class Thing:
    """A value with behaviour of its own. Whatever a subclass leaves out gives an unknown result."""

    key = 0  # the same in every run and after an edit; questions about a value are remembered under it
    shared = False  # holds nothing that belongs to one run

    def get(self, frame: Frame, name: str) -> Value:
        return frame.run.unknown(self.key, name)

    def get_computed(self, frame: Frame, name: Value) -> Value:
        """`getattr` with a name that is not known."""
        frame.run.call_unread(frame, self)
        # A name made from an unknown index most likely means what was stored under such a name.
        stored = (getattr(self, "attributes", None) or {}).get(f"?{key_of(name)}", MISSING)
        return frame.run.opaque(self.key, key_of(name)) if stored is MISSING else stored

    def set(self, frame: Frame, name: str, value: Value) -> None:
        frame.run.escape(value)

    def has(self, frame: Frame, name: str) -> Value:
        return frame.run.unknown(self.key, "has", name)

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        frame.run.call_unread(frame, (self, args, kwargs))
        return frame.run.unknown(self.key, key_of(args))

    def bind(self, frame: Frame, instance: Value, cls: Value) -> Value:
        """This value as found on a class, through `instance` unless that is MISSING."""
        return self

    def item(self, frame: Frame, index: Value) -> Value:
        return frame.run.unknown(self.key, "item", key_of(index))

    def set_item(self, frame: Frame, index: Value, value: Value) -> None:
        frame.run.escape(value)

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        """What iteration gives. `count` is how many the program expects, if it shows."""
        size = frame.run.count(self.length(frame), count)
        return [self.item(frame, index) for index in range(size)]

    def length(self, frame: Frame) -> Value:
        return frame.run.unknown(self.key, "len")

    def contains(self, frame: Frame, value: Value) -> Value:
        return frame.run.unknown(self.key, "in", key_of(value))

    def truth(self, frame: Frame, hint: int) -> bool:
        return True

    def unary(self, frame: Frame, operator: str) -> Value:
        return frame.run.unknown(self.key, operator)

    def binary(self, frame: Frame, operator: str, other: Value, reflected: bool) -> Value:
        """Arithmetic and comparisons, by their dunder names without the underscores."""
        return NotImplemented

    def augment(self, frame: Frame, operator: str, other: Value) -> Value:
        return NotImplemented

    def within(self, frame: Frame, body: Callable[[Value], None]) -> None:
        """Run the body of a `with` statement, giving it the value after `as`."""
        body(self)

    def is_instance(self, frame: Frame, cls: Value) -> Value:
        return False

    def parts(self) -> Iterable[Value]:
        """What it holds, and so shows to whoever is given it."""
        return ()

    def known(self, frame: Frame) -> Value:
        """The constant that this stands for in this run, or itself."""
        return self


class Native(Thing):
    """A function that the analysis implements itself."""

    shared = True

    def __init__(self, name: str, body: Body) -> None:
        self.name = name
        self.key = hash(name)
        self.body = body

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return self.body(frame, args, kwargs)

    def get(self, frame: Frame, name: str) -> Value:
        return self.name.rpartition(".")[2] if name == "__name__" else super().get(frame, name)


class NativeMethod(Native):
    def bind(self, frame: Frame, instance: Value, cls: Value) -> Value:
        return self if instance is MISSING else Bound(self, instance)


class NativeProperty(Native):
    def bind(self, frame: Frame, instance: Value, cls: Value) -> Value:
        return self if instance is MISSING else self.body(frame, (instance,), {})


class Bound(Thing):
    def __init__(self, function: Thing, receiver: Value) -> None:
        self.function = function
        self.receiver = receiver
        self.key = function.key

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return self.function.call(frame, (self.receiver, *args), kwargs)

    def parts(self) -> Iterable[Value]:
        return self.function, self.receiver


class Cursor(Thing):
    """An iterator. Generators run to their end at once, so its items are all there."""

    def __init__(self, items: Sequence[Value], endless: bool = False) -> None:
        self._items = items
        self._endless = endless
        self._position = 0

    def parts(self) -> Iterable[Value]:
        return self._items

    def advance(self) -> Value:
        if self._position >= len(self._items) and not (self._endless and self._items):
            return MISSING
        self._position += 1
        return self._items[(self._position - 1) % len(self._items)]

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        if self._endless and self._items:
            return [self.advance() for _ in range(count or frame.run.unknown_length)]
        rest, self._position = self._items[self._position :], len(self._items)
        return rest


def known(frame: Frame, value: Value) -> Value:
    return value.known(frame) if isinstance(value, Thing) else value


def argument(args: Args, kwargs: Kwargs, position: int, name: str, default: Value = None) -> Value:
    return args[position] if position < len(args) else kwargs.get(name, default)


def key_of(value: Value, depth: int = 3) -> int:
    if type(value) in SCALARS:
        return hash(value) if value != -1 else hash("-1")  # Python gives -1 the hash of -2
    if isinstance(value, Thing):
        return value.key
    if type(value) is slice:
        value = ("slice", value.start, value.stop, value.step)
    if depth and isinstance(value, (tuple, list)):
        return hash(tuple([key_of(item, depth - 1) for item in value]))
    return 0
