"""Code actions: the repairs of a finding, all repairs of a file, a suppression, and the smoke test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from lsprotocol import types

from inplacefix.findings import Finding, Repair
from inplacefix.lsp.checks import Check
from inplacefix.lsp.presenting import NAME
from inplacefix.lsp.session import Session, Shown
from inplacefix.sources.source_file import UneditableSource
from inplacefix.sources.suppressions import suppressing_edit
from inplacefix.sources.workspace import Workspace

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.{NAME}"
VERIFY_COMMAND = f"{NAME}.verify"

_FIX_ALL_TITLE = "Repair all in-place writes in this file"
_VERIFY_TITLE = "Verify with a smoke test (runs your code)"


class Actions:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def offer(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri, only = params.text_document.uri, params.context.only
        check = await self._session.check_of(uri)
        if check is None or not check.findings:
            return []
        here = self._session.shown(check, uri, params.range)
        actions: list[types.CodeAction] = []
        if here and _is_wanted(QUICK_FIX, only):
            for shown in here:
                actions += await self._repairs(check, shown)
            if len(check.findings) > 1:  # few editors list source actions beside the quick-fixes
                actions += await self._fix_all(check, uri, QUICK_FIX)
            for shown in here:
                actions += self._suppression(check, shown)
            if self._session.trusted:
                command = types.Command(_VERIFY_TITLE, VERIFY_COMMAND, arguments=[uri])
                actions.append(types.CodeAction(_VERIFY_TITLE, QUICK_FIX, command=command))
        if _is_wanted(FIX_ALL, only) and (only or (here and len(check.findings) == 1)):
            actions += await self._fix_all(check, uri, FIX_ALL)
        return actions

    async def resolve(self, action: types.CodeAction) -> types.CodeAction:
        """Repairing a whole file takes a while, so that is done only once it is chosen."""
        check = await self._session.check_of(action.data) if isinstance(action.data, str) else None
        if check and check.findings:
            action.edit = self._session.edit(check, await self._session.scheduler.compute(check.all_repaired))
        return action

    async def _repairs(self, check: Check, shown: Shown) -> list[types.CodeAction]:
        repairs = await self._session.scheduler.compute(lambda: check.candidates(shown.finding))
        return [
            action
            for rank, repair in enumerate(repairs)
            for action in self._quick_fix(check, shown, repair, preferred=rank == 0)
        ]

    def _suppression(self, check: Check, shown: Shown) -> Iterator[types.CodeAction]:
        repair = _suppressing(self._session.places(check).workspace, shown.finding)
        return self._quick_fix(check, shown, repair, preferred=False)

    def _quick_fix(self, check: Check, shown: Shown, repair: Repair, preferred: bool) -> Iterator[types.CodeAction]:
        with suppress(UneditableSource):
            if edit := self._session.edit(check, self._session.places(check).workspace.with_edits(repair.edits)):
                yield types.CodeAction(repair.title, QUICK_FIX, [shown.diagnostic], is_preferred=preferred, edit=edit)

    async def _fix_all(self, check: Check, uri: str, kind: str) -> list[types.CodeAction]:
        lazy = self._session.client_has("text_document.code_action.resolve_support")
        action = types.CodeAction(_FIX_ALL_TITLE, kind, data=uri)
        if lazy and "edit" in lazy.properties and self._session.client_has("text_document.code_action.data_support"):
            has_repair = await self._session.scheduler.compute(lambda: any(map(check.candidates, check.findings)))
            return [action] if has_repair else []
        await self.resolve(action)
        return [action] if action.edit else []


def _is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(not prefix or f"{kind}.".startswith(f"{_plain(prefix)}.") for prefix in only)


def _plain(kind: str) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind


def _suppressing(workspace: Workspace, finding: Finding) -> Repair:
    at = finding.write.at
    edit = suppressing_edit(workspace.source(at.path), at.line, finding.code)
    return Repair(f"Suppress {finding.code} on this line", (edit,))
