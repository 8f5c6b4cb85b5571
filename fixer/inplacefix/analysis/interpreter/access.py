"""Attributes and items of any value, and the methods of lists, tuples, dicts, sets and strings."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from inplacefix.analysis.interpreter import protocol, registries
from inplacefix.analysis.interpreter.constants import (
    MAX_ITEMS,
    MISSING,
    PYTHON_ERRORS,
    SCALARS,
    Constant,
    Missing,
    is_constant,
)
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Object, Value, is_unknown, key_of, known

_PADDING_METHODS = frozenset({"center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes"})
_WIDE_FIELD = re.compile(r"\d{4}|\*")


class DefaultDict(dict[Value, Value]):
    factory: Value = None


class NamedValues(tuple[Value, ...]):
    fields: Sequence[str] = ()

    @classmethod
    def of(cls, fields: Sequence[str], values: Sequence[Value]) -> NamedValues:
        made = cls(values)
        made.fields = fields
        return made


class Method(Object):
    def __init__(self, owner: Value, name: str) -> None:
        self._owner = owner
        self._name = name

    def call(self, frame: Frame, args: Args, kwargs: Kwargs) -> Value:
        owner, name = self._owner, self._name
        special = (_DICT if isinstance(owner, dict) else _LIST if isinstance(owner, list) else {}).get(name)
        try:
            if special:
                return special(frame, owner, *args, **kwargs)
            if type(owner) in SCALARS:
                return _scalar_method(frame, owner, name, args, kwargs)
            if name in ("append", "insert", "add") and isinstance(owner, (list, set)) and len(owner) >= MAX_ITEMS * 4:
                return None
            stores = name in ("append", "insert")
            method: Callable[..., Value] = getattr(owner, name)
            return method(*[value if stores and value is args[-1] else known(frame, value) for value in args])
        except PYTHON_ERRORS:
            frame.observer.used(owner, args)
            result = frame.state.unknown(name, key_of(owner), key_of(args))
            result.pattern = re.sub(r"\{.*?\}", "*", owner) if name == "format" and type(owner) is str else ""
            return result


def attribute(frame: Frame, owner: Value, name: str) -> Value:
    if isinstance(owner, Object):
        return owner.get(frame, name)
    if isinstance(owner, NamedValues) and name in owner.fields:
        return owner[owner.fields.index(name)]
    if isinstance(owner, (slice, range)) and name in ("start", "stop", "step"):
        bounds: Kwargs = {"start": owner.start, "stop": owner.stop, "step": owner.step}
        return bounds[name]
    if (hasattr(owner, name) and not name.startswith("_")) or name in (_LIST if isinstance(owner, list) else ()):
        return Method(owner, name)
    if isinstance(owner, dict):  # configuration dicts often allow attribute access
        return Method(owner, name) if name in _DICT else item(frame, owner, name)
    frame.observer.used(owner, "has no attribute", name)
    return frame.state.unknown(key_of(owner), name)


def call_method(frame: Frame, owner: Value, name: str, *args: Value) -> Value:
    return protocol.call(frame, attribute(frame, owner, name), args, {})


def item(frame: Frame, owner: Value, index: Value) -> Value:
    if isinstance(owner, Object):
        return owner.item(frame, index)
    if isinstance(owner, dict):
        return _dict_item(frame, owner, index)
    if isinstance(owner, (list, tuple, str, range)):
        position = _position(frame, owner, index)
        if position is not None:
            return owner[position]
        if isinstance(owner, (list, tuple)) and owner and isinstance(index, Object):
            frame.observer.used(owner)  # any of them may be meant
            first = owner[0] if isinstance(owner[0], Object) else frame.state.unknown(key_of(owner), index.key)
            frame.observer.guessed(frame, first, owner)
            return first
    return frame.state.opaque(key_of(owner), key_of(index))


def set_item(frame: Frame, owner: Value, index: Value, value: Value) -> None:
    if isinstance(owner, Object):
        owner.set_item(frame, index, value)
    elif isinstance(owner, dict):
        owner[hashable(frame, index)] = value
    elif isinstance(owner, list) and (position := _position(frame, owner, index)) is not None:
        if isinstance(position, slice):
            owner[position.start : position.stop] = protocol.listed(frame, value)
        else:
            owner[position] = value
    else:
        frame.observer.escaped(value)
        if isinstance(owner, list) and owner:
            owner[0] = value


def delete_item(frame: Frame, owner: Value, index: Value) -> None:
    if isinstance(owner, dict):
        owner.pop(hashable(frame, index), None)
    elif isinstance(owner, list) and (position := _position(frame, owner, index)) is not None:
        del owner[position]


def hashable(frame: Frame, key: Value) -> Value:
    """An unknown key is replaced by a token, which equal unknowns share."""
    key = known(frame, key)
    if type(key) in SCALARS:
        return key
    if isinstance(key, (tuple, list)):
        return tuple([hashable(frame, part) for part in key])
    if is_unknown(key):
        return frame.state.unknown_keys.setdefault(key.key, key)
    return key if isinstance(key, Object) else key_of(key)


def has_key(frame: Frame, table: dict[Value, Value], key: Value) -> bool:
    key = hashable(frame, key)
    return key in table or registries.fill(frame, table, key)


def extend(target: list[Value], more: Sequence[Value]) -> None:
    target.extend(more[: max(0, MAX_ITEMS * 4 - len(target))])


def update(frame: Frame, table: dict[Value, Value], source: Value = (), /, **more: Value) -> None:
    table.update(as_dict(frame, source))
    table.update(more)


def as_dict(frame: Frame, source: Value) -> dict[Value, Value]:
    source = getattr(source, "payload", None) or source
    if isinstance(source, dict):
        return source
    if is_unknown(source):
        return {}
    pairs = [protocol.iterate(frame, pair, 2) for pair in protocol.listed(frame, source)]
    return {hashable(frame, pair[0]): pair[1] for pair in pairs if len(pair) == 2}


def is_modest_template(template: str) -> bool:
    return not _WIDE_FIELD.search(template)


def _position(frame: Frame, owner: Sequence[Value], index: Value) -> int | slice | None:
    index = known(frame, index)
    if isinstance(index, slice):
        bounds = [known(frame, bound) for bound in (index.start, index.stop, index.step)]
        start, stop, step = (bound if isinstance(bound, int) else None for bound in bounds)
        return slice(start, stop, step or None)
    if isinstance(index, int) and owner:
        # Abridged loops build short lists, whose ends stand for the items left out.
        return max(-len(owner), min(index, len(owner) - 1))
    return None


def _dict_item(frame: Frame, table: dict[Value, Value], index: Value, default: Value | Missing = MISSING) -> Value:
    if is_unknown(index) and table and hashable(frame, index) not in table.keys() - _constants(table):
        options = _constants(table)
        if options and not isinstance(table, DefaultDict):
            if isinstance(known(frame, index), Object):
                frame.observer.used(table)
            index = index.choose(frame, options)
            if hashable(frame, index) in table:
                frame.observer.guessed(frame, table[hashable(frame, index)], table.values())
    key = hashable(frame, index)
    if key in table or registries.fill(frame, table, key):
        return table[key]
    if default is not MISSING:
        return default
    if isinstance(table, DefaultDict):
        return table.setdefault(key, protocol.call(frame, table.factory, (), {}))
    return frame.state.opaque("missing key", key_of(key))


def _constants(table: dict[Value, Value]) -> list[Constant]:
    return [key for key in table if is_constant(key)]


def _scalar_method(frame: Frame, owner: Value, name: str, args: Args, kwargs: Kwargs) -> Value:
    values = [known(frame, value) for value in args]
    if name == "join":
        values = [[known(frame, part) for part in protocol.listed(frame, args[0])]]
    named = {key: known(frame, value) for key, value in kwargs.items()}
    is_format = name.startswith("format")
    if name in _PADDING_METHODS or (is_format and not is_modest_template(str(owner))):
        raise ValueError(name)
    if is_format and (
        re.search(r"\{[^}]*[.\[{]\D", str(owner)) or any(type(v) not in SCALARS for v in (*values, *named.values()))
    ):
        raise ValueError(name)
    result: Value = getattr(owner, name)(*values, **named)
    return result[: MAX_ITEMS * 4] if isinstance(result, (str, list)) else result


def _list_pop(frame: Frame, owner: list[Value], index: Value = -1) -> Value:
    position = _position(frame, owner, index)
    return owner.pop(position) if isinstance(position, int) else frame.state.opaque("pop")


def _dict_pop(frame: Frame, table: dict[Value, Value], key: Value, default: Value | Missing = MISSING) -> Value:
    value = table.pop(hashable(frame, key), default)
    return frame.state.opaque("missing key", key_of(key)) if value is MISSING else value


def _sort(frame: Frame, owner: list[Value], key: Value = None, reverse: Value = False) -> None:
    ranks: list[Any] = [known(frame, protocol.call(frame, key, (value,), {}) if key else value) for value in owner]
    order = sorted(range(len(owner)), key=lambda position: ranks[position], reverse=reverse is True)
    owner[:] = [owner[position] for position in order]


_LIST: dict[str, Callable[..., Value]] = {
    "extend": lambda frame, owner, more: extend(owner, protocol.listed(frame, more)),
    "pop": _list_pop,
    "popleft": lambda frame, owner: _list_pop(frame, owner, 0),
    "appendleft": lambda frame, owner, value: owner.insert(0, value),
    "sort": _sort,
}
_DICT: dict[str, Callable[..., Value]] = {
    "get": lambda frame, table, key, default=None: _dict_item(frame, table, key, default),
    "pop": _dict_pop,
    "setdefault": lambda frame, table, key, default=None: table.setdefault(hashable(frame, key), default),
    "update": update,
    "keys": lambda frame, table: list(table),
    "values": lambda frame, table: list(table.values()),
    "items": lambda frame, table: list(table.items()),
    "__getitem__": _dict_item,
    "__setitem__": set_item,
    "__contains__": has_key,
}
