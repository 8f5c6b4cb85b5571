"""Judges edits without running anything: the passes that reach them are made again, and must show the same values."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from inplacefix.analysis.callers import unvisited_use
from inplacefix.analysis.changes import Change, change_between
from inplacefix.analysis.imports import Layout
from inplacefix.analysis.outcomes import HELD_ELSEWHERE, Comparison, compare, outcome_of
from inplacefix.analysis.project import Project
from inplacefix.analysis.results import Depth, FileResult, Judgement, WriteKey, merged, write_key
from inplacefix.analysis.routes import Atlas, Route, lines_of
from inplacefix.analysis.workers import interpreting
from inplacefix.findings import Conflict, Write
from inplacefix.parallel import Advance
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

_REMEMBERED_PASSES = 500
_REMEMBERED_COMPARISONS = 2_000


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
        self._edited = Project(workspace, layout)
        self._atlas = Atlas(self._project, depth, results)
        self._conflicts = conflicts
        self._original = lru_cache(_REMEMBERED_PASSES)(partial(outcome_of, self._project))
        self._comparisons: dict[object, Comparison] = {}
        self._changes: dict[tuple[Path, int], Change] = {}
        self._latest: tuple[Set[Path], Set[Path]] = set(), set()  # the files last in question, and those read for them
        self._harmless_lines: set[tuple[Path, int]] = set()

    def harmless_writes(self, paths: Collection[Path], progress: Advance | None) -> tuple[Write, ...]:
        harmful = {write_key(conflict.write) for conflict in self._conflicts}
        found: dict[WriteKey, Write] = {}
        for write in self._atlas.writes(progress):
            key = write_key(write)
            is_wanted = key not in harmful and (write.flag_at or write.at).path in paths
            if is_wanted and (key not in found or write.promotes):
                found[key] = write
        self._harmless_lines = {(span.path, span.line) for key in found for span in key if span}
        return tuple(found.values())

    def judge(self, patched: Workspace, focus: Collection[Path]) -> Judgement:
        try:
            changes = {path: self._change(path, patched) for path in patched.changed if path in focus}
        except UnreadableSource as error:
            return Judgement(True, reason=f"the edited file would not be valid: {error.reason}")
        for change in changes.values():
            if change.captured_name:
                return Judgement(
                    True, reason=f"`{change.captured_name}` belongs to an outer scope, and the edit would make it local"
                )
        reaching = [self._atlas.reaching(path, change) for path, change in changes.items()]
        routes = list(dict.fromkeys(route for found, _ in reaching for route in found))
        files = frozenset[Path]().union(*{route.files for route in routes})
        are_all = all(is_whole for _, is_whole in reaching)
        self._turn_to(patched, changes.keys(), files)
        try:
            return replace(interpreting(lambda: self._judge_on(routes, are_all, changes)), files=files)
        except Exception as error:  # a gap in the model proves nothing
            return Judgement(True, reason=f"the analysis failed on the edited code ({type(error).__name__}: {error})")

    def _turn_to(self, patched: Workspace, focus: Set[Path], files: Set[Path]) -> None:
        """Questions come file by file, so a new file is the moment to give memory back."""
        if focus != self._latest[0]:
            self._project.tidy(self._latest[1])
            self._edited.tidy(self._latest[1])
        if len(self._comparisons) > _REMEMBERED_COMPARISONS:
            self._comparisons.clear()
        self._latest = focus, files
        self._edited.switch_to(patched, afresh=focus)  # so that the passes reach the edits outside functions

    def _judge_on(self, routes: list[Route], are_all: bool, changes: Mapping[Path, Change]) -> Judgement:
        repairs_nothing = not any(route.has_faults for route in routes)
        harmless = self._harmless_lines & {
            (path, line) for path, change in changes.items() for line in change.old_lines
        }
        seen: list[Comparison] = []
        for route in routes:
            for training in (True, False) if route.entry.method and not route.choices else (True,):
                seen.append(comparison := self._comparison(route, training))
                if comparison.difference:
                    return Judgement(True, reason=comparison.difference)
                # Invented arguments can leave a layer unknown that the pass with the fault knows.
                is_strict = repairs_nothing or route.has_faults or not route.entry.name
                if comparison.hides_write_from_unread_code and (
                    is_strict or not harmless.isdisjoint(lines_of(route.functions))
                ):
                    return Judgement(True, reason=HELD_ELSEWHERE)
        if reason := self._unseen_caller(seen, are_all):
            return Judgement(True, reason=reason)
        reached = lines_of({lines for each in seen for lines in each.reached})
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

    def _unseen_caller(self, seen: list[Comparison], are_all: bool) -> str | None:
        """A `forward` is not called by its name; its callers are entries themselves, if there are not too many."""
        names = {name for each in seen for name in each.quietened}
        if names and not are_all:
            return "too many files use this code to check that none relies on the write to an argument"
        if "training_step" in names:
            return "the training framework hands the same batch to other hooks, which may rely on the write"
        names -= {"forward", "__call__", "__init__"}
        visited = lines_of({lines for each in seen for lines in each.visited}) if names else set()
        for name in sorted(names):
            if use := unvisited_use(self._project.workspace, name, visited):
                return f"the use of `{name}` at {use[0].name}:{use[1]} may rely on the write to its argument"
        return None

    def _comparison(self, route: Route, training: bool) -> Comparison:
        edited = self._edited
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
