"""Under pytest: reports where each test begins and how it ends, so that it can be judged on its own. No torch."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any

from .. import errors
from ..patching import after_import
from ..wire.channel import Send
from ..wire.events import SuiteTestBegan, SuiteTestEnded


def follow_tests(send: Send) -> None:
    """Through the plugin manager: `-p` and PYTEST_PLUGINS would be handed on to programs that lack the probe."""

    def install(module: ModuleType) -> None:
        module.hookimpl(tryfirst=True)(_SuitePlugin.pytest_runtest_protocol)  # pytest's own ends the round of hooks
        construct = module.PytestPluginManager.__init__

        @functools.wraps(construct)
        def __init__(manager: Any, *args: Any, **kwargs: Any) -> None:
            construct(manager, *args, **kwargs)
            manager.register(_SuitePlugin(send))

        module.PytestPluginManager.__init__ = __init__

    after_import("_pytest.config", install)


class _SuitePlugin:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._test: str | None = None
        self._error: str | None = None
        self._was_skipped = False

    def pytest_runtest_protocol(self, item: Any) -> None:
        """Unlike the hooks that log, xdist calls this only in the process that runs the test."""
        self._test, self._error, self._was_skipped = item.nodeid, None, False
        self._send(SuiteTestBegan(item.nodeid))
        if "torch" in sys.modules:  # what it draws must not depend on how far the tests before it got
            from .seeding import make_repeatable

            make_repeatable()

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.nodeid != self._test:
            return
        self._was_skipped |= report.skipped
        if report.failed and self._error is None:
            self._error = _error_of(report)
        if report.when == "teardown":
            self._send(SuiteTestEnded(report.nodeid, self._error, self._was_skipped, report.capstdout))

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._send(SuiteTestBegan(report.nodeid))
            self._send(SuiteTestEnded(report.nodeid, _error_of(report), False, ""))


def _error_of(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = (crash.message.splitlines() if crash else report.longreprtext.splitlines()[::-1]) or ["it failed"]
    return str(next(filter(errors.harm_in, lines), lines[0]))
