"""The loop of a worker: import torch once, then answer each request in a fresh copy of this process."""

from __future__ import annotations

import importlib
import json
import os
import sys
import traceback
from typing import Any

from . import errors
from .channel import Channel

_FORKS = sys.platform == "linux"  # elsewhere a fork with torch loaded is unsafe or impossible


def serve(entry: str) -> None:
    channel = Channel(os.environ["INPLACEFIX_RUN"])
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.path[: sys.path[0] == ""]
    try:
        importlib.import_module("torch")
    except Exception as error:
        channel.send(dict(errors.describe(error), kind="no torch"))
        return
    module = importlib.import_module("." + entry, __package__)
    for order in map(json.loads, requests):
        if "preload" in order:
            module.preload(order["preload"])
            continue
        channel.send({"kind": "taken"})
        child = os.fork() if _FORKS else 0
        if not child:
            status = _answer(module.handle, order["request"], channel)
            if not _FORKS:
                channel.send({"kind": "answered", "status": status, "last": True})
            os._exit(status)
        status = os.waitpid(child, 0)[1]
        status = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        channel.send({"kind": "answered", "status": status, "last": False})


def _answer(handle: Any, request: Any, channel: Channel) -> int:
    try:
        handle(request, channel.send)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
