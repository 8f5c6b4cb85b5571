"""Callables and iterators that the interpreter implements itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from inplacefix.analysis.interpreter.constants import MISSING, Missing
from inplacefix.analysis.interpreter.core import Args, Body, Frame, Kwargs, Object, Value

NOT_IMPLEMENTED = Object()


class Native(Object):
    """A function that the analysis implements itself."""

    shared = True

    def __init__(self, name: str, body: Body) -> None:
        self.name = name
        self.key = hash(name)
        self.body = body

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return self.body(frame, args, kwargs)

    def get(self, frame: Frame, name: str) -> Value:
        own = self.name.rpartition(".")[2]
        if name == own:  # `from torch.nn.utils.weight_norm import weight_norm`, whose module has its function's name
            return self
        return own if name == "__name__" else super().get(frame, name)


class Decorator(Native):
    """One of a library's that is applied, as those of the user's that wrap a function are."""


class NativeMethod(Native):
    def bind(self, frame: Frame, instance: Object | None, cls: Object) -> Value:
        return self if instance is None else Bound(self, instance)


class NativeProperty(Native):
    def bind(self, frame: Frame, instance: Object | None, cls: Object) -> Value:
        return self if instance is None else self.body(frame, (instance,), {})


class Bound(Object):
    def __init__(self, function: Object, receiver: Value) -> None:
        self.function = function
        self.receiver = receiver
        self.key = function.key

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        return self.function.call(frame, (self.receiver, *args), kwargs)

    def parts(self) -> Iterable[Value]:
        return self.function, self.receiver


class Cursor(Object):
    """An iterator. Generators run to their end at once, so its items are all there."""

    def __init__(self, items: Sequence[Value], endless: bool = False) -> None:
        self._items = items
        self._endless = endless
        self._position = 0

    def parts(self) -> Iterable[Value]:
        return self._items

    def advance(self) -> Value | Missing:
        return self._next() if self._position < len(self._items) or (self._endless and self._items) else MISSING

    def _next(self) -> Value:
        self._position += 1
        return self._items[(self._position - 1) % len(self._items)]

    def items(self, frame: Frame, count: int | None) -> Sequence[Value]:
        if self._endless and self._items:
            return [self._next() for _ in range(count or frame.state.unknown_length)]
        rest, self._position = self._items[self._position :], len(self._items)
        return rest
