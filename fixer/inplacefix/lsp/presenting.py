"""Findings as diagnostics and hover text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from lsprotocol import types

from inplacefix.findings import Finding, Span
from inplacefix.lsp.places import Places
from inplacefix.report import wording
from inplacefix.report.locations import locate, source_of
from inplacefix.report.outcome import severity
from inplacefix.sources.workspace import Workspace

NAME = "inplacefix"

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_MOST_RELATED = 8
_MARKUP = re.compile(r"[\\`*_\[\]<>!#&~|$]")


def diagnostic(finding: Finding, at: types.Range, places: Places) -> types.Diagnostic:
    related = [
        types.DiagnosticRelatedInformation(location, label)
        for span, label in _story(finding)
        if (location := places.location(span))
    ]
    return types.Diagnostic(
        range=at,
        message=wording.message(finding, places.workspace),
        severity=_SEVERITIES.get(severity(finding), types.DiagnosticSeverity.Information),
        code=finding.code,
        source=NAME,
        related_information=related or None,
    )


def hover(findings: Sequence[Finding], workspace: Workspace, markdown: bool) -> types.MarkupContent:
    text = "\n\n".join(paragraph for finding in findings for paragraph in _explanation(finding, workspace, markdown))
    return types.MarkupContent(types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText, text)


def verdict(finding: Finding) -> str:
    """What a smoke test showed, in a sentence or two."""
    sentences = [finding.repair.title] if finding.repair else []
    if finding.training:
        sentences.append(f"{finding.training.subject}: {wording.loss_summary(finding.training)}")
    sentences += filter(None, [finding.reason, finding.hint and f"Try: {finding.hint}"])
    text = " ".join(sentence.removesuffix(".") + "." for sentence in sentences)
    return f"{(finding.verdict or 'advice').title()}. {text}".strip()


def _explanation(finding: Finding, workspace: Workspace, markdown: bool) -> Iterator[str]:
    text = _escaped if markdown else str
    yield f"{f'**{finding.code}**' if markdown else finding.code}: {text(wording.message(finding, workspace))}"
    for span, label in _story(finding):
        yield text(f"{locate(span, workspace)}: {label}")
        if source := source_of(span, workspace):
            code = source.line_text(span.line).strip()
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])  # which the code cannot close
            yield f"{fence}python\n{code}\n{fence}" if markdown else f"    {code}"
    if finding.verdict and (finding.training or finding.hint):
        yield text(verdict(finding))
    elif finding.repair:
        yield text(f"Repair: {finding.repair.title}")
    elif finding.reason:
        yield text(f"No quick-fix: {finding.reason}")
    if finding.advice:
        yield "\n".join(f"- {text(choice)}" for choice in finding.advice)


def _escaped(text: str) -> str:
    """Users' code stays text in Markdown: it cannot become a link or an image."""
    parts = re.split(r"(`[^`]+`)", text) if text.count("`") % 2 == 0 and "``" not in text else [text]
    return "".join(part if index % 2 else _MARKUP.sub(r"\\\g<0>", part) for index, part in enumerate(parts))


def _story(finding: Finding) -> list[tuple[Span, str]]:
    """Of many saves a few are enough; the flag's line comes after them and is kept."""
    related = wording.related(finding)
    return related if len(related) <= _MOST_RELATED else related[: _MOST_RELATED // 2] + related[-_MOST_RELATED // 2 :]
