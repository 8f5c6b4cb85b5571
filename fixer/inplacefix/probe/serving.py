"""The loop of a worker: import torch once, then answer each order in a fresh copy of this process."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback

from . import errors
from .wire.channel import Channel
from .wire.codec import Message, decode
from .wire.orders import OrderDone, OrderTaken, Preload

_FORKS = sys.platform == "linux"  # elsewhere a fork with torch loaded is unsafe or impossible


def serve(entry: str) -> None:
    """The module `entry` has `prepare()`, which runs before any library is imported, and `handle(order, send)`."""
    channel = Channel(os.environ["INPLACEFIX_RUN"])
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.path[: sys.path[0] == ""]
    try:
        importlib.import_module("torch")
    except Exception as error:
        channel.send(errors.describe(error))
        return
    module = importlib.import_module("." + entry, __package__)
    for order in (decode(line, Message) for line in orders):
        if isinstance(order, Preload):
            module.prepare()
            for name in order.modules:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
            continue
        channel.send(OrderTaken())
        child = os.fork() if _FORKS else 0
        if not child:
            status = 0
            try:
                module.prepare()
                module.handle(order, channel.send)
            except BaseException:
                traceback.print_exc()
                status = 1
            if not _FORKS:
                channel.send(OrderDone(status, is_last=True))
            os._exit(status)
        status = os.waitpid(child, 0)[1]
        status = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        channel.send(OrderDone(status, is_last=False))
