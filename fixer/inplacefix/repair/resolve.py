"""Finds the syntax behind a conflict's spans. They may be exact, as bytecode gives them, or only a line."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path

from inplacefix.findings import Conflict, Form, Harm, Role, Save, Span, Write
from inplacefix.sources.source_file import CONFIGURATION_SUFFIXES, UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix_rules.site import ConfiguredKey, Fault, Holder, SaveSite, WriteSite
from inplacefix_rules.syntax.names import callee, keyword
from inplacefix_rules.syntax.place import Place, Source

_FAULTS = {
    Harm.SAVED: Fault.SAVED,
    Harm.SILENT: Fault.SAVED,
    Harm.LEAF: Fault.LEAF,
    Harm.SPLIT_VIEW: Fault.SPLIT_VIEW,
    Harm.FUNCTION_VIEW: Fault.VIEW,
    Harm.NO_GRAD_VIEW: Fault.VIEW,
}
_HOLDERS = {Role.PARAMETER: Holder.PARAMETER, Role.BUFFER: Holder.BUFFER}
_OPERATORS = {"mul": ast.Mult, "div": ast.Div, "matmul": ast.MatMult, "pow": ast.Pow}
_OPERATIONS = (ast.Call, ast.BinOp, ast.Subscript, ast.AugAssign)
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)

Key = tuple[Place | Span, Place | None]
"""The same for one write, whichever finder reports it: its node, and the one that makes its layer in-place."""


class Resolver:
    """Remembers what it has looked up, and has no other state."""

    def __init__(self, workspace: Workspace) -> None:
        self.editable = frozenset(workspace.files)
        self._workspace = workspace
        self._sources: dict[Path, Source | None] = {}
        self._by_line: dict[Path, dict[int, list[ast.stmt | ast.expr]]] = {}
        self._keys: dict[Write, Key] = {}

    def key(self, write: Write) -> Key:
        key = self._keys.get(write)
        if key is None:
            flag = self._flag(write.flag_at, write.op) if write.flag_at else None
            key = self._keys[write] = (self._write(write) or write.at, flag)
        return key

    def save_key(self, save: Save) -> tuple[Place | Span, Place | None]:
        return self._place(save.at, save.op) or save.at, self._exact(save.operand)

    def site(self, write: Write, conflict: Conflict | None, neighbours: Iterable[Conflict] = ()) -> WriteSite | None:
        """None where the write is in code that cannot be read. One edit may cover `neighbours` too."""
        at = self._write(write)
        if at is None:
            return None
        saves = filter(None, map(self._save, conflict.saves)) if conflict else ()
        backward = (*conflict.backward_callers, conflict.backward_at) if conflict and conflict.backward_at else ()
        leaves = (self.key(other.write)[0] for other in neighbours if other.harm is Harm.LEAF)
        return WriteSite(
            frames=(*self._frames(write.callers), at),
            op=write.op,
            fault=_FAULTS[conflict.harm] if conflict else Fault.NONE,
            holder=_HOLDERS.get(conflict.tensor.role, Holder.VALUE) if conflict else Holder.VALUE,
            operand=self._exact(write.operand),
            flag=self._flag(write.flag_at, write.op) if write.flag_at else None,
            saves=tuple(saves),
            backward=self._frames(backward, "backward"),
            leaf_writes=frozenset(place.statement for place in leaves if isinstance(place, Place)),
            built=self._place(write.built_at) if write.built_at else None,
            layer=write.module_path,
            keys=tuple(map(self._configured, conflict.keys if conflict else ())),
        )

    def may_edit(self, path: Path) -> bool:
        return path in self.editable or (path.suffix in CONFIGURATION_SUFFIXES and self._workspace.is_given(path))

    def _configured(self, span: Span) -> ConfiguredKey:
        source = self._workspace.source(span.path)
        start, end = source.offset(span.line, span.column), source.offset(span.end_line, span.end_column)
        return ConfiguredKey(span.path, span.line, start, source.text[start:end])

    def _save(self, save: Save) -> SaveSite | None:
        layer = (save.module_path or "").rpartition(".")[2]
        found = self._nodes(save.at, save.op, layer)
        if not found:
            return None
        best, *others = found
        lookalikes = tuple(others) if save.at.column < 0 else ()
        return SaveSite(
            (*self._frames(save.callers), best), save.op, save.is_output, self._exact(save.operand), lookalikes
        )

    def _write(self, write: Write) -> Place | None:
        found = self._nodes(write.at, write.op, (write.module_path or "").rpartition(".")[2])
        if write.form in (Form.AUGMENTED, Form.ITEM) and not write.library_at:
            statements = [place.statement for place in found]
            return next((place for place in statements if isinstance(place.node, _ASSIGNMENTS)), None)
        if write.at.column < 0 and (flagged := [place for place in found if _has_keyword(place, write.form)]):
            return flagged[0]
        return next(map(_unwrapped, found), None)

    def _flag(self, span: Span, op: str) -> Place | None:
        found = self._nodes(span, op)
        if span.column < 0:
            found.sort(key=lambda place: not _has_keyword(place, Form.FLAG))
        if not found:
            return None
        statement = found[0].statement
        targets = getattr(statement.node, "targets", [getattr(statement.node, "target", None)])
        return statement if any(getattr(node, "attr", "") == "inplace" for node in targets) else _unwrapped(found[0])

    def _frames(self, spans: Iterable[Span], op: str = "") -> tuple[Place, ...]:
        return tuple(filter(None, (self._place(span, op) for span in spans)))

    def _place(self, span: Span, op: str = "") -> Place | None:
        return next(map(_unwrapped, self._nodes(span, op)), None)

    def _exact(self, span: Span | None) -> Place | None:
        if span is None or span.column < 0:
            return None
        for place in self._nodes(span):
            if isinstance(place.node, ast.expr) and _extent(place.node) == _span_extent(span):
                return place
        return None

    def _nodes(self, span: Span, op: str = "", layer: str = "") -> list[Place]:
        """The nodes that a span could mean, likeliest first."""
        source = self._source(span.path)
        if source is None:
            return []
        nodes = self._by_line[span.path].get(span.line, [])
        if span.column < 0:
            return [Place(source, node) for node in _on_line(nodes, span.line, op, layer)]
        start, end = _span_extent(span)
        around = [node for node in nodes if _extent(node)[0] <= start and end <= _extent(node)[1]]
        # Innermost first. Bytecode starts a method call that spans lines at the method's name.
        around.sort(key=lambda node: (_extent(node)[1], [-n for n in _extent(node)[0]], isinstance(node, ast.stmt)))
        return [Place(source, node) for node in around]

    def _source(self, path: Path) -> Source | None:
        if path not in self._sources:
            try:
                file = self._workspace.source(path)
                self._sources[path] = Source(path, file.text, file.tree, file.offset)
                self._by_line[path] = _index_by_line(file.tree)
            except UnreadableSource:
                self._sources[path] = None
        return self._sources[path]


def _index_by_line(tree: ast.Module) -> dict[int, list[ast.stmt | ast.expr]]:
    """Outer nodes come first. A compound statement counts for its header's first line alone."""
    index: dict[int, list[ast.stmt | ast.expr]] = {}
    for node in ast.walk(tree):
        if isinstance(node, (ast.stmt, ast.expr)):
            last = node.lineno if isinstance(node, ast.stmt) and hasattr(node, "body") else node.end_lineno
            for line in range(node.lineno, (last or node.lineno) + 1):
                index.setdefault(line, []).append(node)
    return index


