"""The closing sentences of the text report: what was done, what was not seen, and what to try next."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from inplacefix.findings import Coverage, Evidence, Finding, Report, Verdict
from inplacefix.report.locations import relative
from inplacefix.report.outcome import is_applied
from inplacefix.report.wording import count
from inplacefix.sources.workspace import Workspace

_MOST_FILES = 5


def headline(report: Report) -> str:
    """It does not let a run pass for more than it was."""
    result = _result(report)
    if not (report.nothing_ran or report.stopped_early):
        return result
    gap = "no forward and backward could be run" if report.nothing_ran else "the command did not run to its end"
    return f"{result} {gap.capitalize()}." if report.findings else f"{result.removesuffix('.')}, but {gap}."


def _result(report: Report) -> str:
    findings = report.findings
    if not findings:
        scope = f" in {count(report.coverage.files, 'file')}" if report.coverage else ""
        return f"No harmful in-place write found{scope}."
    applied = [finding for finding in findings if is_applied(finding, report)]
    pending = [finding for finding in findings if finding.accepted and not is_applied(finding, report)]
    left = [finding for finding in findings if not finding.accepted]
    if not applied and not pending:
        unchanged = " No file was changed." if any(finding.repair and finding.verdict for finding in left) else ""
        return f"Found {_writes(left)} in {_files(left)}.{unchanged}"
    sentences = []
    if applied:
        sentences.append(f"Repaired {_writes(applied)} in {count(len(report.written), 'file')} ({_verdicts(applied)}).")
    if pending:
        sentences.append(f"Would repair {_writes(pending)} in {_files(pending)} ({_verdicts(pending)}).")
    if left:
        sentences.append(f"{count(len(left), 'write')} left ({_verdicts(left)}).")
    return " ".join(sentences)


def blind_spots(report: Report, workspace: Workspace) -> Iterator[str]:
    """What the analysis could not see or left out, and how to see it."""
    coverage = report.coverage
    if coverage is None:
        return
    for file in coverage.cut_short[:_MOST_FILES]:
        yield f"The analysis reached its budget in {relative(file.path)}, and followed only part of {file.reason}."
    if more := coverage.cut_short[_MOST_FILES:]:
        yield f"It did so in {count(len(more), 'more file')}, which `--format json` lists."
    if coverage.assumed:
        writes = count(coverage.assumed, "write")
        yield f"Add `--assumed` to see {writes} that would fail only if an argument needs a gradient."
    if not report.findings:
        yield _unfollowed(coverage)
        if ignored := workspace.ignored_imports:
            names = shlex.join(map(relative, ignored))
            yield f"A .gitignore leaves out code that is imported. To include it: `inplacefix check . {names}`"
        yield f"If training still fails, trace it: `inplacefix trace -- {_training_command(workspace)}`"


def notebook_warnings(report: Report, workspace: Workspace) -> Iterator[str]:
    paths = {finding.write.at.path for finding in report.findings}
    for path in sorted(path for path in paths.intersection(workspace.files) if path.suffix == ".ipynb"):
        notebook = workspace.source(path).notebook
        if notebook and not notebook.ran_in_order:
            yield f"The cells of {relative(path)} were last run out of order; they were read from top to bottom."


def next_step(finding: Finding, workspace: Workspace) -> tuple[str, str]:
    """A label and a command, for the write that `explain` has located."""
    assumed = finding.conflict is not None and finding.conflict.evidence is Evidence.ASSUMED
    command = f"inplacefix apply {shlex.quote(relative(workspace.root))}"
    if finding.repair:
        return "To repair and verify it: ", f"`{command}{' --assumed' if assumed else ''}`"
    return "To try the repairs that only a run can prove: ", f"`{command} --run 'YOUR TRAINING COMMAND'`"


def _unfollowed(coverage: Coverage) -> str:
    calls, missed = coverage.tensor_calls, coverage.unfollowed_calls
    if not calls:
        return "No code that works on tensors was found."
    if not missed:
        return f"Followed every call that receives a tensor ({calls:,})."
    share = f"{missed:,} of {count(calls, 'call')} with a tensor ({missed / calls:.0%})"
    return f"Could not follow {share}. To list them: `inplacefix check --show-unfollowed`"


def _training_command(workspace: Workspace) -> str:
    scripts = [path for path in workspace.files if path.suffix == ".py" and path.name.startswith(("train", "main"))]
    best = min(
        scripts, key=lambda path: (len(path.parts), not path.name.startswith("train"), len(path.name)), default=None
    )
    return f"python {shlex.quote(relative(best))}" if best else "YOUR TRAINING COMMAND"


def _writes(findings: Sequence[Finding]) -> str:
    harmful = all(finding.conflict for finding in findings)
    return count(len(findings), "harmful write" if harmful else "in-place write")


def _files(findings: Sequence[Finding]) -> str:
    return count(len({finding.write.at.path for finding in findings}), "file")


def _verdicts(findings: Sequence[Finding]) -> str:
    tally = Counter(finding.verdict or Verdict.ADVICE for finding in findings)
    return ", ".join(f"{tally[verdict]:,} {verdict}" for verdict in Verdict if tally[verdict])
