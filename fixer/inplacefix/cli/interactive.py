"""`apply --interactive`: one repair at a time. It talks on stderr, so a patch on stdout stays clean."""

from __future__ import annotations

import sys
from dataclasses import replace

from inplacefix.cli.terminal import tell, width_of, write_lines
from inplacefix.findings import Choice, Finding, Repair, Report
from inplacefix.report.text import TextReport
from inplacefix.sources.workspace import Workspace

_ANSWERS = ("yes", "no", "all", "quit")
_HELP = "yes: write this repair. no: leave it. all: write this and the rest. quit: leave this and the rest."


def review(report: Report, workspace: Workspace) -> tuple[Report, dict[int, Choice]]:
    """The report with only the agreed repairs still accepted, and the choices that were picked, by finding."""
    text = TextReport(report, workspace, width_of(sys.stderr))
    offers: dict[Repair, list[Finding]] = {}
    for finding in report.findings:
        if finding.accepted and finding.repair:
            offers.setdefault(finding.repair, []).append(finding)
        elif not finding.choices:
            _show(text, [finding])

    agreed, answer = set(), ""
    for number, (repair, findings) in enumerate(offers.items(), 1):
        if answer not in ("all", "quit"):
            _show(text, findings)
            answer = _ask(f"({number}/{len(offers)}) Write this repair? [y]es, [n]o, [a]ll, [q]uit: ")
        if answer in ("yes", "all"):
            agreed.add(repair)

    findings = [f if f.repair in agreed or not f.accepted else _declined(f) for f in report.findings]
    picks: dict[int, Choice] = {}
    for index, finding in enumerate(findings):
        if finding.accepted or not finding.choices:
            continue
        if not report.findings[index].accepted:
            _show(text, [finding])
        same = (choice for choice in finding.choices if any(choice.repair == each.repair for each in picks.values()))
        others = [
            choice for choice in finding.choices if not finding.repair or choice.repair.edits != finding.repair.edits
        ]
        if pick := next(same, None) or (_pick(others) if others and answer != "quit" else None):
            picks[index] = pick
    return replace(report, findings=tuple(findings)), picks


def _pick(choices: list[Choice]) -> Choice | None:
    """Only a whole name or its number counts, so that a stray `y` decides nothing."""
    known = {key: choice for number, choice in enumerate(choices, 1) for key in (str(number), choice.name)}
    listed = ", ".join(f"[{number}] {choice.name}" for number, choice in enumerate(choices, 1))
    while True:
        print(f"Write a choice? {listed}, [n]one: ", end="", file=sys.stderr, flush=True)
        word = (sys.stdin.readline() or "none").strip().lower()
        if word in (*known, "n", "no", "none", "q", "quit"):
            tell("")
            return known.get(word)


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
