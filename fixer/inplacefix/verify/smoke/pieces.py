"""The last resort of the smoke test: the code from a save to its write, with stand-ins for all that it lacks."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Sequence
from dataclasses import replace

from inplacefix.findings import Conflict, Span
from inplacefix.index.syntax import Nodes
from inplacefix.probe.syntax import dotted
from inplacefix.probe.wire.orders import Found
from inplacefix.probe.wire.plans import VARARGS, Piece, Plan, Request, Waypoint
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Run
from inplacefix.sources.source_file import SourceFile
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.recipes import requests_for
from inplacefix.verify.trial import Outcome

_MOST_SAVES = 3
_MOST_CALLERS = 2  # above the function that holds both


def piece_request(conflict: Conflict, workspace: Workspace) -> Request:
    write = (*conflict.write.callers, conflict.write.at)
    saves = [(*each.callers, each.at) for each in conflict.saves[:_MOST_SAVES]]
    saves = [each for each in saves if each[0] == saves[0][0]]
    levels = list(zip(write, *saves, strict=False))
    shared = next((depth for depth, spans in enumerate(levels) if len(set(spans)) > 1), len(levels) - 1)
    start = max(shared - _MOST_CALLERS, 0)

    def waypoints(spans: Sequence[Span]) -> list[Waypoint]:
        return [_waypoint(workspace, each) for each in spans]

    plan = Plan(str(conflict.write.at.path), "")
    for subject in conflict.subjects[:1]:
        plan = next(requests_for(subject, workspace.root)).plan
    known = {name: text for name, text in ((plan.settings or {}) | plan.inputs).items() if not name.startswith(VARARGS)}
    piece = Piece(
        waypoints(write[start:]),
        [waypoints(each[start:]) for each in saves],
        save_op=conflict.saves[0].op if saves else "",
        saves_output=bool(saves) and conflict.saves[0].is_output,
        flag=_waypoint(workspace, conflict.write.flag_at) if conflict.write.flag_at else None,
        arguments=known,
    )
    return Request(Plan(plan.file, plan.callee, fields=plan.fields, piece=piece))


class PieceTrial(RecordedTrial):
    builds_the_model = True

    def __init__(self, bench: Bench, found: Found) -> None:
        super().__init__(bench.workspace, bench.options)
        self._bench, self._plan, self._patched = bench, found.plan, bench.workspace

    @property
    def subject(self) -> str:
        return str(self._plan)

    def attempt(self, patched: Workspace, *, ignore_arguments: bool = False, partial: bool = False) -> Outcome:
        self._patched = patched
        return super().attempt(patched, ignore_arguments=ignore_arguments, partial=partial)

    def _execute(self, settings: Observation) -> Run:
        texts = {path: file.text for path, file in settings.overlay.items()}
        edited = {str(path): f for path, f in self._patched.changed.items() if texts.get(str(path.resolve())) == f.text}

        def moved(place: Waypoint) -> Waypoint:
            return _in_edited(place, edited[place.path]) if place.path in edited else place

        piece = self._plan.piece
        assert piece
        saves = [list(map(moved, each)) for each in piece.saves]
        piece = replace(piece, write=list(map(moved, piece.write)), saves=saves, flag=piece.flag and moved(piece.flag))
        return self._bench.train(replace(self._plan, piece=piece), settings)


def _waypoint(workspace: Workspace, span: Span) -> Waypoint:
    calls = Nodes(workspace.source(span.path).tree).of(ast.Call)
    place = (span.line, span.column, span.end_line, span.end_column)
    same = (each for each in calls if (each.lineno, each.col_offset, each.end_lineno, each.end_col_offset) == place)
    callee = next((dotted(each.func) for each in same), None)
    return Waypoint(str(span.path), span.line, max(span.line, span.end_line), callee)


def _in_edited(place: Waypoint, file: SourceFile) -> Waypoint:
    """A statement that is only indented stays itself, and a changed one is all that has taken its place."""
    old, new = ([line.strip() for line in each.text.split("\n")] for each in (file.original, file))
    lines: list[int] = []
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for index in range(max(start, place.first - 1), min(end, place.last)):
            is_paired = end - start == new_end - new_start
            lines += [new_start + index - start] if is_paired else range(new_start, new_end)
    return replace(place, first=min(lines) + 1, last=max(lines) + 1) if lines else place
