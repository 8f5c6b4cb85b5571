"""The static finder's one entrance. The interpreter is imported only if the cache leaves work to do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from inplacefix.analysis.cache import Cache
from inplacefix.analysis.results import (
    STRENGTH,
    AsRun,
    FileResult,
    Judgement,
    Seen,
    avoided_conflicts,
    cleared_writes,
    is_up_to_scripts,
    triage,
    writes_as_run,
)
from inplacefix.findings import Conflict, Coverage, Evidence, Skipped, Span, Write
from inplacefix.index.layout import Layout, site_folders
from inplacefix.index.outward import files_reaching
from inplacefix.index.project import Index
from inplacefix.index.summary import spells_training, summary_of
from inplacefix.sources.roots import is_package, is_published
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace

if TYPE_CHECKING:
    from inplacefix.analysis.equivalence.judge import Judge
    from inplacefix.parallel import Advance


class Cancelled(Exception):
    """The caller no longer wants the result."""


class Analysis:
    """The results of all files, combined. It also judges edits."""

    def __init__(
        self,
        workspace: Workspace,
        layout: Layout,
        evidence: Evidence,
        wanted: Collection[Path],
        results: Sequence[FileResult],
    ) -> None:
        self._workspace, self._layout, self._results = workspace, layout, results
        self._wanted = frozenset(wanted)
        cleared = cleared_writes(results)
        as_run = self._as_run()
        # The writes that a script shows to be harmless, and those that one makes to a non-leaf with a gradient.
        self.cleared = cleared | {span for span, state in as_run.items() if state == AsRun.NO_GRADIENT}
        avoided = avoided_conflicts(results, as_run)
        self.cleared |= {
            conflict.write.at for conflict in avoided
        }  # only made-up arguments make a smoke test fail there
        self.differentiated = frozenset(span for result in results for span in result.differentiated)
        found = [conflict for conflict in triage(results, cleared, avoided) if self._concerns(conflict)]
        self.conflicts = tuple(conflict for conflict in found if STRENGTH[conflict.evidence] <= STRENGTH[evidence])
        self._assumed = len(found) - len(self.conflicts)
        self.skipped = tuple(
            Skipped(each.path, each.unreadable) for each in results if each.unreadable and each.path in self._wanted
        )

    def _as_run(self) -> dict[Span, int]:
        """What the scripts show about each write. Files that are not analysed may train too, or a library's users."""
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
        wanted = self._wanted
        results = [result for result in self._results if not wanted.isdisjoint(result.dependencies)]
        calls = dict(sorted(each for result in results for each in result.calls if each[0] in wanted))
        unfollowed = sorted({span for result in results for span in result.unfollowed if span.path in wanted})
        return Coverage(
            files=len(wanted) - len(self.skipped),
            entries=sum(result.entries for result in results),
            tensor_calls=max(sum(calls.values()), len(unfollowed)),
            unfollowed_calls=len(unfollowed),
            assumed=self._assumed,
            internal_errors=tuple(error for result in results for error in result.errors),
            unfollowed=tuple(unfollowed),
            cut_short=tuple(Skipped(each.path, ", ".join(each.cut_short)) for each in results if each.cut_short),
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

    def try_harder(self) -> bool:
        """From now on, judge a refused edit on costly routes too. False if that can change no answer so far."""
        judge = self._judge
        was_thorough, judge.is_thorough = judge.is_thorough, judge.has_left_routes_out
        return judge.is_thorough and not was_thorough

    def unpickled_at(self) -> str | None:
        """A line that loads a whole model for training. No constructor runs for that one."""
        return self._judge.unpickled_at()

    @cached_property
    def _judge(self) -> Judge:
        from inplacefix.analysis.equivalence.judge import Judge

        return Judge(
            self._workspace,
            self._layout,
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
    """Find the conflicts that concern the workspace's files, or `only` these, down to this strength of evidence.

    They are the same as in a check of the whole project, unless it is `hurried`: a short way into these files alone.
    """

    def checkpoint() -> None:
        if cancelled and cancelled():
            raise Cancelled

    wanted = list(workspace.files if only is None else only)
    everything = list(dict.fromkeys((*wanted, *workspace.project_files)))
    sites = site_folders(python, workspace.root)
    layout = Layout(everything, sites)
    store = Cache(workspace, sites, str(evidence is Evidence.SUSPECTED)) if cache and not hurried else None
    results = store.load() if store else {}

    def complete(paths: Sequence[Path]) -> None:
        if missing := [path for path in paths if path not in results]:
            from inplacefix.analysis.detection.survey import Survey
            from inplacefix.analysis.detection.workers import survey_all
            from inplacefix.analysis.interpreter.project import Project

            def survey(path: Path) -> FileResult:
                return Survey(project, path, evidence is Evidence.SUSPECTED, hurried, checkpoint).run()

            project = Project(workspace, layout)
            results.update(zip(missing, survey_all(project, survey, missing, progress, not cancelled), strict=True))
            if store:
                store.store(results.values())

    if hurried or not set(everything) - set(wanted) - results.keys():
        complete(wanted)
    else:
        complete([*wanted, *files_reaching(Index(workspace), wanted)])
        if is_up_to_scripts(results.values(), set(wanted)):
            complete(everything)
    return Analysis(workspace, layout, evidence, wanted, [results[path] for path in everything if path in results])