def _on_line(nodes: list[ast.stmt | ast.expr], line: int, op: str, layer: str) -> list[ast.stmt | ast.expr]:
    def plain(name: str) -> str:
        return name.lower().replace("_", "")

    def unlikeliness(node: ast.stmt | ast.expr) -> tuple[bool, ...]:
        name = plain(callee(node))
        is_operator = isinstance(getattr(node, "op", None), _OPERATORS.get(plain(op), ()))
        named = bool(name) and name in (plain(op), plain(layer))
        similar = bool(name and op) and (plain(op) in name or name in plain(op))
        exact = bool(op) and callee(node) == op
        return not exact, not (named or is_operator), not similar, not isinstance(node, ast.Call), node.lineno != line

    operations = [node for node in nodes if isinstance(node, _OPERATIONS)]
    return [*sorted(operations, key=unlikeliness), *(node for node in reversed(nodes) if isinstance(node, ast.stmt))]


def _has_keyword(place: Place, form: Form) -> bool:
    return bool(keyword(place, {Form.FLAG: "inplace", Form.OUT: "out"}.get(form, "")))


def _unwrapped(place: Place) -> Place:
    return place.at(place.node.value) if isinstance(place.node, ast.Expr) else place


def _extent(node: ast.stmt | ast.expr) -> tuple[tuple[int, int], tuple[int, int]]:
    return (node.lineno, node.col_offset), (node.end_lineno or node.lineno, node.end_col_offset or 0)


def _span_extent(span: Span) -> tuple[tuple[int, int], tuple[int, int]]:
    start = span.line, span.column
    return start, max(start, (span.end_line, span.end_column))
