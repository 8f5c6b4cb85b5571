"""The pieces of a project to try for a conflict, smallest first."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import Conflict, Span
from inplacefix.probe.syntax import dotted
from inplacefix.probe.wire.plans import Plan, Request
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke.catalogue import Catalogue
from inplacefix.verify.smoke.recipes import member_for, requests_for
from inplacefix.verify.smoke.steps import DefinitionNode, definitions_around, guards_of, is_entry_point, steps_holding


def requests_to_try(conflict: Conflict, workspace: Workspace, catalogue: Catalogue) -> Iterator[Request]:
    with contextlib.suppress(UnreadableSource):
        guards = guards_of(workspace, conflict.write.at)
        yield from (replace(each, guards=guards) for each in _requests(conflict, workspace, catalogue))


def _requests(conflict: Conflict, workspace: Workspace, catalogue: Catalogue) -> Iterator[Request]:
    """Code that calls backward itself comes after the step around it, which has the project's real optimizers."""
    seen = [each for each in conflict.subjects if not is_entry_point(workspace, each.path, each.name, each.method)]
    for subject in (each for each in seen if not each.runs_backward):
        yield from requests_for(subject, workspace.root)
    if not any(each.method == "forward" and not each.runs_backward for each in seen):
        yield from steps_holding(conflict, workspace)
    for subject in (each for each in seen if each.runs_backward):
        yield from requests_for(subject, workspace.root)
    for span in (conflict.write.at, *reversed(conflict.write.callers)):
        yield from _around(span, workspace, catalogue)
    for span in filter(None, (conflict.write.flag_at, conflict.write.at)):
        for owner in definitions_around(workspace, span)[:1]:
            for each in catalogue.outline.builders_of(span.path, owner.name):
                yield from requests_for_class(each.path, each.name, catalogue)


def requests_for_class(path: Path, name: str, catalogue: Catalogue, member: str = "") -> list[Request]:
    """Under the settings of the project's own calls, or else under its defaults."""
    calls = catalogue.settings_at_calls(path, name)[:2] or [{}]
    return [Request(Plan(str(path), name, settings, member)) for settings in calls]


def _around(span: Span, workspace: Workspace, catalogue: Catalogue) -> Iterator[Request]:
    definitions = definitions_around(workspace, span)
    match definitions:
        case [ast.ClassDef() as owner, *_] if any(dotted(base).endswith("Function") for base in owner.bases):
            yield Request(Plan(str(span.path), f"{owner.name}.apply"))
        case [ast.ClassDef(name=name), method, *_] if not is_entry_point(workspace, span.path, name, method.name):
            for member in dict.fromkeys(_members(definitions[0], method)):
                yield from requests_for_class(span.path, name, catalogue, member)
        case [ast.FunctionDef(name=name), *_] if not is_entry_point(workspace, span.path, name, None):
            yield Request(Plan(str(span.path), name))


def _members(owner: DefinitionNode, method: DefinitionNode) -> Iterator[str]:
    if any(getattr(each, "name", "") == "forward" for each in owner.body) or method.name == "__init__":
        yield ""
    if method.name != "__init__":
        yield member_for(owner.name, method.name)
