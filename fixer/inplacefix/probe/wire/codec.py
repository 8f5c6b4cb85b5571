"""Messages as JSON. Each names its class, because Python 3.7 cannot evaluate the annotations.

Not pickle: reading what a contained process wrote must not run code.
"""

from __future__ import annotations

import json
from typing import Any, Callable, Iterable, TypeVar

_CONSTRUCTORS: dict[str, Callable[..., object]] = {"dict": dict}


class Message:
    """The base of a dataclass that can be sent. It may hold JSON's values, tuples and other messages."""

    def __init_subclass__(cls) -> None:
        _CONSTRUCTORS[cls.__name__] = cls


M = TypeVar("M", bound=Message)


def encode(message: Message) -> bytes:
    """One line, with its end."""
    return json.dumps(_tagged(message)).encode() + b"\n"


def decode(line: bytes, kind: type[M]) -> M:
    """Raises ValueError unless the line holds a whole message of that kind."""
    message = _untagged(json.loads(line))
    if not isinstance(message, kind):
        raise ValueError(f"expected a {kind.__name__}, not {message!r}")
    return message


def of_kind(messages: Iterable[Message], kind: type[M]) -> list[M]:
    return [each for each in messages if isinstance(each, kind)]


def _tagged(value: object) -> object:
    if isinstance(value, (Message, dict)):
        tag, items = ("dict", value) if isinstance(value, dict) else (type(value).__name__, vars(value))
        return {tag: {name: _tagged(each) for name, each in items.items()}}
    if isinstance(value, tuple):
        return {"tuple": list(map(_tagged, value))}
    return list(map(_tagged, value)) if isinstance(value, list) else value


def _untagged(data: Any) -> object:
    if not isinstance(data, dict):
        return list(map(_untagged, data)) if isinstance(data, list) else data
    [(tag, content)] = data.items()
    if tag == "tuple":
        return tuple(map(_untagged, content))
    return _CONSTRUCTORS[tag](**{name: _untagged(each) for name, each in content.items()})
