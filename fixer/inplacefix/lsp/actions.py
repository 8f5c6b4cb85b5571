"""Code actions: the repairs of a finding, all repairs of a file, a suppression, and the smoke test."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from inplacefix.findings import Finding, Repair
from inplacefix.lsp.checks import Analysed
from inplacefix.lsp.presenting import NAME
from inplacefix.lsp.session import Session, Shown
from inplacefix.sources.source_file import UneditableSource
from inplacefix.sources.suppressions import suppressing_edit
from inplacefix.sources.workspace import Workspace

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.{NAME}"
VERIFY_COMMAND = f"{NAME}.verify"
EDIT_COMMAND = f"{NAME}.edit"

_FIX_ALL_TITLE = "Repair all in-place writes in this file"
_VERIFY_TITLE = "Verify with a smoke test (runs your code)"


async def offer(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, only = params.text_document.uri, params.context.only
    analysed = await session.analysed(uri)
    if analysed is None or not analysed.file.findings:
        return []
    here, is_alone = session.shown(analysed, uri, params.range), len(analysed.file.findings) == 1
    actions: list[types.CodeAction] = []
    if here and _is_wanted(QUICK_FIX, only):
        for shown in here:
            repairs = await session.scheduler.compute(partial(analysed.file.repairs, shown.finding))
            for rank, repair in enumerate(repairs):
                actions += _quick_fix(session, analysed, shown, repair, preferred=rank == 0)
            for choice in analysed.file.choices(shown.finding):
                state = "run" if choice.training else "not run"
                title = f"Choose {choice.name} ({state}): {choice.repair.title}"
                actions += _quick_fix(session, analysed, shown, Repair(title, choice.repair.edits))
        if not is_alone:  # few editors list source actions beside the quick-fixes
            actions += await _fix_all(session, analysed, uri, QUICK_FIX)
        for shown in here:
            actions += _quick_fix(session, analysed, shown, _suppressing(analysed.file.workspace, shown.finding))
        if session.trusted:
            command = types.Command(_VERIFY_TITLE, VERIFY_COMMAND, arguments=[uri])
            actions.append(types.CodeAction(_VERIFY_TITLE, QUICK_FIX, command=command))
    if _is_wanted(FIX_ALL, only) and (only or (here and is_alone)):
        actions += await _fix_all(session, analysed, uri, FIX_ALL)
    return actions


async def resolve(session: Session, action: types.CodeAction) -> types.CodeAction:
    """Repairing a whole file takes a while, so that is done only once it is chosen."""
    analysed = await session.analysed(action.data) if isinstance(action.data, str) else None
    if analysed and analysed.file.findings:
        action.edit = session.edit(analysed, await session.scheduler.compute(analysed.file.all_repaired))
    return action


async def as_commands(session: Session, offered: list[types.CodeAction]) -> list[types.Command]:
    """For an editor that takes no code actions. A command's edit stays here, and holds until the text changes."""
    commands = []
    session.offered.clear()
    for action in offered:
        if action.command:
            commands.append(action.command)
        elif edit := (action if action.edit else await resolve(session, action)).edit:
            session.offered[token := str(uuid.uuid4())] = edit
            commands.append(types.Command(action.title, EDIT_COMMAND, arguments=[token]))
    return commands


async def apply(session: Session, arguments: Sequence[object]) -> None:
    edit = session.offered.pop(str(arguments[0]), None) if arguments else None
    if edit is None:
        raise JsonRpcInvalidParams("the code has changed since this repair was offered")
    await session.server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, "Repair"))


def _quick_fix(
    session: Session, analysed: Analysed, shown: Shown, repair: Repair, preferred: bool = False
) -> Iterator[types.CodeAction]:
    with suppress(UneditableSource):
        if edit := session.edit(analysed, analysed.file.workspace.with_edits(repair.edits)):
            yield types.CodeAction(repair.title, QUICK_FIX, [shown.diagnostic], is_preferred=preferred, edit=edit)


async def _fix_all(session: Session, analysed: Analysed, uri: str, kind: str) -> list[types.CodeAction]:
    lazy, file = session.client_has("text_document.code_action.resolve_support"), analysed.file
    action = types.CodeAction(_FIX_ALL_TITLE, kind, data=uri)
    if lazy and "edit" in lazy.properties and session.client_has("text_document.code_action.data_support"):
        return [action] if await session.scheduler.compute(lambda: any(map(file.repairs, file.findings))) else []
    return [action] if (await resolve(session, action)).edit else []


def _is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    prefixes = [prefix.value if isinstance(prefix, types.CodeActionKind) else prefix for prefix in only or [""]]
    return any(not prefix or f"{kind}.".startswith(f"{prefix}.") for prefix in prefixes)


def _suppressing(workspace: Workspace, finding: Finding) -> Repair:
    at = finding.write.at
    edit = suppressing_edit(workspace.source(at.path), at.line, finding.code)
    return Repair(f"Suppress {finding.code} on this line", (edit,))
