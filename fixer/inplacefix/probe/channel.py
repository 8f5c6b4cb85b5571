"""How the probe talks to the tool: one file of JSON lines for each process, in the run's folder."""

from __future__ import annotations

import json
import os
import time
from typing import Any, Callable, Dict

Message = Dict[str, Any]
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
            file.write(json.dumps(message).encode() + b"\n")


def read_json(folder: str, name: str) -> Any:
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return json.load(file)
