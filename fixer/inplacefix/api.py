"""`with inplacefix.trace():`, the tracer for notebooks and tests."""

from __future__ import annotations

import linecache
import sys
from pathlib import Path
from typing import Any, ClassVar, Self

from inplacefix.errors import UsageError
from inplacefix.findings import Finding, Report
from inplacefix.pipeline.options import Options
from inplacefix.pipeline.trace import traced_in_process
from inplacefix.probe.wire.codec import Message, of_kind
from inplacefix.probe.wire.events import TracedConflict
from inplacefix.report.styles import has_colour, plain
from inplacefix.report.text import TextReport
from inplacefix.sources.workspace import Workspace


def trace(*, quiet: bool = False) -> Trace:
    """Name every write in a `with` block that spoils a backward. The report is printed unless `quiet` is set.

    Torch's own error is not raised inside the block, so a test asserts that `findings` is empty.
    """
    return Trace(quiet)


class Trace:
    """Inside the block, backward gets each tensor as it was saved. Leaving it fills `report`."""

    _active: ClassVar[bool] = False

    def __init__(self, quiet: bool) -> None:
        self.report = Report()
        self._quiet = quiet
        self._text = ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    def __str__(self) -> str:
        return self._text

    def __enter__(self) -> Self:
        if Trace._active:
            raise UsageError("inplacefix.trace() cannot be nested")
        self._messages: list[Message] = []
        self._tracer = _tracer(self._messages)
        self._tracer.__enter__()
        Trace._active = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        Trace._active = False
        self._tracer.__exit__()
        del self._tracer
        seen = of_kind(self._messages, TracedConflict)
        self.report, coloured = self._rendered(seen)
        self._text = plain(coloured)
        if not self._quiet and (seen or kind is None):
            print(coloured if has_colour(sys.stderr) else self._text, file=sys.stderr)

    def _rendered(self, seen: list[TracedConflict]) -> tuple[Report, str]:
        workspace = _workspace_of(seen)
        report = traced_in_process(seen, workspace, Options())
        return report, "\n".join(TextReport(report, workspace).lines())


def _tracer(messages: list[Message]) -> Any:
    try:
        from inplacefix.probe.frames import UserCode
        from inplacefix.probe.tracing.tracer import Tracer
    except ImportError as error:
        raise UsageError(f"inplacefix.trace() needs torch 1.13 or newer in this interpreter ({error})") from None
    return Tracer(UserCode(), messages.append)


def _workspace_of(messages: list[TracedConflict]) -> Workspace:
    """The files that the messages name. A notebook's cells become files of their own, and the messages follow."""
    files: set[Path] = set()
    cells: dict[Path, str] = {}
    for position in (each for message in messages for each in message.positions):
        name = position.path
        if Path(name).is_file():
            files.add(Path(name))
        else:
            cell = Path.cwd() / _cell_name(position.filename)
            cells[cell] = "".join(linecache.getlines(position.filename))
            position.path = str(cell)
    nothing = Path.cwd() / "<nothing>"  # an empty list of paths would mean the whole folder
    return Workspace.discover([*files, *cells] or [nothing], overlay=cells if files or cells else {nothing: ""})


def _cell_name(filename: str) -> str:
    """Such as In[3], where IPython knows the file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    names = getattr(getattr(shell, "compile", None), "format_code_name", lambda name: None)(filename)
    return str(names[1]) if names else Path(filename).name
