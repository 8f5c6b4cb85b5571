"""The extension's event handler and its magic. Neither changes a file or a cell."""

from __future__ import annotations

import ast
import linecache
import sys
import traceback
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from inplacefix.api import Trace
from inplacefix.errors import UsageError
from inplacefix.findings import Report
from inplacefix.jupyter.history import in_session_terms, session_workspace, traced_cell_name
from inplacefix.pipeline.explain import explain
from inplacefix.pipeline.options import Options
from inplacefix.pipeline.trace import traced_in_process
from inplacefix.probe.errors import harm_in
from inplacefix.probe.patching import Patches
from inplacefix.probe.recording.cells import RunningCell, place_cells
from inplacefix.probe.wire.events import TracedConflict
from inplacefix.report.styles import plain
from inplacefix.report.text import TextReport
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.parsing import parse

_HANDLER = "_inplacefix_handler"
_TRACE_IT = "put `%%inplacefix` on the first line of a cell that runs both the forward and the backward, and run it."


def load(shell: Any) -> None:
    unload(shell)
    setattr(shell, _HANDLER, partial(_explain_error, shell))
    shell.events.register("post_run_cell", getattr(shell, _HANDLER))
    shell.register_magic_function(partial(_trace_cell, shell), "cell", "inplacefix")


def unload(shell: Any) -> None:
    if handler := vars(shell).pop(_HANDLER, None):
        shell.events.unregister("post_run_cell", handler)
        shell.magics_manager.magics["cell"].pop("inplacefix", None)


def _options(workspace: Workspace) -> Options:
    return Options(cache=False, verify=False).over(workspace.settings)


def _explain_error(shell: Any, result: Any) -> None:
    """From the source alone: a cell is never run a second time unasked, and cells that work cost nothing."""
    error = getattr(result, "error_in_exec", None)
    clues = parse("".join(traceback.format_exception(error))) if error and harm_in(str(error)) else None
    if clues is None:
        return
    try:
        workspace = session_workspace(shell)
        report = explain(clues, workspace, _options(workspace))
    except UsageError as problem:
        _show([f"inplacefix: {problem}"])
        return
    if report.diagnosis and report.diagnosis.located:
        found = TextReport(report, workspace).finding(report.findings[0])
        _show(["inplacefix: from the source, this is the write.", *found, "", f"To confirm it, {_TRACE_IT}"])
    else:
        _show([f"inplacefix: the source does not show which line wrote. To name it, {_TRACE_IT}"])


def _trace_cell(shell: Any, line: str, cell: str) -> object:
    """Run the cell under the tracer, and name each write that spoils a backward, with its repair."""
    if line.strip():
        raise UsageError(f"%%inplacefix takes no arguments, but got {line.strip()!r}")
    inputs = shell.history_manager.input_hist_raw
    name, source = traced_cell_name(len(inputs) - 1), inputs[-1] if cell.strip() in inputs[-1] else cell
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    with Patches() as patches, _CellTrace(shell):
        place_cells(patches, type(shell.compile), lambda: RunningCell(name, 1, source))
        tree = shell.transform_ast(shell.compile.ast_parse(shell.transform_cell(cell)))
        last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(shell.compile(tree, name, "exec"), shell.user_global_ns, shell.user_ns)
        return last and eval(shell.compile(ast.Expression(last), name, "eval"), shell.user_global_ns, shell.user_ns)


class _CellTrace(Trace):
    def __init__(self, shell: Any) -> None:
        super().__init__(quiet=False)
        self._shell = shell

    def _rendered(self, seen: list[TracedConflict]) -> tuple[Report, str]:
        workspace = session_workspace(self._shell, [each for message in seen for each in message.positions])
        report = traced_in_process(seen, workspace, _options(workspace), with_patches=True)
        if report.findings:
            report = replace(report, notes=(*report.notes, "Backward was given each tensor as it was saved."))
        return report, in_session_terms("\n".join(TextReport(report, workspace).lines()))


def _show(lines: Iterable[str]) -> None:
    print(in_session_terms(plain("\n".join(lines))), file=sys.stderr)
