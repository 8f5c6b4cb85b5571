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


def hover(findings: Sequence[Finding], places: Places, markdown: bool) -> types.MarkupContent:
    style = _Markdown() if markdown else _Plain()
    text = "\n\n".join(paragraph for finding in findings for paragraph in _explanation(finding, places, style))
    return types.MarkupContent(types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText, text)


def verdict(finding: Finding) -> str:
    """What a smoke test showed, in a sentence or two."""
    sentences = [finding.repair.title] if finding.repair else []
    if finding.training:
        sentences.append(f"{finding.training.subject}: {wording.loss_summary(finding.training)}")
    sentences += filter(None, [finding.reason, finding.hint and f"Try: {finding.hint}"])
    text = " ".join(sentence.removesuffix(".") + "." for sentence in sentences)
    return f"{(finding.verdict or 'advice').title()}. {text}".strip()


class _Plain:
    def text(self, text: str) -> str:
        return text

    def heading(self, text: str) -> str:
        return text

    def code(self, code: str) -> str:
        return f"    {code}"


class _Markdown(_Plain):
    """Users' code stays text: it cannot close a fence, or become a link or an image."""

    def text(self, text: str) -> str:
        parts = re.split(r"(`[^`]+`)", text) if text.count("`") % 2 == 0 and "``" not in text else [text]
        return "".join(part if index % 2 else _MARKUP.sub(r"\\\g<0>", part) for index, part in enumerate(parts))

    def heading(self, text: str) -> str:
        return f"**{text}**"

    def code(self, code: str) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        return f"{fence}python\n{code}\n{fence}"


def _explanation(finding: Finding, places: Places, style: _Plain) -> Iterator[str]:
    workspace = places.workspace
    yield f"{style.heading(finding.code)}: {style.text(wording.message(finding, workspace))}"
    for span, label in _story(finding):
        yield style.text(f"{locate(span, workspace)}: {label}")
        if source := source_of(span, workspace):
            yield style.code(source.line_text(span.line).strip())
    if finding.verdict and (finding.training or finding.hint):
        yield style.text(verdict(finding))
    elif finding.repair:
        yield style.text(f"Repair: {finding.repair.title}")
    elif finding.reason:
        yield style.text(f"No quick-fix: {finding.reason}")
    if finding.advice:
        yield "\n".join(f"- {style.text(choice)}" for choice in finding.advice)


def _story(finding: Finding) -> list[tuple[Span, str]]:
    """Of many saves a few are enough; the flag's line comes after them and is kept."""
    related = wording.related(finding)
    return related if len(related) <= _MOST_RELATED else related[: _MOST_RELATED // 2] + related[-_MOST_RELATED // 2 :]
