"""Follows every entry of one file."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inplacefix.analysis.detection import glances, locating
from inplacefix.analysis.detection.conflicts import conflicts_of
from inplacefix.analysis.detection.entries import Entry, entries_of, factory_entries
from inplacefix.analysis.detection.exploration import Exploration, violation_key
from inplacefix.analysis.detection.passes import Pass, run_pass, start
from inplacefix.analysis.detection.workers import interpreting
from inplacefix.analysis.interpreter.core import Namespace
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.makers import is_main_guard
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.results import AsRun, FileResult, internal_error, merged, way_to
from inplacefix.analysis.torch_model.tape import Tape
from inplacefix.analysis.torch_model.tensor import Mutation, node_at
from inplacefix.findings import Conflict, Harm, Span
from inplacefix.sources.source_file import UnreadableSource

_GLANCE_BUDGET = 60


@dataclass(eq=False)
class Survey:
    project: Project
    path: Path
    suspects: bool = False  # treat calls into unread code as possible writes
    is_hurried: bool = False
    checkpoint: Callable[[], None] = lambda: None
    on_pass: Callable[[Pass, Sequence[Conflict]], None] = lambda done, new_conflicts: None

    def __post_init__(self) -> None:
        self._files = {self.path}
        self._witnessed: list[Conflict] = []
        self._supposed: list[Conflict] = []
        self._harmless: set[Span] = set()
        self._trains = False
        self._trained_at: set[tuple[Path, int]] = set()
        self._lends_module = False
        self._entered: set[str] = set()
        self._script_writes: dict[Span, int] = {}
        self._differentiated: set[Span] = set()
        self._lacks_layers = False  # a class calls layers that its constructor must be given
        self._followed: dict[ast.stmt | ast.expr, Namespace] = {}
        self._unfollowed: dict[ast.stmt | ast.expr, Namespace] = {}
        self._errors: list[str] = []
        self._cut_short: list[str] = []

    def run(self) -> FileResult:
        result = interpreting(self._result)
        self.project.tidy(result.dependencies)
        return result

    def _result(self) -> FileResult:
        try:
            self.project.workspace.source(self.path).tree  # noqa: B018
        except UnreadableSource as error:
            return FileResult(self.path, (self.path,), unreadable=error.reason)
        entries = self._entries()
        self._follow_each(entries)
        namespace = self.project.namespace(self.path)
        if self._lacks_layers and namespace.summary.write_lines and not self.is_hurried:
            factories = factory_entries(namespace)
            self._follow_each(factories)
            entries += factories
        calls = Counter(each.path for each in (self._followed | self._unfollowed).values() if each.is_users)
        unfollowed = {locating.span_of(home.path, node) for node, home in self._unfollowed.items() if home.is_users}
        return FileResult(
            self.path,
            dependencies=tuple(sorted(self._files, key=str)),
            witnessed=tuple(merged(self._witnessed)),
            supposed=tuple(merged(self._supposed)),
            harmless=tuple(sorted(self._harmless)),
            trains=self._trains,
            mentions_training=namespace.summary.mentions_training,
            training_lines=namespace.summary.training_lines,
            trained_at=tuple(sorted(self._trained_at)),
            entered=tuple(sorted(self._entered)),
            lends_module=self._lends_module,
            script_writes=tuple(sorted(self._script_writes.items())),
            differentiated=tuple(sorted(self._differentiated)),
            entries=len(entries),
            calls=tuple(calls.items()),
            unfollowed=tuple(sorted(unfollowed)),
            cut_short=tuple(self._cut_short),
            errors=tuple(self._errors),
        )

    def _entries(self) -> list[Entry]:
        frame = start(self.project)
        try:
            entries = list(dict.fromkeys(entries_of(frame, self.project.namespace(self.path), not self.is_hurried)))
        except Exception as error:
            self._note("its definitions", error)
            entries = []
        self._files |= frame.state.files
        return entries

    def _follow_each(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.checkpoint()
            try:
                self._follow(entry)
            except Exception as error:  # a gap in the model must not end the check, and is reported
                self._note(str(entry), error)

    def _follow(self, entry: Entry) -> None:
        if self.is_hurried and (unchanged := glances.still_clean(self.project, entry)):
            self._files |= unchanged
            return
        seen: set[object] = set()
        names, files = set[str](), set[Path]()
        budget = _GLANCE_BUDGET if self.is_hurried else None
        exploration = Exploration(partial(run_pass, self.project, entry, suspects=self.suspects, budget=budget))
        for done in exploration.passes(self.is_hurried):
            state = done.state
            self._files |= state.files
            if self.is_hurried:
                names.update(state.scopes.get(self.project.namespace(self.path), ()))
                files |= state.files
            self._lacks_layers |= (
                entry.method == "forward" and not state.decisions.forced and bool(done.tape.unfollowed)
            )
            self._followed.update(done.tape.followed)
            self._unfollowed.update(done.tape.unfollowed)
            keys = {
                (violation_key(violation), violation.saved and node_at(violation.saved.place))
                for violation in done.violations
            }
            conflicts = conflicts_of(done) if not keys <= seen else []
            seen |= keys
            (self._supposed if entry.name else self._witnessed).extend(conflicts)
            if entry.name is None and not state.decisions.forced and self._is_conclusive(done):
                self._trains, self._harmless = done.tape.backwards > 0, _writes(done.tape) | _calls(done.tape)
            if entry.name is None:
                self._note_training(done)
            self.on_pass(done, conflicts)
        if self.is_hurried and not seen:
            glances.note_clean(self.project, entry, names, files)
        if exploration.is_cut_short:
            self._cut_short.append(str(entry))

    def _note_training(self, done: Pass) -> None:
        tape = done.tape
        self._lends_module |= tape.lends_module
        self._entered.update(each.class_name or each.name for each in done.state.entered if isinstance(each, Function))
        if not (tape.unread_layers or done.state.exhausted):
            self._trained_at |= tape.training_lines
        refused = {violation.mutation for violation in tape.violations if violation.harm is Harm.LEAF}
        allowed = {node_at(each.place): each for each in tape.mutations if _gets_gradient(each) and each not in refused}
        self._differentiated.update(write.at for each in allowed.values() if (write := locating.write_of(each)))
        if not tape.backwards and self.project.layout.is_package(self.path.parent):
            return  # a package's self-test
        is_followed = tape.backwards and not (tape.unfollowed or done.raised or done.state.exhausted)
        with_gradient = AsRun.HARMLESS if is_followed else AsRun.UNSURE
        checks_shapes = not (tape.backwards or tape.infers)  # on plain data, which says nothing about training
        states = {(node_at(each.place), checks_shapes or _gets_gradient(each)): each for each in tape.mutations}
        found = [
            (write.at, with_gradient if gets_gradient else AsRun.NO_GRADIENT)
            for (_, gets_gradient), mutation in states.items()
            if (write := locating.write_of(mutation))
        ]
        if is_followed and not done.state.decisions.forced:
            found += ((span, AsRun.HARMLESS) for span in _calls(tape) - {span for span, _ in found})
        for span, state in found:
            self._script_writes[span] = max(int(state), self._script_writes.get(span, 0))

    def _is_conclusive(self, done: Pass) -> bool:
        """Whether a script shows how the project is used: it takes no configuration, and is no package's self-test."""
        state, tape = done.state, done.tape
        if (
            done.raised
            or state.exhausted
            or state.decisions.configured
            or self.project.layout.is_package(self.path.parent)
        ):
            return False
        # A forward pass alone is a check of the shapes, unless the script says that it needs no gradients.
        is_guarded = any(map(is_main_guard, self.project.namespace(self.path).body))
        return tape.backwards > 0 or (
            tape.infers and not (is_guarded and any(each.grad_enabled for each in tape.mutations))
        )

    def _note(self, what: str, error: Exception) -> None:
        self._errors.append(internal_error(self.path, what, error))


def _gets_gradient(mutation: Mutation) -> bool:
    return mutation.grad_enabled and bool(mutation.tensor.root.grad or not mutation.tensor.storage.is_sure)


def _writes(tape: Tape) -> set[Span]:
    return {span for each in tape.mutations if (write := locating.write_of(each)) for span in way_to(write)}


def _calls(tape: Tape) -> set[Span]:
    """A layer whose flag the script has switched off is called, and makes no write."""
    calls = ((node, home) for node, home in tape.followed.items() if home.is_users and isinstance(node, ast.Call))
    return {locating.span_of(home.path, node) for node, home in calls}
