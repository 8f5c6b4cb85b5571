"""The smoke-test command: the one thing in the server that runs the user's code."""

from __future__ import annotations

import asyncio
import pickle
import signal
import subprocess
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams

from inplacefix.errors import UsageError
from inplacefix.findings import Report, Verdict
from inplacefix.lsp import presenting, smoke_job
from inplacefix.lsp.checks import Analysed, Check
from inplacefix.lsp.session import Session
from inplacefix.pipeline.apply import patched
from inplacefix.report.json_report import Json, json_report
from inplacefix.report.locations import locate

_APPLY = types.MessageActionItem("Apply")
_MOST_LISTED = 4
_NOT_APPLIED = "the code has changed since the smoke test, or a file to repair has to be opened first"


class Verifier:
    def __init__(self, session: Session) -> None:
        self._server = session.server
        self._session = session
        self._process: subprocess.Popen[bytes] | None = None
        self._busy = False
        self._stopped = False
        self._offer: asyncio.Task[None] | None = None

    async def verify(self, arguments: Sequence[object]) -> Json | None:
        """Takes the URI of an open file. Returns the JSON report, or None where nothing was run to its end."""
        if len(arguments) != 1 or not isinstance(arguments[0], str) or not self._session.documents.find(arguments[0]):
            raise JsonRpcInvalidParams("the one argument is the URI of an open Python file")
        try:
            analysed = self._verifiable(await self._session.check_of(arguments[0]))
            report = await self._run_alone(analysed)
        except UsageError as error:
            self._session.tell(str(error), types.MessageType.Warning)
            return None
        if report is None:
            return None
        analysed.file.note_verdicts(report.findings)
        self._offer = asyncio.ensure_future(self._show(analysed, report))
        return json_report(report, analysed.file.workspace)

    def stop(self) -> None:
        """As Ctrl-C does on the command line, so that the run removes what it started."""
        self._stopped = True
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)

    def _verifiable(self, check: Check | None) -> Analysed:
        if not self._session.trusted:
            raise UsageError("the smoke test runs your code, so it is off until you trust this workspace")
        if self._busy:
            raise UsageError("a smoke test is running already")
        if check is None or check.analysed is None or not check.analysed.file.findings:
            raise UsageError((check and check.problem) or "this file has no finding to verify")
        for path, read in check.analysed.snapshot.documents.items():
            now = self._session.documents.by_path.get(path)
            if path in check.stamps and now and now.content != read.content:
                raise UsageError(f"{path.name} has a syntax error; mend that first")
        return check.analysed

    async def _run_alone(self, analysed: Analysed) -> Report | None:
        file = analysed.file
        options = self._session.checker.options(file.workspace.settings, verify=True)
        job = smoke_job.SmokeJob(file.path, dict(file.workspace.overlay), options, file.conflicts)
        self._busy, self._stopped = True, False
        try:
            async with self._progress() as announce:
                return None if self._stopped else await self._run(job, announce)
        finally:
            self.stop()
            self._busy = False

    async def _run(self, job: smoke_job.SmokeJob, announce: Callable[[str], None]) -> Report | None:
        """In a process of its own: it can be interrupted, and diagnostics go on meanwhile."""
        command = [sys.executable, "-P", "-c", f"from {smoke_job.__name__} import main; main()"]
        self._process = process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin and process.stdout
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            with process.stdin:
                await asyncio.to_thread(pickle.dump, job, process.stdin)
            while isinstance(message := await asyncio.to_thread(pickle.load, process.stdout), str):
                announce(message)
            await asyncio.to_thread(process.wait)
            if isinstance(message, Report):
                return message
            raise message
        if self._stopped:
            return None
        raise UsageError("the smoke test ended without a result; the server's log says why")

    @asynccontextmanager
    async def _progress(self) -> AsyncIterator[Callable[[str], None]]:
        progress, token = self._server.work_done_progress, str(uuid.uuid4())
        shown = bool(self._session.client_has("window.work_done_progress"))

        def announce(text: str) -> None:
            self._log(text)
            if shown:
                progress.report(token, types.WorkDoneProgressReport(message=text))

        if shown:
            await progress.create_async(token)
            progress.tokens[token].add_done_callback(lambda cancelled: self.stop())
            progress.begin(token, types.WorkDoneProgressBegin(title="Smoke test", cancellable=True))
        try:
            yield announce
        finally:
            if shown:
                progress.end(token, types.WorkDoneProgressEnd())
                progress.tokens.pop(token, None)

    async def _show(self, analysed: Analysed, report: Report) -> None:
        workspace = analysed.file.workspace
        lines = [f"{locate(found.write.at, workspace)}: {presenting.verdict(found)}" for found in report.findings]
        self._log("\n".join([*lines, *report.notes]))
        more = [f"The log has {len(lines) - _MOST_LISTED} more."] if len(lines) > _MOST_LISTED else []
        text = "\n".join(lines[:_MOST_LISTED] + more)
        verified = [finding for finding in report.findings if finding.verdict is Verdict.VERIFIED]
        kind = types.MessageType.Info if len(verified) == len(lines) else types.MessageType.Warning
        if not (verified and self._session.client_has("workspace.apply_edit")):
            self._session.tell(text, kind)
            return
        with suppress(JsonRpcException):
            question = types.ShowMessageRequestParams(kind, f"{presenting.NAME}: {text}", [_APPLY])
            if await self._server.window_show_message_request_async(question) != _APPLY:
                return
            if edit := self._session.edit(analysed, patched(workspace, report.findings)):
                await self._server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, "Repair"))
            else:
                self._session.tell(_NOT_APPLIED, types.MessageType.Warning)

    def _log(self, text: str) -> None:
        self._server.window_log_message(types.LogMessageParams(types.MessageType.Info, text))
