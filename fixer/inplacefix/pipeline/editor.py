"""What an editor asks about one file: its findings, their repairs, and a smoke test of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from inplacefix.analysis import finder
from inplacefix.findings import Choice, Conflict, Finding, Repair, Report, Verdict, Write
from inplacefix.pipeline.apply import patched, repair
from inplacefix.pipeline.check import findings, is_reported
from inplacefix.pipeline.options import Options, Progress
from inplacefix.repair.choose import proved_repairs
from inplacefix.repair.merging import as_repair
from inplacefix.repair.proving import Prover
from inplacefix.sources.workspace import Workspace


class FileFindings:
    """The findings in one file, as it was when it was analysed. Repairs are worked out when they are asked for."""

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        path: Path,
        is_glance: bool = False,
        cancelled: Callable[[], bool] | None = None,
    ) -> None:
        """A glance goes a short way into this file alone. Raises `Cancelled`."""
        self.workspace, self.path, self.is_glance = workspace, path, is_glance
        self._options = options
        self._analysis = finder.analyse(
            workspace,
            evidence=options.evidence,
            cache=options.cache,
            python=options.python,
            only=[path],
            hurried=is_glance,
            cancelled=cancelled,
        )
        here = [conflict for conflict in self._analysis.conflicts if conflict.write.at.path == path]
        self.findings = findings(workspace, options, (each for each in here if is_reported(workspace, options, each)))
        self._repairs: dict[Write, list[Repair]] = {}
        self._tried: dict[Write, Finding] = {}

    @property
    def conflicts(self) -> list[Conflict]:
        return [finding.conflict for finding in self.findings if finding.conflict]

    def repairs(self, finding: Finding) -> list[Repair]:
        """The safe ones, best first. What a smoke test has shown outranks the analysis."""
        if finding.conflict and finding.write not in self._repairs:
            proved = proved_repairs(Prover(self.workspace, self._analysis), finding.conflict)
            self._repairs[finding.write] = list(map(as_repair, proved))
        repairs, tried = self._repairs[finding.write], self._tried.get(finding.write, finding)
        if tried.repair and tried.verdict is Verdict.VERIFIED:
            return [tried.repair, *(other for other in repairs if other.edits != tried.repair.edits)]
        return [] if tried.verdict is Verdict.REJECTED else repairs

    def choices(self, finding: Finding) -> tuple[Choice, ...]:
        """Less those that a smoke test has rejected. No repair of the whole file takes one."""
        return self._tried.get(finding.write, finding).choices

    def explained(self, finding: Finding) -> Finding:
        """With its verdict if it has been run, and otherwise with its best repair."""
        if finding.write in self._tried:
            return self._tried[finding.write]
        repairs = self.repairs(finding)
        return replace(finding, repair=repairs[0], advice=()) if repairs else finding

    def all_repaired(self) -> Workspace:
        """As `apply --no-verify` would leave it, less the repairs that a smoke test has rejected."""
        rejected = {write for write, tried in self._tried.items() if tried.verdict is Verdict.REJECTED}
        conflicts = [conflict for conflict in self.conflicts if conflict.write not in rejected]
        report = repair(self.workspace, replace(self._options, verify=False), only=conflicts, analysis=self._analysis)
        return patched(self.workspace, report.findings)

    def smoke_test(self, conflicts: Sequence[Conflict], progress: Progress) -> Report:
        """Runs the user's code, if the options say `verify`."""
        return repair(self.workspace, self._options, progress, only=conflicts, analysis=self._analysis)

    def note_verdicts(self, tried: Iterable[Finding]) -> None:
        """Those of a smoke test, which has run in another process."""
        by_place = {(finding.write.at, finding.write.flag_at): finding for finding in tried}
        writes = (finding.write for finding in self.findings)
        self._tried = {write: by_place[key] for write in writes if (key := (write.at, write.flag_at)) in by_place}
