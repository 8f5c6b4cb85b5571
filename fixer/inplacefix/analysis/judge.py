"""Judges edits without running anything: the passes that reach them are made again, and must show the same values."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from inplacefix.analysis.callers import unvisited_use
from inplacefix.analysis.changes import Change, change_between
from inplacefix.analysis.imports import Layout
from inplacefix.analysis.outcomes import Outcome, outcome_of
from inplacefix.analysis.project import Project
from inplacefix.analysis.results import FileResult, Judgement, WriteKey, merged, write_key
from inplacefix.analysis.survey import Route, Survey
from inplacefix.analysis.workers import interpreting
from inplacefix.findings import Conflict, Evidence, Write
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

_MAX_FILES = 30  # for each edited file, the nearest of those whose entries depend on it
_MAX_ROUTES = 6  # for each entry
_MAX_WORK = 60_000  # for each edited file


class Judge:
    def __init__(
        self, workspace: Workspace, layout: Layout, results: Sequence[FileResult], conflicts: Sequence[Conflict]
    ) -> None:
        self._project = Project(workspace, layout)
        self._results = results
        self._conflicts = conflicts
        self._surveys: dict[Path, tuple[list[Route], dict[WriteKey, Write]]] = {}
        self._outcomes: dict[tuple[Route, bool], Outcome] = {}
        self._changes: dict[tuple[Path, int], Change] = {}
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
                return self._compare(Project(patched, self._project.layout), list(routes), changes)
        except Exception as error:  # a gap in the model proves nothing
            return Judgement(True, reason=f"the analysis failed on the edited code ({type(error).__name__}: {error})")

    def _compare(self, edited: Project, routes: list[Route], changes: Mapping[Path, Change]) -> Judgement:
        unreached = {(path, line) for path, change in changes.items() for line in change.new_lines}
        before: list[Conflict] = []
        after: list[Conflict] = []
        changes_arguments = False
        quietened: set[str] = set()  # the functions that no longer write to an argument
        visited: set[tuple[Path, int, int]] = set()
        rewrites_harmless = not any(route.faults for route in routes) or any(
            (path, line) in self._harmless_lines for path, change in changes.items() for line in change.old_lines
        )
        for route in routes:
            for training in (True, False) if route.entry.method and not route.choices else (True,):
                old, new = self._both(edited, route, training)
                # Invented arguments can leave a layer unknown that the pass with the fault knows.
                if reason := old.difference(
                    new, is_strict=rewrites_harmless or bool(route.faults) or not route.entry.name
                ):
                    return Judgement(True, reason=reason)
                changes_arguments |= old.arguments != new.arguments
                quietened.update(
                    name for name, left in old.left_in_arguments.items() if left != new.left_in_arguments.get(name)
                )
                visited |= old.reached
                before += old.conflicts
                after += new.conflicts
                unreached -= {
                    (path, line)
                    for path, first, last in new.reached
                    if path in changes
                    for line in range(first, last + 1)
                }
        if reason := self._unseen_caller(quietened, visited, changes):
            return Judgement(True, reason=reason)
        met = {write_key(conflict.write) for conflict in before}
        elsewhere = tuple(conflict for conflict in self._conflicts if write_key(conflict.write) not in met)
        return Judgement(
            not unreached, True, None, changes_arguments, tuple(merged(after)), tuple(merged(before)), elsewhere
        )

    def _unseen_caller(
        self, names: set[str], visited: set[tuple[Path, int, int]], paths: Collection[Path]
    ) -> str | None:
        """A `forward` is not called by its name; its callers are entries themselves, if there are not too many."""
        if names and any(len(self._dependants(path)) > _MAX_FILES for path in paths):
            return "too many files use this code to check that none relies on the write to an argument"
        lines = {(path, line) for path, first, last in visited if names for line in range(first, last + 1)}
        for name in sorted(names - {"forward", "__call__", "__init__"}):
            if use := unvisited_use(self._project.workspace, name, lines):
                return f"the use of `{name}` at {use[0].name}:{use[1]} may rely on the write to its argument"
        return None

    def _both(self, edited: Project, route: Route, training: bool) -> tuple[Outcome, Outcome]:
        if (route, training) not in self._outcomes:
            self._outcomes[route, training] = outcome_of(self._project, route, training)
        old, new = self._outcomes[route, training], outcome_of(edited, route, training)
        if new.tensor_arguments and old.difference(new):
            # A copy shows early that an argument is a tensor, and that alone makes the passes differ.
            tensors = old.tensor_arguments | (new.tensor_arguments - new.optional_arguments)
            return outcome_of(self._project, route, training, tensors), outcome_of(edited, route, training, tensors)
        return old, new

    def _change(self, path: Path, patched: Workspace) -> Change:
        new = patched.source(path)
        key = (path, hash(new.text))
        if key not in self._changes:
            self._changes[key] = change_between(self._project.workspace.source(path), new)
        return self._changes[key]

    def _routes(self, path: Path, change: Change) -> Iterator[Route]:
        """Those with a fault always count. The others count within a budget, the nearest first."""
        spent = 0
        for result in self._dependants(path)[:_MAX_FILES]:
            counts: dict[object, int] = {}
            is_needed = bool(result.witnessed or result.supposed) or result.path == path
            for route in self._survey(result.path)[0] if is_needed or spent < _MAX_WORK else ():
                if _reaches(route, path, change):
                    counts[route.entry] = count = counts.get(route.entry, 0) + 1
                    if route.faults or (
                        spent < _MAX_WORK and count <= (_MAX_ROUTES * 4 if result.path == path else _MAX_ROUTES)
                    ):
                        spent += route.work
                        yield route

    def _dependants(self, path: Path) -> list[FileResult]:
        def distance(result: FileResult) -> tuple[bool, bool, int]:
            has_faults = any(path == each.write.at.path for each in (*result.witnessed, *result.supposed))
            return result.path != path, not has_faults, -len(os.path.commonpath((result.path, path)))

        found = [result for result in self._results if path in result.dependencies]
        return sorted(found, key=distance)

    def _survey(self, path: Path) -> tuple[list[Route], dict[WriteKey, Write]]:
        if path not in self._surveys:
            survey = Survey(self._project, path, Evidence.ASSUMED, keeps_routes=True)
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
