"""One editor's open documents, and the diagnostics that it has been given for them."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from inplacefix.findings import Finding
from inplacefix.lsp import presenting
from inplacefix.lsp.checks import Analysed, Check, Checker
from inplacefix.lsp.documents import Document, Documents, path_of
from inplacefix.lsp.places import Places
from inplacefix.lsp.scheduler import Scheduler
from inplacefix.sources.workspace import Workspace

_WATCHED = ("**/*.{py,pyw,ipynb}", "**/pyproject.toml", "**/.gitignore")
_POLL_S = 1.0


@dataclass(frozen=True)
class Shown:
    """A finding, where the editor shows it now."""

    finding: Finding
    diagnostic: types.Diagnostic


class Session:
    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        given = params.initialization_options if isinstance(params.initialization_options, dict) else {}
        python = given.get("python")
        folders = [*(folder.uri for folder in params.workspace_folders or ()), params.root_uri or ""]
        encoding = types.PositionEncodingKind(server.workspace.position_encoding).value
        self.trusted = given.get("trusted") is not False
        self.documents = Documents(encoding, path_of(folders[0]) or Path.cwd())
        self.checker = Checker(Path(python) if python and isinstance(python, str) else None)
        self.scheduler = Scheduler(self.documents, self.checker, self._deliver)
        self.server = server
        self.offered: dict[str, types.WorkspaceEdit] = {}  # by the argument of the command that applies each
        self._capabilities = params.capabilities
        self._delivered: dict[Path, dict[str, list[types.Diagnostic]]] = {}
        self._problems: dict[Path, str] = {}
        self._poll: asyncio.TimerHandle | None = None

    def client_has(self, capability: str) -> Any:
        found: Any = self._capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    def watch_files(self) -> None:
        if self.client_has("workspace.did_change_watched_files.dynamic_registration"):
            watchers = types.DidChangeWatchedFilesRegistrationOptions([*map(types.FileSystemWatcher, _WATCHED)])
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, watchers)
            self.server.client_register_capability(types.RegistrationParams([registration]))
        self._look_at_disk()

    def changed(self, path: Path | None, delay: float = 0) -> None:
        self.offered.clear()
        if path:
            self.scheduler.changed(path, delay)

    def close(self, uri: str) -> None:
        if document := self.documents.close(uri):
            self._problems.pop(document.path, None)
            self.scheduler.changed(document.path)
            for shown in self._delivered.pop(document.path, ()):
                if self._is_pushed(document):
                    self._publish(shown, [], None)

    def stop(self) -> None:
        self.scheduler.stop()
        if self._poll:
            self._poll.cancel()

    async def check_of(self, uri: str) -> Check | None:
        document = self.documents.find(uri)
        self.scheduler.look_at_disk()
        return await self.scheduler.check_of(document.path) if document else None

    async def analysed(self, uri: str) -> Analysed | None:
        check = await self.check_of(uri)
        return check.analysed if check else None

    def edit(self, analysed: Analysed, patched: Workspace) -> types.WorkspaceEdit | None:
        """None if there is nothing to change, or the text has moved on since the check."""
        edits = Places(analysed.snapshot, self.documents).edits(patched)
        if not edits:
            return None
        if self.client_has("workspace.workspace_edit.document_changes"):
            return types.WorkspaceEdit(document_changes=edits)
        changes = {each.text_document.uri: [e for e in each.edits if isinstance(e, types.TextEdit)] for each in edits}
        return types.WorkspaceEdit(changes=changes)

    def shown(self, analysed: Analysed | None, uri: str, within: types.Range | None = None) -> list[Shown]:
        """The findings in a buffer; with `within`, those on its lines."""
        if analysed is None:
            return []
        result, places = [], Places(analysed.snapshot, self.documents)
        for finding in analysed.file.findings:
            location = places.location(finding.write.at)
            if location and location.uri == uri and (within is None or _share_a_line(location.range, within)):
                result.append(Shown(finding, presenting.diagnostic(finding, location.range, places)))
        return result

    async def pull(self, uri: str) -> list[types.Diagnostic]:
        analysed, document = await self.analysed(uri), self.documents.find(uri)
        return [] if document and document.is_notebook else self._diagnostics(analysed, uri)

    async def hover(self, uri: str, position: types.Position) -> types.Hover | None:
        analysed = await self.analysed(uri)
        on_line = self.shown(analysed, uri, types.Range(position, position))
        here = [shown for shown in on_line if shown.diagnostic.range.start <= position <= shown.diagnostic.range.end]
        if analysed is None or not here:
            return None
        findings = await self.scheduler.compute(lambda: [analysed.file.explained(shown.finding) for shown in here])
        markdown = types.MarkupKind.Markdown in (self.client_has("text_document.hover.content_format") or ())
        return types.Hover(presenting.hover(findings, analysed.file.workspace, markdown), here[0].diagnostic.range)

    def tell(self, message: str, kind: types.MessageType) -> None:
        self.server.window_show_message(types.ShowMessageParams(kind, f"{presenting.NAME}: {message}"))

    def _diagnostics(self, analysed: Analysed | None, uri: str) -> list[types.Diagnostic]:
        return [shown.diagnostic for shown in self.shown(analysed, uri)]

    def _look_at_disk(self) -> None:
        """Not every editor watches files, and none watches those outside its folders."""
        self.scheduler.look_at_disk()
        self._poll = asyncio.get_running_loop().call_later(_POLL_S, self._look_at_disk)

    def _is_pushed(self, document: Document) -> bool:
        """Editors that pull differ in whether they do so for cells, so those are always pushed."""
        return document.is_notebook or self.client_has("text_document.diagnostic") is None

    def _deliver(self, check: Check, awaited: bool) -> None:
        """`awaited`: the check follows an edit of this very file, after which the editor pulls by itself."""
        self._report_problem(check)
        document = self.documents.by_path[check.path]
        before = self._delivered.get(check.path, {})
        now = {buffer.uri: self._diagnostics(check.analysed, buffer.uri) for buffer in document.buffers}
        self._delivered[check.path] = now
        if self._is_pushed(document):
            for uri in before.keys() - now.keys():
                self._publish(uri, [], None)
            for buffer in document.buffers:
                is_news = now[buffer.uri] != before.get(buffer.uri, [])
                if is_news or (awaited and (now[buffer.uri] or not document.is_notebook)):
                    self._publish(buffer.uri, now[buffer.uri], buffer.version)
        elif now != before and not awaited and self.client_has("workspace.diagnostics.refresh_support"):
            self.server.workspace_diagnostic_refresh(None)

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None) -> None:
        self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))

    def _report_problem(self, check: Check) -> None:
        """Once, however many files and keystrokes it concerns."""
        if check.problem is None:
            self._problems.pop(check.path, None)
            return
        if check.problem not in self._problems.values():
            self.tell(check.problem, types.MessageType.Error)
        self._problems[check.path] = check.problem


def _share_a_line(first: types.Range, second: types.Range) -> bool:
    return first.start.line <= second.end.line and second.start.line <= first.end.line
