"""Puts the edits of several repairs together, and maps positions in the result back to the original."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import groupby

from inplacefix.findings import Conflict, Repair, Span, TextEdit
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix_rules.site import Candidate


def edits_of(candidates: Iterable[Candidate]) -> frozenset[TextEdit]:
    return frozenset(TextEdit(e.path, e.start, e.end, e.text) for candidate in candidates for e in candidate.edits)


def as_repair(candidate: Candidate) -> Repair:
    return Repair(candidate.title, tuple(merged(edits_of([candidate]))))


def fit_together(workspace: Workspace, taken: Collection[Candidate], candidate: Candidate) -> bool:
    """Whether a candidate, which is valid by itself, can be written beside those that are taken."""
    return not taken or Patch.of(workspace, edits_of([*taken, candidate])) is not None


def merged(edits: Iterable[TextEdit]) -> list[TextEdit]:
    """In order, without repeats, and with the insertions at one place joined into one."""
    result = []
    for (path, start, end), group in groupby(sorted(set(edits)), lambda edit: (edit.path, edit.start, edit.end)):
        if start == end:
            result.append(TextEdit(path, start, end, "".join(sorted((edit.text for edit in group), key=_nesting))))
        else:
            result += group
    return result


def _nesting(text: str) -> int:
    """What ends an expression, then whole statements, then what opens the next expression."""
    if text.startswith("."):
        return 0
    if text.startswith((")", "]", ",")):
        return 1
    if text.isspace():
        return 2
    if "\n" in text or "\r" in text or ";" in text:
        return 3
    return 4 if text.endswith("= ") else 5


class Patch:
    """A set of edits, applied in memory."""

    def __init__(self, original: Workspace, edits: Iterable[TextEdit]) -> None:
        """Raises UnreadableSource if the edits overlap."""
        self.edits = merged(edits)
        self._original = original
        self.workspace = original.with_edits(self.edits)

    @classmethod
    def of(cls, original: Workspace, edits: Iterable[TextEdit]) -> Patch | None:
        """None if the edits overlap or do not give valid Python."""
        try:
            patch = cls(original, edits)
            for source in patch.workspace.changed.values():
                source.tree  # noqa: B018
        except UnreadableSource:
            return None
        return patch

    def in_original(self, conflict: Conflict) -> Conflict | None:
        """None where the write is in text that the patch put there."""
        write = conflict.write
        at = self._span(write.at)
        if at is None:
            return None
        saves = tuple(
            replace(save, at=self._near(save.at), operand=self._span(save.operand), callers=self._spans(save.callers))
            for save in conflict.saves
        )
        return replace(
            conflict,
            write=replace(
                write,
                at=at,
                callers=self._spans(write.callers),
                flag_at=self._span(write.flag_at),
                operand=self._span(write.operand),
            ),
            saves=saves,
            backward_at=self._span(conflict.backward_at),
            backward_callers=self._spans(conflict.backward_callers),
            keys=self._spans(conflict.keys),
        )

    def _spans(self, spans: Iterable[Span]) -> tuple[Span, ...]:
        return tuple(filter(None, map(self._span, spans)))

    def _near(self, span: Span) -> Span:
        return self._span(span) or Span(span.path, self.workspace.source(span.path).original_line(span.line))

    def _span(self, span: Span | None) -> Span | None:
        if span is None or span.path not in self.workspace.changed:
            return span
        edited, original = self.workspace.changed[span.path], self._original.source(span.path)
        if span.column < 0:
            line = edited.line_text(span.line)
            start = edited.offset(span.line, 0) + len(line) - len(line.lstrip())
            end = edited.offset(span.line, 0) + len(line)
        else:
            start, end = edited.offset(span.line, span.column), edited.offset(span.end_line, span.end_column)
        first, last = self._offset(span, start, is_end=False), self._offset(span, end, is_end=True)
        if first >= last:
            return None
        if span.column < 0:
            return Span(span.path, original.line_at(first))
        return Span(span.path, *original.position(first), *original.position(last))

    def _offset(self, span: Span, offset: int, is_end: bool) -> int:
        growth = 0
        for edit in (edit for edit in self.edits if edit.path == span.path):
            begins = edit.start + growth
            if offset < begins or (is_end and offset == begins):
                break
            if offset < begins + len(edit.text):
                return edit.end if is_end else edit.start
            growth += len(edit.text) - (edit.end - edit.start)
        return offset - growth
