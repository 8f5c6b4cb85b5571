"""The loop of a worker: import torch once, then answer each order in a process that is as good as new."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
import traceback
from typing import Any, Callable

from . import errors
from .wire.channel import Channel
from .wire.codec import Message, decode
from .wire.orders import OrderDone, OrderTaken, Preload


def serve(entry: str, forks: bool) -> None:
    """The module `entry` has `prepare()`, which runs before any library is imported, and `handle(order, send)`.

    That may return a function which undoes its effects, and says whether it could. It serves in place of a fork.
    """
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
    gc.freeze()
    for order in (decode(line, Message) for line in orders):
        if isinstance(order, Preload):
            module.prepare()
            for name in order.modules:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
            continue
        channel.send(OrderTaken())
        if not forks:
            status, restore = _carry_out(module, order, channel)
            is_last = True
            with contextlib.suppress(Exception):
                is_last = not (restore and restore())
            channel.send(OrderDone(status, is_last))
            if is_last:
                os._exit(status)
            continue
        child = os.fork()
        if not child:
            os._exit(_carry_out(module, order, channel)[0])
        status = os.waitpid(child, 0)[1]
        status = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        channel.send(OrderDone(status, is_last=False))


def _carry_out(module: Any, order: Message, channel: Channel) -> tuple[int, Callable[[], bool] | None]:
    try:
        module.prepare()
        return 0, module.handle(order, channel.send)
    except BaseException:
        traceback.print_exc()
        return 1, None
