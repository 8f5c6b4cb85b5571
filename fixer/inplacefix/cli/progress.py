"""Progress on stderr: every announcement as a line, and on a terminal a status line once the work drags on."""

from __future__ import annotations

import os
import sys
import threading
import time

from inplacefix.cli.terminal import tell

_DELAY_S = 0.4
_FRAME_S = 0.1
_BAR = 24
_CLEAR_LINE = "\r\x1b[K"


class TerminalProgress:
    """Draws by hand: rich's live display takes over the standard streams, which forked workers would inherit."""

    def __init__(self) -> None:
        self._enabled = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._started = time.monotonic()
        self._fraction: tuple[int, int] | None = None
        self._drawn = False
        self._lock = threading.Lock()
        self._finished = threading.Event()

    def __enter__(self) -> TerminalProgress:
        if self._enabled:
            threading.Thread(target=self._animate, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._finished.set()
            self._clear()

    def announce(self, text: str) -> None:
        with self._lock:
            self._clear()
            self._fraction = None
            tell(text)

    def advance(self, done: int, total: int) -> None:
        self._fraction = (done, total) if done < total else None

    def _animate(self) -> None:
        self._finished.wait(_DELAY_S)
        while not self._finished.wait(_FRAME_S):
            with self._lock:
                if not self._finished.is_set():
                    self._drawn = True
                    os.write(sys.stderr.fileno(), (_CLEAR_LINE + self._status()).encode())

    def _status(self) -> str:
        elapsed = time.monotonic() - self._started
        spinner = "|/-\\"[int(elapsed / _FRAME_S) % 4]
        if (fraction := self._fraction) is None:
            return f"{spinner} {elapsed:.0f} s"
        done, total = fraction
        return f"{spinner} {elapsed:.0f} s  [{'=' * (_BAR * done // total):{_BAR}}] {done:,}/{total:,}"

    def _clear(self) -> None:
        if self._drawn:
            self._drawn = False
            os.write(sys.stderr.fileno(), _CLEAR_LINE.encode())
