"""Judges edits without running anything: the passes that reach them are made again, and must show the same values."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from inplacefix.analysis.callers import unvisited_use
from inplacefix.analysis.changes import Change, change_between
from inplacefix.analysis.imports import Layout
from inplacefix.analysis.outcomes import HELD_ELSEWHERE, Comparison, compare, outcome_of
from inplacefix.analysis.project import Project
from inplacefix.analysis.results import Depth, FileResult, Judgement, WriteKey, merged, write_key
from inplacefix.analysis.survey import Route, Survey
from inplacefix.analysis.workers import interpreting
from inplacefix.findings import Conflict, Evidence, Write
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

_MAX_FILES = 30  # for each edited file, the nearest of those whose entries depend on it
_MAX_ROUTES = 6  # for each entry
_MAX_WORK = 40_000  # for each edited file; a fifth of it unless the analysis is deep
_REMEMBERED_PASSES = 500


class Judge:
    def __init__(
        self,
        workspace: Workspace,
        layout: Layout,
        depth: Depth,
        results: Sequence[FileResult],
        conflicts: Sequence[Conflict],
    ) -> None:
        self._project = Project(workspace, layout)
        self._results = results
        self._conflicts = conflicts
        self._surveys: dict[Path, tuple[list[Route], dict[WriteKey, Write]]] = {}
        self._depth = depth
        self._original = lru_cache(_REMEMBERED_PASSES)(partial(outcome_of, self._project))
        self._comparisons: dict[object, Comparison] = {}
        self._changes: dict[tuple[Path, int], Change] = {}
        self._cut_short: set[Path] = set()  # the edited files of which some users were left out
        self._harmless_lines: set[tuple[Path, int]] = set()

    def harmless_writes(self, paths: Collection[Path]) -> tuple[Write, ...]:
        harmful = {write_key(conflict.write) for conflict in self._conflicts}
        found: dict[WriteKey, Write] = {}
        for result in self._results:
            for key, write in self._survey(result.path)[1].items():
                if (
                    key not in harmful
                    and (write.flag_at or write.at).path in paths
                    and (key not in found or write.promotes)
                ):
                    found[key] = write
        self._harmless_lines = {(span.path, span.line) for key in found for span in key if span}
        return tuple(found.values())

    def judge(self, patched: Workspace) -> Judgement:
        try:
            changes = {path: self._change(path, patched) for path in patched.changed}
        except UnreadableSource as error:
            return Judgement(True, reason=f"the edited file would not be valid: {error.reason}")
        for change in changes.values():
            if change.captured_name:
                return Judgement(
                    True, reason=f"`{change.captured_name}` belongs to an outer scope, and the edit would make it local"
                )
        routes = dict.fromkeys(route for path, change in changes.items() for route in self._routes(path, change))
        try:
            with interpreting():
                return self._judge_on(Project(patched, self._project.layout), list(routes), changes)
        except Exception as error:  # a gap in the model proves nothing
            return Judgement(True, reason=f"the analysis failed on the edited code ({type(error).__name__}: {error})")

    def _judge_on(self, edited: Project, routes: list[Route], changes: Mapping[Path, Change]) -> Judgement:
        repairs_nothing = not any(route.faults for route in routes)
        harmless = self._harmless_lines & {
            (path, line) for path, change in changes.items() for line in change.old_lines
        }
        seen: list[Comparison] = []
        for route in routes:
            for training in (True, False) if route.entry.method and not route.choices else (True,):
                seen.append(comparison := self._comparison(edited, route, training))
                if comparison.difference:
                    return Judgement(True, reason=comparison.difference)
                # Invented arguments can leave a layer unknown that the pass with the fault knows.
                is_strict = repairs_nothing or route.faults or not route.entry.name
                if comparison.hides_write_from_unread_code and (
                    is_strict or not harmless.isdisjoint(_lines(route.functions))
                ):
                    return Judgement(True, reason=HELD_ELSEWHERE)
        if reason := self._unseen_caller(seen, changes):
            return Judgement(True, reason=reason)
        reached = _lines(lines for each in seen for lines in each.reached)
        before = merged(conflict for each in seen for conflict in each.before)
        met = {write_key(conflict.write) for conflict in before}
        return Judgement(
            followed=all((path, line) in reached for path, change in changes.items() for line in change.new_lines),
            keeps_values=True,
            changes_arguments=any(each.changes_arguments for each in seen),
            conflicts=tuple(merged(conflict for each in seen for conflict in each.after)),
            before=tuple(before),
            elsewhere=tuple(conflict for conflict in self._conflicts if write_key(conflict.write) not in met),
        )

    def _unseen_caller(self, seen: list[Comparison], paths: Collection[Path]) -> str | None:
        """A `forward` is not called by its name; its callers are entries themselves, if there are not too many."""
        names = {name for each in seen for name in each.quietened}
        if names and not self._cut_short.isdisjoint(paths):
            return "too many files use this code to check that none relies on the write to an argument"
        if "training_step" in names:
            return "the training framework hands the same batch to other hooks, which may rely on the write"
        names -= {"forward", "__call__", "__init__"}
        visited = _lines({lines for each in seen for lines in each.visited}) if names else set()
        for name in sorted(names):
            if use := unvisited_use(self._project.workspace, name, visited):
                return f"the use of `{name}` at {use[0].name}:{use[1]} may rely on the write to its argument"
        return None

    def _comparison(self, edited: Project, route: Route, training: bool) -> Comparison:
        changed = edited.workspace.changed
        key = (route, training, frozenset((path, hash(changed[path].text)) for path in route.files & changed.keys()))
        if key not in self._comparisons:
            old, new = self._original(route, training), outcome_of(edited, route, training)
            comparison = compare(old, new, changed)
            if comparison.difference and new.tensor_arguments:
                # A copy shows early that an argument is a tensor, and that alone makes the passes differ.
                tensors = old.tensor_arguments | (new.tensor_arguments - new.optional_arguments)
                old, new = (outcome_of(project, route, training, tensors) for project in (self._project, edited))
                comparison = compare(old, new, changed)
            self._comparisons[key] = comparison
        return self._comparisons[key]

    def _change(self, path: Path, patched: Workspace) -> Change:
        new = patched.source(path)
        key = (path, hash(new.text))
        if key not in self._changes:
            self._changes[key] = change_between(self._project.workspace.source(path), new)
        return self._changes[key]

    def _routes(self, path: Path, change: Change) -> Iterator[Route]:
        """Those with a fault always count. The others count within a budget, the nearest first."""
        spent, budget = 0, _MAX_WORK * max(self._depth, 1) // Depth.DEEP
        dependants = self._dependants(path)
        self._cut_short.discard(path)
        for result in dependants[:_MAX_FILES]:
            counts: dict[object, int] = {}
            is_needed = bool(result.witnessed or result.supposed) or result.path == path
            for route in self._survey(result.path)[0] if is_needed or spent < budget else ():
                if _reaches(route, path, change):
                    counts[route.entry] = count = counts.get(route.entry, 0) + 1
                    if route.faults or (
                        spent < budget and count <= (_MAX_ROUTES * 4 if result.path == path else _MAX_ROUTES)
                    ):
                        spent += route.work
                        yield route
        if dependants[_MAX_FILES:] or spent >= budget:
            self._cut_short.add(path)

    def _dependants(self, path: Path) -> list[FileResult]:
        def distance(result: FileResult) -> tuple[bool, bool, int]:
            has_faults = any(path == each.write.at.path for each in (*result.witnessed, *result.supposed))
            return result.path != path, not has_faults, -len(os.path.commonpath((result.path, path)))

        found = [result for result in self._results if path in result.dependencies]
        return sorted(found, key=distance)

    def _survey(self, path: Path) -> tuple[list[Route], dict[WriteKey, Write]]:
        if path not in self._surveys:
            survey = Survey(self._project, path, Evidence.ASSUMED, self._depth, keeps_routes=True)
            with interpreting():
                self._project.tidy(survey.run().dependencies)
            self._surveys[path] = (survey.routes, survey.writes)
        return self._surveys[path]


def _reaches(route: Route, path: Path, change: Change) -> bool:
    if change.is_outside_functions:
        return path in route.files
    return any(
        home == path and any(first <= line <= last for line in change.old_lines)
        for home, first, last in route.functions
    )


def _lines(ranges: Iterable[tuple[Path, int, int]]) -> set[tuple[Path, int]]:
    return {(path, line) for path, first, last in ranges for line in range(first, last + 1)}
