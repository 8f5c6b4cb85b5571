"""How the probe talks to the tool: one file of messages for each process, in the run's folder."""

from __future__ import annotations

import os
import time
from typing import Callable

from .codec import M, Message, decode, encode

Send = Callable[[Message], None]


class Channel:
    """Each message is written at once, so that it survives a crash, `os._exit` and pytest's capturing."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.join(folder, "messages")
        self._process = 0
        self._path = ""

    def send(self, message: Message) -> None:
        if self._process != os.getpid():
            self._process = os.getpid()
            self._path = os.path.join(self._folder, f"{time.time_ns()}-{self._process}.jsonl")
        with open(self._path, "ab") as file:
            file.write(encode(message))


def post(folder: str | os.PathLike[str], message: Message) -> None:
    """Leave the one message of its kind for all processes of a run. Whoever sees the file sees all of it."""
    path = os.path.join(folder, f"{type(message).__name__}.json")
    with open(path + ".draft", "wb") as file:
        file.write(encode(message))
    os.replace(path + ".draft", path)


def posted(folder: str | os.PathLike[str], kind: type[M]) -> M | None:
    try:
        with open(os.path.join(folder, f"{kind.__name__}.json"), "rb") as file:
            return decode(file.read(), kind)
    except FileNotFoundError:
        return None
