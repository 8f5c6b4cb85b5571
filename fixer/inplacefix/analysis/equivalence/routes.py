"""The passes through the original code, kept so that those which reach an edit can be made again."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from inplacefix.analysis.detection import locating
from inplacefix.analysis.detection.entries import Entry
from inplacefix.analysis.detection.exploration import Exploration
from inplacefix.analysis.detection.passes import Pass, run_pass
from inplacefix.analysis.detection.survey import Survey
from inplacefix.analysis.detection.workers import survey_all
from inplacefix.analysis.equivalence.changes import Change
from inplacefix.analysis.interpreter.decisions import Choices
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.interpreter.unknowns import is_placeholder
from inplacefix.analysis.results import FileResult, WriteKey, write_key
from inplacefix.analysis.torch_model.tensor import node_at
from inplacefix.findings import Conflict, Write
from inplacefix.index.summary import summary_of
from inplacefix.index.syntax import has_word
from inplacefix.parallel import Advance
from inplacefix.sources.source_file import CONFIGURATION_SUFFIXES

Lines = tuple[Path, int, int]

_MAX_FILES = 30  # for each edited file, the nearest of those whose entries depend on it
_MAX_ROUTES = 6  # for each entry; four times as many in the edited file itself
_MAX_WORK = 10_000  # for each edited file; half of it where nothing needs a repair


@dataclass(eq=False)
class Route:
    """An entry with the answers that lead a pass one way through it."""

    entry: Entry
    choices: Choices
    functions: frozenset[Lines]  # those entered
    files: frozenset[Path]
    work: int
    spoilt: frozenset[object] = frozenset()  # its harmful writes, each with a save
    as_configured: bool = False  # with the values in the project's files, and not for any that they may hold

    @property
    def has_violations(self) -> bool:
        return bool(self.spoilt)

    def reaches(self, path: Path, change: Change) -> bool:
        if change.is_outside_functions:
            return path in self.files and (self.as_configured or path.suffix not in CONFIGURATION_SUFFIXES)
        return any(
            home == path and any(first <= line <= last for line in change.old_lines)
            for home, first, last in self.functions
        )


@dataclass
class _FileRoutes:
    routes: list[Route] = field(default_factory=list)
    writes: dict[WriteKey, Write] = field(default_factory=dict)

    def keep(self, done: Pass, conflicts: Sequence[Conflict]) -> None:
        state = done.state
        is_made_up = (done.raised and state.decisions.conditions) or any(
            map(is_placeholder, state.decisions.forced.values())
        )
        if is_made_up and not conflicts:
            return
        functions = frozenset(
            (each.namespace.path, each.node.lineno, each.node.end_lineno or 0)
            for each in state.entered
            if isinstance(each, Function) and each.namespace.is_users
        )
        # Most replays meet the same code, and a large project has tens of thousands of them.
        functions = next((each.functions for each in self.routes if each.functions == functions), functions)
        files = next((each.files for each in self.routes if each.files == state.files), None) or frozenset(state.files)
        spoilt = frozenset(
            (write_key(each.write), each.harm, save and (save.at, save.callers[-1:]))
            for each in conflicts
            for save in each.saves or [None]
        )
        self.routes.append(Route(done.entry, state.decisions.forced, functions, files, state.work, spoilt))
        if any(path.suffix in CONFIGURATION_SUFFIXES for path in files):
            self.routes.append(replace(self.routes[-1], as_configured=True))
        places = {
            (node_at(each.place), node_at(each.flag_place), each.grad_enabled): each
            for each in done.tape.mutations
            if each.is_computation
        }
        for write in filter(None, map(locating.write_of, places.values())):
            known = self.writes.setdefault(write_key(write), write)
            if write.grad_enabled > known.grad_enabled:
                self.writes[write_key(write)] = write


class Routes:
    """The routes of every analysed file, each found when it is first needed."""

    def __init__(self, project: Project, results: Sequence[FileResult]) -> None:
        self._project = project
        self._results = results
        self._surveyed: dict[Path, _FileRoutes] = {}
        self._started: dict[Entry, _FileRoutes] = {}
        self._dependants: dict[Path, list[FileResult]] = {}

    def writes(self, wanted: Set[Path], progress: Advance | None) -> Iterator[Write]:
        """All that are made by the routes which read these files."""
        readers = [result.path for result in self._results if not wanted.isdisjoint(result.dependencies)]
        paths = [path for path in readers if path not in self._surveyed]
        self._surveyed.update(zip(paths, survey_all(self._project, self._survey, paths, progress), strict=True))
        for path in readers:
            yield from self._surveyed[path].writes.values()

    def reaching(self, path: Path, change: Change) -> list[Route]:
        """The routes to replay. One with a new violation always counts, others within a budget.

        A caller that is left out is one that was not followed, so a smaller budget only makes an edit more careful.
        """
        nearest = self._naming(path, change, self._nearest_first(path)[:_MAX_FILES])
        spent, budget = 0, _MAX_WORK if any(each.witnessed or each.supposed for each in nearest) else _MAX_WORK // 2
        found, spoilt = [], set[object]()
        for result in nearest:
            counts: Counter[Entry] = Counter()
            is_home = result.path == path
            most = _MAX_ROUTES * (4 if is_home else 1)
            is_needed = is_home or bool(result.witnessed or result.supposed)
            for route in self._routes(result.path) if is_needed or spent < budget else ():
                if route.reaches(path, change):
                    counts[route.entry] += 1
                    is_affordable = spent < budget and (route.has_violations or counts[route.entry] <= most)
                    if is_affordable or not route.spoilt <= spoilt:
                        spoilt |= route.spoilt
                        spent += route.work
                        found.append(route)
        return found

    def starting_at(self, entry: Entry) -> list[Route]:
        """For a function that is no entry of its file."""
        if entry not in self._started:
            self._started[entry] = found = _FileRoutes()
            for done in Exploration(partial(run_pass, self._project, entry)).passes():
                found.keep(done, ())
        return self._started[entry].routes[:_MAX_ROUTES]

    def _naming(self, path: Path, change: Change, results: list[FileResult]) -> list[FileResult]:
        """Less the files that use other parts of the edited one, going by names. A script may get at any part."""
        if change.definitions is None:
            return results
        names, found = set(change.definitions), {each.path for each in results if _is_involved(each, path)} | {path}
        sources, known = list(self._project.workspace.readable({path, *(each.path for each in results)})), set[str]()
        while new := names - known:
            known |= new
            for source in sources:
                if any(has_word(source.text, name) for name in new):
                    found.add(source.path)
                    names |= summary_of(source).leading_to(known)
        return [each for each in results if each.path in found]

    def _nearest_first(self, path: Path) -> list[FileResult]:
        def distance(result: FileResult) -> tuple[bool, bool, int]:
            has_violations = any(path == each.write.at.path for each in (*result.witnessed, *result.supposed))
            return result.path != path, not has_violations, -len(os.path.commonpath((result.path, path)))

        if path not in self._dependants:
            self._dependants[path] = sorted(self._users.get(path, ()), key=distance)
        return self._dependants[path]

    @cached_property
    def _users(self) -> dict[Path, list[FileResult]]:
        users: dict[Path, list[FileResult]] = {}
        for result in self._results:
            for path in result.dependencies:
                users.setdefault(path, []).append(result)
        return users

    def _routes(self, path: Path) -> list[Route]:
        if path not in self._surveyed:
            self._surveyed[path] = self._survey(path)
        return self._surveyed[path].routes

    def _survey(self, path: Path) -> _FileRoutes:
        found = _FileRoutes()
        Survey(self._project, path, on_pass=found.keep).run()
        return found


def _is_involved(result: FileResult, path: Path) -> bool:
    conflicts = (*result.witnessed, *result.supposed)
    spans = (span for each in conflicts for span in (each.write.at, each.write.flag_at, *(s.at for s in each.saves)))
    return bool(result.entered) or any(span and span.path == path for span in spans)


def lines_of(ranges: Collection[Lines]) -> set[tuple[Path, int]]:
    return {(path, line) for path, first, last in ranges for line in range(first, last + 1)}
