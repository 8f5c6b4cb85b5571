"""The report for people. Users' text only ever enters through `printable`."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from inplacefix.findings import Choice, Conflict, Finding, Harm, Report, Verdict
from inplacefix.report import summary, wording
from inplacefix.report.escaping import printable
from inplacefix.report.excerpts import Mark, changed_lines, excerpts
from inplacefix.report.locations import locate, relative
from inplacefix.report.outcome import exit_status, internal_errors, is_applied
from inplacefix.report.styles import plain, styled
from inplacefix.sources.workspace import Workspace

_VERDICT_STYLES = {Verdict.VERIFIED: "green", Verdict.UNVERIFIED: "yellow", Verdict.REJECTED: "red"}
_MOST_RELATED = 5
_MOST_PATHS_REPEATED = 3
_CODE = re.compile(r"`[^`]*`")


class TextReport:
    """Lines for a terminal `width` columns wide, or unwrapped for a file or pipe."""

    def __init__(self, report: Report, workspace: Workspace, width: int | None = None) -> None:
        self._report = report
        self._workspace = workspace
        self._width = width

    def lines(self) -> Iterator[str]:
        yield from self._findings()
        yield from self.closing()

    def leftovers(self) -> Iterator[str]:
        """The report of `check --add-ignore`, which ends on its own note."""
        yield from self._findings()
        yield from self.remarks()

    def _findings(self) -> Iterator[str]:
        for finding in self._report.findings:
            yield from self.finding(finding)
            yield ""

    def with_next_step(self, paths: Sequence[Path], assumed: bool, unfollowed: bool) -> Iterator[str]:
        """The report of `check`, which was given these paths and flags."""
        for span in self._report.coverage.unfollowed if unfollowed and self._report.coverage else ():
            code = self._workspace.source(span.path).line_text(span.line).strip()
            yield printable(f"{locate(span, self._workspace)}: not followed: {code}")
        yield from self.lines()
        if self._report.findings and not self._workspace.overlay:
            named = list(map(str, paths)) if 0 < len(paths) <= _MOST_PATHS_REPEATED else ["."]
            command = shlex.join(["inplacefix", "apply", *named, *["--assumed"] * assumed])
            yield from self.paragraph("", f"To repair and verify: `{command}`")

    def explanation(self) -> Iterator[str]:
        """The report of `explain`."""
        findings, diagnosis = self._report.findings, self._report.diagnosis
        assert diagnosis
        yield from self.paragraph("Error: ", diagnosis.error)
        yield ""
        if not diagnosis.located:
            yield from self.paragraph("Not located: ", f"{diagnosis.reason}.", "bold yellow")
            yield ""
            yield from self.paragraph("Causes that are known to give this signature:", "")
            for cause in diagnosis.causes:
                yield from self.paragraph("  - ", cause, "")
            yield ""
        for rank, finding in enumerate(findings, 1):
            if len(findings) > 1 or not diagnosis.located:
                yield from self.paragraph(f"{'Candidate' if diagnosis.located else 'Guess'} {rank}", "")
            yield from self.finding(finding)
            yield ""
        yield from self.remarks()
        if diagnosis.located:
            yield from self.paragraph("Most likely: ", str(locate(findings[0].write.at, self._workspace)))
            yield from self.paragraph(*summary.next_step(findings[0], self._workspace), wrap=False)
        if diagnosis.command:
            yield from self.paragraph("To name the line for certain: ", f"`{diagnosis.command}`", wrap=False)

    def finding(self, finding: Finding) -> Iterator[str]:
        at = locate(finding.write.at, self._workspace)
        code_style = "bold red" if finding.conflict else "bold yellow"
        heading = styled(printable(f"{at}:{at.column}"), "bold") + ": " + styled(finding.code, code_style)
        message = wording.message(finding, self._workspace)
        if self._width:
            yield heading
            yield from self.paragraph("  ", message)
        else:
            yield f"{heading} {message}"
        if finding.conflict:
            yield ""
            yield from self._evidence(finding, finding.conflict)
        if details := list(self._details(finding)):
            yield ""
            yield from details

    def remarks(self) -> Iterator[str]:
        report = self._report
        for skipped in report.skipped:
            yield from self.paragraph("Skipped ", f"{printable(relative(skipped.path))}: {skipped.reason}", "yellow")
        for error in internal_errors(report):
            yield from self.paragraph("Internal error (a bug in inplacefix; this code was not checked): ", error, "red")
        for note in (*report.notes, *summary.notebook_warnings(report, self._workspace)):
            yield from self.paragraph("", note)

    def closing(self) -> Iterator[str]:
        """All that follows the findings."""
        yield from self.remarks()
        style = "bold" if exit_status(self._report) or self._report.stopped_early else "bold green"
        yield from (styled(plain(line), style) for line in self.paragraph("", summary.headline(self._report)))
        for sentence in summary.blind_spots(self._report, self._workspace):
            yield from self.paragraph("", sentence)

    def _evidence(self, finding: Finding, conflict: Conflict) -> Iterator[str]:
        related = wording.related(finding)
        saves = {save.at for save in conflict.saves}
        spare = [span for span, _ in related if span in saves][_MOST_RELATED - 2 :]
        marks = [Mark(span, label) for span, label in related if span not in spare]
        label = "this overwrites it" if conflict.harm in (Harm.SAVED, Harm.SILENT) else "this write raises the error"
        yield from excerpts([*marks, Mark(finding.write.at, label, is_write=True)], self._workspace, self._width)
        if spare:
            yield styled(f"         and {wording.count(len(spare), 'more save')}", "dim")

    def _details(self, finding: Finding) -> Iterator[str]:
        if tensor := _tensor_facts(finding):
            yield from self.paragraph("  Tensor: ", tensor)
        if finding.conflict and finding.conflict.tests and not finding.training:
            yield from self.paragraph("  Met in: ", wording.tests_named(finding.conflict.tests))
        for clue in finding.clues:
            yield from self.paragraph("  Clue: ", clue)
        if finding.repair:
            yield from self.paragraph(f"  {self._repair_state(finding)}: ", finding.repair.title)
            yield from changed_lines(finding.repair, self._workspace, finding.write.at.path)
        if finding.chosen:
            yield from self.paragraph("  Effect: ", finding.chosen.effect)
        yield from self._verdict(finding)
        for advice in () if finding.choices else finding.advice:
            yield from self.paragraph("    - ", advice, "")
        for choice in () if finding.chosen and finding.accepted else finding.choices:
            if not (finding.accepted and finding.repair and choice.repair.edits == finding.repair.edits):
                yield from self._choice(choice, finding)
        if finding.hint:
            yield from self.paragraph("  Try: ", finding.hint, wrap=False)

    def _choice(self, choice: Choice, finding: Finding) -> Iterator[str]:
        """The patch is shown by `apply`, unless there is a repair that changes nothing."""
        yield from self.paragraph(f"  {'Or' if finding.accepted else 'Choice'} --choose {choice.name}: ", str(choice))
        if choice.verdict and not finding.accepted:
            yield from changed_lines(choice.repair, self._workspace, finding.write.at.path)
        if choice.verdict:
            ran = [wording.choice_run(choice.training)] if choice.training else []
            text = "; ".join([*ran, *filter(None, [choice.reason])])
            yield from self.paragraph(
                f"    {choice.verdict.title()}: ", _sentence(text), _VERDICT_STYLES[choice.verdict]
            )

    def _repair_state(self, finding: Finding) -> str:
        if is_applied(finding, self._report):
            return "Repaired"
        return "Repair" if finding.accepted or finding.verdict is None else "Not written"

    def _verdict(self, finding: Finding) -> Iterator[str]:
        sentences = [finding.reason] if finding.reason else []
        if finding.chosen and finding.training:
            sentences.insert(0, wording.choice_run(finding.training))
        elif (training := finding.training) and training.tests:
            tests = wording.suite_sentences(training.tests, finding.conflict.tests if finding.conflict else ())
            matches = f"each test's values and gradients match the reference on {training.device}"
            sentences[:0] = [*tests, *[matches] * (finding.verdict is Verdict.VERIFIED)]
        elif training:
            result = "failed before, and now matches the reference" if finding.verdict is Verdict.VERIFIED else "ran"
            sentences.insert(0, f"{training.subject} {result} on {training.device}; {wording.loss_summary(training)}")
        verdict = finding.verdict or (Verdict.ADVICE if finding.advice else None)
        text = " ".join(
            _sentence(text[0].upper() + text[1:] if place else text) for place, text in enumerate(sentences)
        )
        if verdict:
            yield from self.paragraph(f"  {verdict.title()}: ", text, f"bold {_VERDICT_STYLES.get(verdict, 'cyan')}")
        elif text:
            yield from self.paragraph("  ", text)

    def paragraph(self, label: str, text: str, style: str = "bold", *, wrap: bool = True) -> Iterator[str]:
        indent = " " * (len(label) if len(label) <= 6 else 4)
        for number, part in enumerate(text.split("\n")):
            first = indent if number else label
            for index, line in enumerate(self._wrapped(first, printable(part), indent, wrap)):
                line, cut = line.rstrip(), 0 if number or index else len(label)
                yield styled(line[:cut], style) + _CODE.sub(lambda code: styled(code[0], "cyan"), line[cut:])

    def _wrapped(self, first: str, text: str, indent: str, wrap: bool) -> list[str]:
        if not (self._width and wrap and text):
            return [first + text]
        # Code in backticks stays on one line, so that it can be copied.
        joined = _CODE.sub(lambda code: code[0].replace(" ", "\0"), text)
        wrapper = textwrap.TextWrapper(self._width, first, indent, break_long_words=False, break_on_hyphens=False)
        return [line.replace("\0", " ") for line in wrapper.wrap(joined)]


def _tensor_facts(finding: Finding) -> str | None:
    conflict = finding.conflict
    if conflict is None or conflict.tensor.shape is None:
        return None
    facts = [f"{conflict.tensor.dtype or ''} {list(conflict.tensor.shape)}".strip()]
    if conflict.tensor.name:
        facts = [f"`{conflict.tensor.name}`, saved as {facts[0]}"]
    elif saved_in := next((save.module_path for save in conflict.saves if save.module_path), None):
        facts.append(f"saved in {_layer(saved_in)}")
    if finding.write.module_path:
        facts.append(f"written in {_layer(finding.write.module_path)}")
    return ", ".join(facts)


def _layer(path: str) -> str:
    return f"layer {path}" if path[0].isdecimal() else path


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "`")) or "\n" in text else f"{text}."
