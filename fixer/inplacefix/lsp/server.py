"""Connects the protocol's messages to the session."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from inplacefix.lsp import actions
from inplacefix.lsp.documents import path_of
from inplacefix.lsp.presenting import NAME
from inplacefix.lsp.scheduler import DEBOUNCE_S
from inplacefix.lsp.session import Session
from inplacefix.lsp.smoke_job import private_stdout
from inplacefix.lsp.verifying import Verifier
from inplacefix.report.json_report import Json

_NOTEBOOKS = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook(notebook="jupyter-notebook")])


class _Protocol(LanguageServerProtocol):
    """Outside the server's life a request gets the error that the protocol names, and a notification is dropped."""

    def handle_message(self, message: Any) -> None:
        method, has_begun = getattr(message, "method", types.EXIT), hasattr(self._server, "session")
        if method == types.EXIT or (has_begun == (method != types.INITIALIZE) and not self._shutdown):
            super().handle_message(message)
        elif hasattr(message, "id"):
            code = types.ErrorCodes.InvalidRequest if has_begun else types.ErrorCodes.ServerNotInitialized
            state = "has been shut down" if self._shutdown else "is initialized" if has_begun else "is not initialized"
            self._send_response(message.id, error=types.ResponseError(code, f"the server {state}"))


class Server(LanguageServer):
    session: Session
    verifier: Verifier

    def __init__(self) -> None:
        super().__init__(NAME, version(NAME), protocol_cls=_Protocol, notebook_document_sync=_NOTEBOOKS)
        self.was_shut_down = False
        # `Documents` holds the text instead: pygls misplaces an edit that comes after a form feed.
        for method in _follow_documents(self):
            self.protocol.fm.builtin_features.pop(method, None)
        _follow_life_cycle(self)
        _answer_requests(self)

    def stop_work(self) -> None:
        if hasattr(self, "session"):
            self.verifier.stop()
            self.session.stop()


def serve() -> int:
    """Talk on stdin and stdout until the editor leaves. Returns the exit status that the protocol asks for."""
    with private_stdout() as channel:
        server = Server()
        try:
            server.start_io(stdout=channel)
        finally:
            server.stop_work()
    return 0 if server.was_shut_down else 1


def _follow_life_cycle(server: Server) -> None:
    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        server.session = Session(server, params)
        server.verifier = Verifier(server.session)

    @server.feature(types.INITIALIZED)
    def initialized(params: types.InitializedParams) -> None:
        server.session.watch_files()

    @server.feature(types.SHUTDOWN)
    def shutdown(params: None) -> None:
        server.was_shut_down = True
        server.stop_work()


def _follow_documents(server: Server) -> list[str]:
    """Returns the methods that it handles."""

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        server.session.changed(server.session.documents.open(params.text_document))

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def edited(params: types.DidChangeTextDocumentParams) -> None:
        server.session.changed(
            server.session.documents.change(params.text_document, params.content_changes), DEBOUNCE_S
        )

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.session.scheduler.look_at_disk()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.session.close(params.text_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def notebook_opened(params: types.DidOpenNotebookDocumentParams) -> None:
        server.session.changed(server.session.documents.open_notebook(params))

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def notebook_edited(params: types.DidChangeNotebookDocumentParams) -> None:
        server.session.changed(server.session.documents.change_notebook(params), DEBOUNCE_S)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def notebook_closed(params: types.DidCloseNotebookDocumentParams) -> None:
        server.session.close(params.notebook_document.uri)

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def files_changed(params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            path = path_of(change.uri)
            if change.type != types.FileChangeType.Changed or (path and path.name == ".gitignore"):
                server.session.scheduler.files_changed()
            elif path not in server.session.documents.by_path:
                server.session.changed(path)

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def configured(params: types.DidChangeConfigurationParams) -> None:
        server.session.scheduler.look_at_disk()

    return list(server.protocol.fm.features)


def _answer_requests(server: Server) -> None:
    pulling = types.DiagnosticOptions(inter_file_dependencies=True, workspace_diagnostics=False, identifier=NAME)

    @server.feature(types.TEXT_DOCUMENT_DIAGNOSTIC, pulling)
    async def diagnostics(params: types.DocumentDiagnosticParams) -> types.RelatedFullDocumentDiagnosticReport:
        return types.RelatedFullDocumentDiagnosticReport(await server.session.pull(params.text_document.uri))

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        return await server.session.hover(params.text_document.uri, params.position)

    kinds = types.CodeActionOptions(code_action_kinds=[actions.QUICK_FIX, actions.FIX_ALL], resolve_provider=True)

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)
    async def code_actions(params: types.CodeActionParams) -> Sequence[types.CodeAction | types.Command]:
        offered = await actions.offer(server.session, params)
        if server.session.client_has("text_document.code_action.code_action_literal_support"):
            return offered
        return await actions.as_commands(server.session, offered)

    @server.feature(types.CODE_ACTION_RESOLVE)
    async def resolve(action: types.CodeAction) -> types.CodeAction:
        return await actions.resolve(server.session, action)

    @server.command(actions.EDIT_COMMAND)
    async def edit(*arguments: Any) -> None:
        await actions.apply(server.session, arguments)

    @server.command(actions.VERIFY_COMMAND)
    async def verify(*arguments: Any) -> Json | None:
        return await server.verifier.verify(arguments)
