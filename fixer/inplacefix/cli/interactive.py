"""`apply --interactive`: one repair at a time. It talks on stderr, so a patch on stdout stays clean."""

from __future__ import annotations

import sys
from dataclasses import replace

from inplacefix.cli.terminal import tell, width_of, write_lines
from inplacefix.findings import Finding, Repair, Report
from inplacefix.report.text import TextReport
from inplacefix.sources.workspace import Workspace

_ANSWERS = ("yes", "no", "all", "quit")
_HELP = "yes: write this repair. no: leave it. all: write this and the rest. quit: leave this and the rest."


def review(report: Report, workspace: Workspace) -> Report:
    """The report, with only the repairs that the user agreed to still accepted."""
    text = TextReport(report, workspace, width_of(sys.stderr))
    offers: dict[Repair, list[Finding]] = {}
    for finding in report.findings:
        if finding.accepted and finding.repair:
            offers.setdefault(finding.repair, []).append(finding)
        else:
            _show(text, [finding])

    agreed, answer = set(), ""
    for number, (repair, findings) in enumerate(offers.items(), 1):
        if answer not in ("all", "quit"):
            _show(text, findings)
            answer = _ask(f"({number}/{len(offers)}) Write this repair? [y]es, [n]o, [a]ll, [q]uit: ")
        if answer in ("yes", "all"):
            agreed.add(repair)

    findings = [f if f.repair in agreed or not f.accepted else _declined(f) for f in report.findings]
    return replace(report, findings=tuple(findings))


def _show(text: TextReport, findings: list[Finding]) -> None:
    for finding in findings:
        write_lines(text.finding(finding), sys.stderr)
        tell("")


def _ask(question: str) -> str:
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        reply = sys.stdin.readline()
        word = reply.strip().lower() if reply else "quit"
        answer = next((answer for answer in _ANSWERS if word and answer.startswith(word)), None)
        tell("" if answer else _HELP)
        if answer:
            return answer


def _declined(finding: Finding) -> Finding:
    return replace(finding, accepted=False, reason="declined in the review")
