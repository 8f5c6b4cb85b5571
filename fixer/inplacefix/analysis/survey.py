"""Follows every entry of one file."""

from __future__ import annotations

import ast
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from inplacefix.analysis import locating
from inplacefix.analysis.conflicts import conflicts_of
from inplacefix.analysis.entries import Entry, entries_of, factory_entries
from inplacefix.analysis.exploration import explore, fault_key
from inplacefix.analysis.machine.decisions import Choices
from inplacefix.analysis.machine.makers import is_main_guard
from inplacefix.analysis.machine.namespaces import Namespace
from inplacefix.analysis.machine.unknowns import is_placeholder
from inplacefix.analysis.passes import Pass, outside, run_pass
from inplacefix.analysis.project import Project
from inplacefix.analysis.results import Depth, FileResult, WriteKey, merged, write_key
from inplacefix.analysis.spellings import TRAINED_ELSEWHERE
from inplacefix.analysis.tensors.graph import node_at
from inplacefix.findings import Conflict, Evidence, Span, Write
from inplacefix.sources.source_file import UnreadableSource

_GLANCE_BUDGET = 60


@dataclass(eq=False)
class Route:
    """A pass, kept so that it can be made again on edited code."""

    entry: Entry
    choices: Choices
    functions: frozenset[tuple[Path, int, int]]  # the lines of each function entered
    files: frozenset[Path]
    faults: frozenset[Span]
    work: int


@dataclass(eq=False)
class Survey:
    """With `keeps_routes`, entries that nobody trains are followed too: they may rely on a write."""

    project: Project
    path: Path
    evidence: Evidence
    depth: Depth
    keeps_routes: bool = False
    checkpoint: Callable[[], None] = lambda: None
    routes: list[Route] = field(default_factory=list)
    writes: dict[WriteKey, Write] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._files = {self.path}
        self._witnessed: list[Conflict] = []
        self._supposed: list[Conflict] = []
        self._harmless: set[Span] = set()
        self._trains = False
        self._lacks_layers = False  # a class calls layers that its constructor must be given
        self._followed: dict[ast.AST, Namespace] = {}
        self._unfollowed: dict[ast.AST, Namespace] = {}
        self._errors: list[str] = []

    def run(self) -> FileResult:
        try:
            source = self.project.workspace.source(self.path)
            source.tree  # noqa: B018
        except UnreadableSource as error:
            return FileResult(self.path, (self.path,), unreadable=error.reason)
        entries = self._entries()
        self._follow_each(entries)
        namespace = self.project.namespace(self.path)
        if self._lacks_layers and namespace.write_lines and self.depth is not Depth.GLANCE:
            factories = factory_entries(namespace)
            self._follow_each(factories)
            entries += factories
        calls = Counter(each.path for each in (self._followed | self._unfollowed).values() if each.is_users)
        unfollowed = Counter(each.path for each in self._unfollowed.values())
        return FileResult(
            self.path,
            dependencies=tuple(sorted(self._files, key=str)),
            witnessed=tuple(merged(self._witnessed)),
            supposed=tuple(merged(self._supposed)),
            harmless=tuple(sorted(self._harmless)),
            trains=self._trains,
            mentions_training=bool(TRAINED_ELSEWHERE.search(source.text)),
            entries=len(entries),
            calls=tuple((path, count, unfollowed[path]) for path, count in calls.items()),
            errors=tuple(self._errors),
        )

    def _entries(self) -> list[Entry]:
        frame = outside(self.project)
        try:
            entries = list(entries_of(frame, self.project.namespace(self.path), self.depth > Depth.OWN_WRITES))
        except Exception as error:
            self._note("its definitions", error)
            entries = []
        self._files |= frame.run.files
        takes_all = self.keeps_routes or self.evidence is not Evidence.CERTAIN
        return [entry for entry in entries if entry.is_trained or takes_all]

    def _follow_each(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.checkpoint()
            try:
                self._follow(entry)
            except Exception as error:  # a gap in the model must not end the run, and is reported
                self._note(str(entry), error)

    def _follow(self, entry: Entry) -> None:
        seen: set[object] = set()
        follow = partial(
            run_pass,
            self.project,
            entry,
            suspects=self.evidence is Evidence.SUSPECTED,
            budget=_GLANCE_BUDGET if self.depth is Depth.GLANCE else None,
        )
        for done in explore(follow, self.depth):
            run = done.run
            self._files |= run.files
            self._lacks_layers |= entry.method == "forward" and not run.decisions.forced and bool(run.tape.unfollowed)
            self._followed.update(run.tape.followed)
            self._unfollowed.update(run.tape.unfollowed)
            keys = {(fault_key(fault), fault.saved and node_at(fault.saved.place)) for fault in done.faults}
            conflicts = conflicts_of(done) if not keys <= seen else []
            seen |= keys
            (self._supposed if entry.name else self._witnessed).extend(conflicts)
            if entry.name is None and not run.decisions.forced and self._is_conclusive(done):
                self._trains = run.tape.backwards > 0
                self._harmless = {write.at for each in run.tape.mutations if (write := locating.write_of(each))}
                # A layer whose flag the script has switched off is called, and makes no write.
                followed = (
                    (node, home)
                    for node, home in run.tape.followed.items()
                    if home.is_users and isinstance(node, ast.Call)
                )
                self._harmless.update(locating.span_of(home.path, node) for node, home in followed)
            is_made_up = (done.raised and run.decisions.conditions) or any(
                map(is_placeholder, run.decisions.forced.values())
            )
            if self.keeps_routes and (conflicts or not is_made_up):
                self._keep(done, conflicts)

    def _is_conclusive(self, done: Pass) -> bool:
        """Whether a script shows how the project is used: it takes no configuration, and is no package's self-test."""
        run, tape = done.run, done.run.tape
        if done.raised or run.exhausted or run.decisions.configured or self.project.layout.is_package(self.path.parent):
            return False
        # A forward pass alone is a check of the shapes, unless the script says that it needs no gradients.
        is_guarded = any(map(is_main_guard, self.project.namespace(self.path).body))
        return tape.backwards > 0 or (
            tape.infers and not (is_guarded and any(each.grad_enabled for each in tape.mutations))
        )

    def _keep(self, done: Pass, conflicts: list[Conflict]) -> None:
        run = done.run
        functions = frozenset(
            (each.namespace.path, each.node.lineno, each.node.end_lineno or 0)
            for each in run.entered
            if each.namespace.is_users
        )
        faults = frozenset(conflict.write.at for conflict in conflicts)
        self.routes.append(Route(done.entry, run.decisions.forced, functions, frozenset(run.files), faults, run.work))
        places = {
            (
                node_at(each.place),
                node_at(each.flag_place),
                each.grad_enabled,
                each.promotes,
            ): each
            for each in run.tape.mutations
            if each.tensor.storage.is_sure and each.op != "init"
        }
        for write in filter(None, map(locating.write_of, places.values())):
            known = self.writes.setdefault(write_key(write), write)
            if (write.promotes, write.grad_enabled) > (known.promotes, known.grad_enabled):
                self.writes[write_key(write)] = write

    def _note(self, what: str, error: Exception) -> None:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        self._errors.append(
            f"{self.path}: {what}: {type(error).__name__}: {error} ({Path(origin.filename).name}:{origin.lineno})"
        )
