"""One file's findings, from the pipeline. Everything here but `Check`'s fields is for the analysis thread."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from inplacefix import pipeline
from inplacefix.analysis.finder import Analysis, Cancelled
from inplacefix.errors import UsageError
from inplacefix.findings import Conflict, Finding, Repair, Verdict, Write
from inplacefix.lsp import disk
from inplacefix.lsp.documents import Document
from inplacefix.lsp.projects import Projects, Snapshot, settings_stamps
from inplacefix.sources.settings import Settings
from inplacefix.sources.workspace import Workspace

OptionsFor = Callable[[Settings, bool], pipeline.Options]
"""The options for a project's settings; the flag says whether code is going to be run."""

_MOST_IMPORTERS = 24
_SMALL_PROJECT_FILES = 100
_SMALL_IMPORTERS_BYTES = 40_000


class Reach(Enum):
    """Whether a write is harmful can depend on its callers, but following them all is too slow for a keystroke."""

    USUAL = auto()  # a glance, unless the importers are small, or the full analysis is known to matter
    IMPORTERS = auto()


@dataclass
class Analysed:
    snapshot: Snapshot
    options: pipeline.Options
    analysis: Analysis
    importers: tuple[Path, ...] | None  # None where they were left for later


@dataclass
class Check:
    path: Path
    stamps: dict[Path, disk.Stamp]  # of the files that it depends on
    analysed: Analysed | None = None  # None for a file that is excluded or has never parsed
    findings: tuple[Finding, ...] = ()
    problem: str | None = None
    importers_matter: bool = False
    _candidates: dict[Write, list[Repair]] = field(default_factory=dict)
    _verdicts: dict[Write, Finding] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return self.analysed is None or self.analysed.importers is not None

    @property
    def conflicts(self) -> list[Conflict]:
        return [finding.conflict for finding in self.findings if finding.conflict]

    def candidates(self, finding: Finding) -> list[Repair]:
        """The safe repairs, best first. What a smoke test has shown outranks the analysis."""
        assert self.analysed and finding.conflict
        if finding.write not in self._candidates:
            workspace, analysis = self.analysed.snapshot.workspace, self.analysed.analysis
            self._candidates[finding.write] = pipeline.candidates(workspace, finding.conflict, analysis)
        repairs, tried = self._candidates[finding.write], self._verdicts.get(finding.write)
        if tried and tried.verdict is Verdict.REJECTED:
            return []
        if tried and tried.repair and tried.verdict is Verdict.VERIFIED:
            return [tried.repair, *(repair for repair in repairs if repair.edits != tried.repair.edits)]
        return repairs

    def explained(self, finding: Finding) -> Finding:
        if finding.write in self._verdicts:
            return self._verdicts[finding.write]
        repairs = self.candidates(finding)
        return replace(finding, repair=repairs[0], advice=()) if repairs else finding

    def all_repaired(self) -> Workspace:
        assert self.analysed
        workspace, options = self.analysed.snapshot.workspace, replace(self.analysed.options, verify=False)
        rejected = {write for write, tried in self._verdicts.items() if tried.verdict is Verdict.REJECTED}
        conflicts = [conflict for conflict in self.conflicts if conflict.write not in rejected]
        report = pipeline.repair(workspace, options, conflicts=conflicts, analysis=self.analysed.analysis)
        return pipeline.patched(workspace, [finding for finding in report.findings if finding.accepted])

    def note_verdicts(self, tried: Iterable[Finding]) -> None:
        by_place = {(finding.write.at, finding.write.flag_at): finding for finding in tried}
        writes = (finding.write for finding in self.findings)
        self._verdicts = {write: by_place[key] for write in writes if (key := (write.at, write.flag_at)) in by_place}


class Checker:
    def __init__(self, options_for: OptionsFor, python: Path | None) -> None:
        self._options_for = options_for
        self._python = python
        self._projects = Projects()

    def options(self, settings: Settings, runs: bool) -> pipeline.Options:
        """The project's own choice of interpreter wins over the editor's."""
        return self._options_for(replace(settings, python=settings.python or self._python), runs)

    def check(
        self,
        path: Path,
        documents: Mapping[Path, Document],
        listing: int,
        previous: Check | None,
        reach: Reach,
        abandoned: Callable[[], bool],
    ) -> Check | None:
        """None if it was abandoned. A failure becomes the check's `problem`."""
        stamps = settings_stamps(path)
        try:
            snapshot = self._projects.snapshot(path, documents, listing)
            return self._analyse(path, snapshot, previous, reach, abandoned) if snapshot else Check(path, stamps)
        except Cancelled:
            return None
        except UsageError as error:
            return Check(path, stamps, problem=str(error))
        except Exception:
            traceback.print_exc()
            return Check(path, stamps, problem=f"{path.name} was not checked, owing to a bug; the server's log has it")

    def _analyse(
        self, path: Path, snapshot: Snapshot, previous: Check | None, reach: Reach, abandoned: Callable[[], bool]
    ) -> Check | None:
        matter = previous is not None and previous.importers_matter
        importers = _importers(path, snapshot) if matter or reach is Reach.IMPORTERS else _few_importers(path, snapshot)
        earlier = previous.analysed if previous and reach is Reach.IMPORTERS else None
        if earlier and importers == earlier.importers:
            return previous
        workspace = snapshot.workspace
        options = self.options(workspace.settings, runs=False)
        analysis = pipeline.analyse(
            workspace, options, only=[path, *(importers or ())], hurried=importers is None, cancelled=abandoned
        )
        here = [conflict for conflict in analysis.conflicts if conflict.write.at.path == path]
        findings = pipeline.findings(workspace, here, options).findings
        if reach is Reach.IMPORTERS and previous:
            matter = matter or _places(findings) != _places(previous.findings)
        analysed = Analysed(snapshot, options, analysis, importers)
        return Check(path, snapshot.stamps, analysed, findings, importers_matter=matter)


def _importers(path: Path, snapshot: Snapshot) -> tuple[Path, ...]:
    buffers = {key: document.content for key, document in snapshot.documents.items()}
    return tuple(islice(disk.importers(path, snapshot.workspace.files, buffers), _MOST_IMPORTERS))


def _few_importers(path: Path, snapshot: Snapshot) -> tuple[Path, ...] | None:
    if len(snapshot.workspace.files) > _SMALL_PROJECT_FILES:
        return None
    importers = _importers(path, snapshot)
    size = sum(stamp[1] for stamp in map(disk.stamp, importers) if stamp)
    return importers if size <= _SMALL_IMPORTERS_BYTES else None


def _places(findings: Iterable[Finding]) -> set[object]:
    return {(finding.write.at, finding.write.flag_at) for finding in findings}
