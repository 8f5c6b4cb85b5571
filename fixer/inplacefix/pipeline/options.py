"""What the user asked for, and how the pipeline tells them where it has got to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from inplacefix.errors import UsageError
from inplacefix.findings import Evidence
from inplacefix.sources.settings import Settings, expand_codes


@dataclass(frozen=True)
class Options:
    """What the flags of the command line say."""

    select: Sequence[str] = ()  # empty means all
    ignore: Sequence[str] = ()
    assumed: bool = False
    cache: bool = True
    python: Path | None = None
    device: str | None = None
    steps: int | None = None
    timeout: float | None = None
    verify: bool = True  # the user's code may be run
    require_verified: bool = False
    all: bool = False
    model: str | None = None
    inputs: Sequence[str] = ()
    run: str | None = None
    choose: Sequence[str] = ()  # each finding takes the first of these names that it offers

    @property
    def evidence(self) -> Evidence:
        """The weakest that is reported."""
        return Evidence.ASSUMED if self.assumed else Evidence.CERTAIN

    def over(self, settings: Settings) -> Options:
        """Flags win over settings. As in Ruff, `select` sets aside the settings' `ignore`, and `ignore` adds to it."""
        return replace(
            self,
            python=self._interpreter(settings),
            select=expand_codes(self.select) if self.select else settings.select,
            ignore=expand_codes(self.ignore) + (() if self.select else settings.ignore),
            assumed=self.assumed or settings.assumed,
            device=self.device or settings.device,
            steps=self.steps or settings.steps,
            timeout=self.timeout or settings.timeout,
        )

    def _interpreter(self, settings: Settings) -> Path | None:
        if (name := self.python or settings.python) is None:
            return None
        from inplacefix.runner.interpreter import named_python  # few checks name one

        found = named_python(name)
        # Only a run needs the settings' own, and a checkout for CI or a hook often lacks the environment.
        if found is None and (self.python or self.verify):
            origin = "--python" if self.python else f"{settings.file}: python ="
            raise UsageError(f"{origin} {name}: no such interpreter or environment")
        return found


class Progress(Protocol):
    """Raising from either method cancels the work."""

    def announce(self, text: str) -> None: ...

    def advance(self, done: int, total: int) -> None: ...
