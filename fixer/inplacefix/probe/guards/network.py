"""Keeps Python code off the network, loopback included: proxies live there."""

from __future__ import annotations

import errno
import socket
import sys
from typing import Any

REFUSAL = "inplacefix keeps this run off the network"


def install() -> None:
    for name in ("connect", "connect_ex", "sendto"):
        _guard_method(name)
    socket.getaddrinfo = socket.gethostbyname = socket.gethostbyname_ex = _refuse


def _refuse(*args: Any, **kwargs: Any) -> Any:
    raise OSError(errno.ENETUNREACH, REFUSAL)


def _guard_method(name: str) -> None:
    method = getattr(socket.socket, name)

    def guarded(this: socket.socket, *args: Any) -> Any:
        # Windows makes a pair of sockets, which every asyncio loop needs, by connecting one to the other.
        is_pairing = sys._getframe(1).f_code is getattr(socket.socketpair, "__code__", None)
        is_network = this.family in (socket.AF_INET, socket.AF_INET6) and not is_pairing
        return (_refuse if is_network else method)(this, *args)

    setattr(socket.socket, name, guarded)
