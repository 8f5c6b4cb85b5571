"""The static finder's one entrance. The interpreter is imported only if the cache leaves work to do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from inplacefix.analysis.results import (
    STRENGTH,
    AsRun,
    Depth,
    FileResult,
    Judgement,
    Seen,
    cleared_writes,
    triage,
    writes_as_run,
)
from inplacefix.findings import Conflict, Coverage, Evidence, Skipped, Span, Write
from inplacefix.index.layout import Layout, site_folders
from inplacefix.index.project import Index
from inplacefix.index.summary import spells_training, summary_of
from inplacefix.sources.roots import is_package, is_published
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

if TYPE_CHECKING:
    from inplacefix.analysis.equivalence.judge import Judge
    from inplacefix.parallel import Advance

_SMALL_PROJECT = 120  # files; in a larger one, the callers of a named file are not sought
_MAX_CALLERS = 24


class Cancelled(Exception):
    """The caller no longer wants the result."""


class Analysis:
    def __init__(
        self,
        workspace: Workspace,
        layout: Layout,
        evidence: Evidence,
        depth: Depth,
        wanted: Collection[Path],
        results: Sequence[FileResult],
    ) -> None:
        self._workspace, self._layout, self._results = workspace, layout, results
        self._wanted, self._depth = frozenset(wanted), depth
        cleared = cleared_writes(results)
        as_run = self._as_run()
        self.cleared = cleared | {span for span, state in as_run.items() if state == AsRun.NO_GRADIENT}
        self.differentiated = frozenset(span for result in results for span in result.differentiated)
        found = [conflict for conflict in triage(results, cleared, as_run) if self._concerns(conflict)]
        self.conflicts = tuple(conflict for conflict in found if STRENGTH[conflict.evidence] <= STRENGTH[evidence])
        self._assumed = len(found) - len(self.conflicts)
        self.skipped = tuple(
            Skipped(each.path, each.unreadable) for each in results if each.unreadable and each.path in self._wanted
        )

    def _as_run(self) -> dict[Span, int]:
        """A file that is not analysed may train too, and so may the users of a published package."""
        workspace = self._workspace
        found = writes_as_run(self._results)
        if not found or not {result.path for result in self._results}.issuperset(workspace.project_files):
            return {}
        for path in workspace.ignored_files:
            try:
                source = workspace.source(path)
                if spells_training(source.text) and summary_of(source).training_lines:
                    return {}
            except UnreadableSource:
                return {}
        is_library = is_published(workspace.root)
        return {span: state for span, state in found.items() if not (is_library and is_package(span.path.parent))}

    def _concerns(self, conflict: Conflict) -> bool:
        write = conflict.write
        spans = (write.at, write.flag_at, *write.callers, *(save.at for save in conflict.saves))
        return any(span and span.path in self._wanted for span in spans)

    @property
    def coverage(self) -> Coverage:
        calls: dict[Path, tuple[int, int]] = {}
        for path, *counts in (each for result in self._results for each in result.calls if each[0] in self._wanted):
            calls[path] = max(calls.get(path, (0, 0)), (counts[0], counts[1]))
        return Coverage(
            files=len(self._wanted) - len(self.skipped),
            entries=sum(result.entries for result in self._results),
            tensor_calls=sum(total for total, _ in calls.values()),
            unfollowed_calls=sum(unfollowed for _, unfollowed in calls.values()),
            assumed=self._assumed,
            internal_errors=tuple(error for result in self._results for error in result.errors),
        )

    @cached_property
    def dependencies(self) -> frozenset[Path]:
        return frozenset(path for result in self._results for path in result.dependencies)

    def harmless_writes(self, progress: Advance | None = None) -> tuple[Write, ...]:
        """The writes that were followed and conflict with nothing."""
        return self._judge.harmless_writes(self._wanted, progress)

    def judge(self, patched: Workspace, focus: Collection[Path] | None = None, seen: Seen | None = None) -> Judgement:
        """With `focus`, the edits of other files are in place, but only those of these files are in question."""
        return self._judge.judge(patched, patched.changed if focus is None else focus, seen or Seen())

    def unpickled_at(self) -> str | None:
        """A line that loads a whole model for training. No constructor runs for that one."""
        return self._judge.unpickled_at()

    @cached_property
    def _judge(self) -> Judge:
        from inplacefix.analysis.equivalence.judge import Judge

        return Judge(
            self._workspace,
            self._layout,
            Depth.USUAL if self._depth is Depth.GLANCE else self._depth,
            self._results,
            self.conflicts,
        )


def analyse(
    workspace: Workspace,
    *,
    evidence: Evidence = Evidence.CERTAIN,
    cache: bool = True,
    python: Path | None = None,
    only: Collection[Path] | None = None,
    hurried: bool = False,
    progress: Advance | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Analysis:
    """Find the conflicts that concern the workspace's files, or `only` these, down to this strength of evidence."""

    def checkpoint() -> None:
        if cancelled and cancelled():
            raise Cancelled

    wanted = list(workspace.files if only is None else only)
    paths = [*wanted, *(_callers(workspace, wanted) if only is None else ())]
    sites = site_folders(python, workspace.root)
    layout = Layout((*workspace.project_files, *wanted), sites)
    depth = Depth.for_files(len(paths)) if only is None else Depth.GLANCE if hurried else Depth.USUAL
    store = None
    if cache:
        from inplacefix.analysis.cache import Cache

        store = Cache(workspace, sites, f"{evidence} {depth}")
    results = store.load() if store else {}
    missing = [path for path in paths if path not in results]
    if missing:
        from inplacefix.analysis.detection.survey import Survey
        from inplacefix.analysis.detection.workers import survey_all
        from inplacefix.analysis.interpreter.project import Project

        project = Project(workspace, layout)

        def survey(path: Path) -> FileResult:
            return Survey(project, path, evidence, depth, checkpoint).run()

        may_fork = only is None and cancelled is None
        results |= {result.path: result for result in survey_all(project, survey, missing, progress, may_fork)}
        if store:
            store.store(results.values())
    return Analysis(workspace, layout, evidence, depth, wanted, [results[path] for path in paths])


def _callers(workspace: Workspace, wanted: Collection[Path]) -> list[Path]:
    """The other files that import these, directly or not. They show how the code is built and trained."""
    files = workspace.project_files
    if len(files) > _SMALL_PROJECT or len(wanted) >= len(files):
        return []
    return list(islice(Index(workspace).importers_of(wanted), _MAX_CALLERS))
