"""Judges edits without running anything: the passes that reach them are made again, and must show the same values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path

from inplacefix.analysis.detection.entries import Entry
from inplacefix.analysis.detection.workers import interpreting
from inplacefix.analysis.equivalence.callers import Callers, is_public, never_passed
from inplacefix.analysis.equivalence.changes import Change, change_between
from inplacefix.analysis.equivalence.hooks import hooks_at
from inplacefix.analysis.equivalence.keys import EditedKeys
from inplacefix.analysis.equivalence.ledger import Hooks, Premises
from inplacefix.analysis.equivalence.outcomes import Contrast, Observed, compare, conflicts_on, outcome_of
from inplacefix.analysis.equivalence.routes import Route, Routes, lines_of
from inplacefix.analysis.equivalence.trail import Callee, Line
from inplacefix.analysis.interpreter.decisions import Given
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.results import FileResult, Judgement, Seen, WriteKey, internal_error, merged, write_key
from inplacefix.findings import Conflict, Write
from inplacefix.index.layout import Layout
from inplacefix.index.mentions import Mentions
from inplacefix.index.scanning import Mention, Use, Way
from inplacefix.parallel import Advance
from inplacefix.sources.source_file import CONFIGURATION_SUFFIXES, SourceFile, UnreadableSource
from inplacefix.sources.workspace import Workspace

_Doubt = Callable[[Callee], object]
# Of the routes that are watched at first. Watching one costs some thirty times more than following it.
_QUICK_WORK = 2_000
_REMEMBERED_PASSES = 500
_REMEMBERED_COMPARISONS = 2_000


class _Final(Judgement):
    """A refusal that no further route could turn."""


class Judge:
    def __init__(
        self,
        workspace: Workspace,
        layout: Layout,
        results: Sequence[FileResult],
        conflicts: Sequence[Conflict],
    ) -> None:
        layout = layout.including(workspace.ignored_files)
        self._project = Project(workspace, layout)
        self._edited = Project(workspace, layout)
        self._routes = Routes(self._project, results)
        self._conflicts = conflicts
        self.is_thorough = False  # what the cheaper routes cannot prove is judged again on all
        self.has_left_routes_out = False  # of a refusal
        self._found = lru_cache(_REMEMBERED_PASSES)(partial(conflicts_on, self._project))
        self._original = lru_cache(_REMEMBERED_PASSES)(partial(outcome_of, self._project))
        self._comparisons: dict[object, Contrast] = {}
        self._changes: dict[tuple[Path, int], Change] = {}
        self._latest: tuple[Set[Path], Set[Path]] = set(), set()  # the files last in question, and those read for them
        self._mentions = Mentions(workspace)
        self._refuters: dict[Route, int] = {}  # the later one has refused an edit, the sooner it is asked again
        self._hooks: dict[Mention, Hooks] = {}

    def harmless_writes(self, paths: Set[Path], progress: Advance | None) -> tuple[Write, ...]:
        harmful = {write_key(conflict.write) for conflict in self._conflicts}
        found: dict[WriteKey, Write] = {}
        for write in self._routes.writes(paths, progress):
            key = write_key(write)
            is_wanted = key not in harmful and (write.flag_at or write.at).path in paths
            if is_wanted:
                found.setdefault(key, write)
        return tuple(found.values())

    def unpickled_at(self) -> str | None:
        """A line that loads a whole model in a file that trains."""
        return next(
            (str(at) for way, at in self._mentions.ways if way is Way.PICKLE and self._mentions.trains(at.path)), None
        )

    def judge(self, patched: Workspace, focus: Collection[Path], seen: Seen) -> Judgement:
        try:
            changes = {path: self._change(path, patched) for path in patched.changed if path in focus}
        except UnreadableSource as error:
            return Judgement(True, reason=f"the edited file would not be valid: {error.reason}")
        for change in changes.values():
            if change.captured_name:
                return Judgement(
                    True, reason=f"`{change.captured_name}` belongs to an outer scope, and the edit would make it local"
                )
        routes = list(dict.fromkeys(each for item in changes.items() for each in self._routes.reaching(*item)))
        files = frozenset[Path](changes).union(*{route.files for route in routes})
        self._turn_to(patched, changes.keys(), files)
        try:
            return replace(interpreting(lambda: self._judge_cheaply_first(routes, changes, seen)), files=files)
        except Exception as error:  # a gap in the model proves nothing, and is reported
            return Judgement(True, error=internal_error(min(changes), "judging an edit", error))

    def _turn_to(self, patched: Workspace, focus: Set[Path], files: Set[Path]) -> None:
        """Questions come file by file, so a new file is the moment to give memory back."""
        if focus != self._latest[0]:
            self._project.tidy(self._latest[1])
            self._edited.tidy(self._latest[1])
        if len(self._comparisons) > _REMEMBERED_COMPARISONS:
            self._comparisons.clear()
        self._latest = focus, files
        self._edited.switch_to(patched, afresh=focus)  # so that the passes reach the edits outside functions

    def _judge_cheaply_first(self, routes: list[Route], changes: Mapping[Path, Change], seen: Seen) -> Judgement:
        """A caller that is not watched is unknown, so an edit that passes without it holds for every caller."""
        by_work = sorted(routes, key=lambda route: route.work)
        costly = [
            route
            for route, spent in zip(by_work, accumulate(each.work for each in by_work), strict=True)
            if spent > _QUICK_WORK
        ]
        judgement = self._judge_on([route for route in routes if route not in costly], costly, changes, seen)
        if costly and not (judgement.keeps_values and judgement.followed) and not isinstance(judgement, _Final):
            self.has_left_routes_out = True
            return self._judge_on(routes, (), changes, seen) if self.is_thorough else judgement
        return judgement

    def _judge_on(
        self, routes: list[Route], unwatched: Collection[Route], changes: Mapping[Path, Change], seen: Seen
    ) -> Judgement:
        """The `unwatched` routes only show which conflicts are left."""
        configurations = [path for path in changes if path.suffix in CONFIGURATION_SUFFIXES]
        readers = {
            path: [each for each in routes if each.as_configured and path in each.files] for path in configurations
        }
        reading = {path for each in readers.values() for route in each for path, _, _ in route.functions}
        plain = Premises(max(map(self._mentions.precision, (*changes, *reading))))
        for path, own in readers.items():
            if reason := self._other_reader(path, own, plain):
                return Judgement(True, reason=reason)
        routes = routes + self._for_unreached(routes, changes)
        originals = [each for route in routes for each in self._originals(route, plain)]
        callers = Callers(self._mentions, originals, changes.values())
        routes += self._for_unknown_callers(routes, changes, callers)
        premises = replace(
            plain, hooks=self._unfollowed_hooks(callers, changes), seen_saving=seen.saves, seen_writing=seen.writes
        )
        needless = self._needless(routes, changes, callers, plain)
        compared: list[Contrast] = []
        for route in sorted(routes, key=lambda route: -self._refuters.get(route, 0)):
            for training in _modes(route) if route not in needless or route.has_violations else ():
                comparison = self._comparison(route, training, premises)
                if comparison.difference and (plain_layers := self._outsiders_layers(route, premises)):
                    comparison = self._comparison(route, training, replace(premises, plain_layers=plain_layers))
                if route in needless:  # it only shows whether its violations are gone
                    comparison = replace(comparison, difference=None, changed=[])
                callee = next(filter(callers.unknown, comparison.changed), None)
                if comparison.difference or callee:
                    self._refuters[route] = max(self._refuters.values(), default=0) + 1
                    unseen = f"callers of `{callee}` would no longer see their argument change, and "
                    reason = comparison.difference or f"{unseen}{callee and callers.unknown(callee)}"
                    stays = not self._may_be_covered(route, plain, is_public, lambda _: False)
                    is_final = stays and (
                        not any(premises.hooks) if comparison.difference else callee and is_public(callee)
                    )
                    return (_Final if is_final else Judgement)(True, reason=reason)
                compared.append(comparison)
        others = [
            Contrast(None, False, [], [], self._found(each), conflicts_on(self._edited, each)) for each in unwatched
        ]
        removed = _writes(each.before for each in others) - _writes(each.after for each in others)
        if not removed <= _writes(each.before for each in compared):
            return Judgement(True, reason="the fault shows only in a caller that was not followed closely")
        compared += others
        reached = lines_of({lines for each in compared for lines in each.reached})
        before = merged(conflict for each in compared for conflict in each.before)
        met = {write_key(conflict.write) for conflict in before}
        return Judgement(
            followed=all((path, line) in reached for path, change in changes.items() for line in change.new_lines),
            keeps_values=True,
            changes_arguments=any(each.changes_arguments for each in compared),
            conflicts=tuple(merged(conflict for each in compared for conflict in each.after)),
            before=tuple(before),
            elsewhere=tuple(conflict for conflict in self._conflicts if write_key(conflict.write) not in met),
        )

    def _other_reader(self, path: Path, routes: list[Route], premises: Premises) -> str | None:
        if not routes:
            return f"no code that reads {path.name} was followed"
        reached = {lines for route in routes for each in self._originals(route, premises) for lines in each.reached}
        patched = self._edited.workspace
        return next(EditedKeys(patched, patched.source(path)).unfollowed_readers(lines_of(reached)), None)

    def _originals(self, route: Route, premises: Premises) -> list[Observed]:
        return [self._original(route, training, premises) for training in _modes(route)]

    def _for_unreached(self, routes: list[Route], changes: Mapping[Path, Change]) -> list[Route]:
        """A run may have found a conflict in a function that no entry leads to."""
        entered = {lines for route in routes for lines in route.functions}
        return [
            route
            for path, change in changes.items()
            if not lines_of([lines for lines in entered if lines[0] == path]) >= {(path, n) for n in change.old_lines}
            for names in change.functions
            if len(names) <= 2 and "__init__" not in names
            for route in self._new_routes(Entry(path, names[0], names[1] if names[1:] else None), routes)
        ]

    def _for_unknown_callers(
        self, routes: list[Route], changes: Mapping[Path, Change], callers: Callers
    ) -> list[Route]:
        """From the edited functions outwards, the first that anyone may call is tried with arguments of any kind."""
        pending = [
            call
            for call in callers.calls
            for path, change in changes.items()
            if path == call.callee.path and not change.old_lines.isdisjoint(call.lines)
        ]
        entries: set[Entry] = set()
        for call in pending:
            if call.entry and callers.unknown(call.callee):
                entries.add(call.entry)
            else:
                pending += [each for each in callers.calls if each.callee == call.caller and each not in pending]
        inherited = [call.entry for call in pending if call.entry and call.entry.method]
        for entry in inherited:  # a subclass may override what the method calls
            for mention in self._mentions.of(entry.name or ""):
                heir = Entry(mention.path, mention.own_class, entry.method)
                if mention.use is Use.BASE and heir not in inherited:
                    inherited.append(heir)
                    entries |= set() if any(call.entry == heir for call in callers.calls) else {heir}
        return [route for entry in sorted(entries, key=str) for route in self._new_routes(entry, routes)]

    def _new_routes(self, entry: Entry, known: list[Route]) -> list[Route]:
        is_known = any(route.entry == entry for route in known)
        return [] if is_known else self._routes.starting_at(entry)

    def _needless(
        self, routes: list[Route], changes: Mapping[Path, Change], callers: Callers, premises: Premises
    ) -> set[Route]:
        """Invented arguments say nothing where the other routes have the real ones, and reach the same edits."""

        def edits_reached(some: Collection[Route]) -> set[Line]:
            reached = {lines for route in some for each in self._originals(route, premises) for lines in each.reached}
            return edited & lines_of([lines for lines in reached if lines[0] in changes])

        edited = {(path, line) for path, change in changes.items() for line in change.old_lines}
        covered = {
            each for each in routes if self._may_be_covered(each, premises, callers.unknown, callers.unknown_in_project)
        }
        by_others = edits_reached([route for route in routes if route not in covered]) if covered else set()
        return {route for route in covered if by_others and edits_reached([route]) <= by_others}

    def _may_be_covered(self, route: Route, premises: Premises, unknown: _Doubt, unknown_in_project: _Doubt) -> bool:
        """Whether its arguments are invented for something whose callers are all known."""
        outcome = self._original(route, True, premises)
        own = [call.callee for call in outcome.calls if call.is_invented and call.callee.name != "__init__"]
        doubt = unknown_in_project if outcome.lacks_layers and not route.has_violations else unknown
        return bool(own) and not any(map(doubt, own))

    def _outsiders_layers(self, route: Route, premises: Premises) -> frozenset[str]:
        """The optional arguments that only the route makes up, if it cannot train and its eval mode is left as it is.

        To tell, a layer from outside the project would have to keep its output, in training mode with no backward.
        """
        is_made_up = Given.GIVEN in route.choices.values()
        if not (is_made_up and route.entry.name and self._original(route, True, premises).cannot_train):
            return frozenset()
        names = never_passed(self._project.workspace, self._mentions, route.entry.path, route.entry.name)
        return frozenset() if not names or self._comparison(route, False, premises).difference else names

    def _unfollowed_hooks(self, callers: Callers, changes: Mapping[Path, Change]) -> Hooks:
        """What is put in a layer's or a method's place from outside can do all that a hook can."""
        called = {name for change in changes.values() for name in change.attributes}
        replaced = frozenset(
            name
            for name in called
            for mention in self._mentions.replacing(name)
            if not callers.was_followed(mention)
            and (not mention.is_quoted or self._mentions.sets_by_name or callers.can_get_the_model(mention))
        )
        found = [Hooks(replaced, replaced, replaced)]
        for site in (site for site in self._mentions.hooks if site.is_in_loop or not callers.was_followed(site.at)):
            if site.at not in self._hooks:
                self._hooks[site.at] = hooks_at(self._project, site)
            found += [hooks] if any(hooks := self._hooks[site.at]) and callers.can_get_the_model(site.at) else []
        return Hooks(*(frozenset().union(*column) for column in zip(*found, strict=True)))

    def _comparison(self, route: Route, training: bool, premises: Premises) -> Contrast:
        changed = self._edited.workspace.changed
        unseen = replace(premises, seen_saving=frozenset(), seen_writing=frozenset())
        if not self._original(route, training, unseen).blind:  # what a run has seen of unread calls makes no difference
            premises = unseen
        texts = frozenset((path, hash(changed[path].text)) for path in route.files & changed.keys())
        key = (route, training, premises, texts)
        if key not in self._comparisons:
            moved = replace(
                premises,
                seen_saving=_moved(premises.seen_saving, changed),
                seen_writing=_moved(premises.seen_writing, changed),
            )
            old, new = self._original(route, training, premises), outcome_of(self._edited, route, training, moved)
            comparison = compare(old, new, changed)
            if comparison.difference and new.tensor_arguments:
                # A copy shows early that an argument is a tensor, and that alone makes the passes differ.
                tensors = old.tensor_arguments
                old = outcome_of(self._project, route, training, replace(premises, tensor_arguments=tensors))
                new = outcome_of(self._edited, route, training, replace(moved, tensor_arguments=tensors))
                comparison = compare(old, new, changed)
            self._comparisons[key] = comparison
        return self._comparisons[key]

    def _change(self, path: Path, patched: Workspace) -> Change:
        new = patched.source(path)
        key = (path, hash(new.text))
        if key not in self._changes:
            self._changes[key] = change_between(self._project.workspace.source(path), new)
        return self._changes[key]


def _writes(groups: Iterable[list[Conflict]]) -> set[WriteKey]:
    return {write_key(conflict.write) for group in groups for conflict in group}


def _modes(route: Route) -> tuple[bool, ...]:
    """In training, and in eval mode."""
    return (True, False) if route.entry.method and not route.choices else (True,)


def _moved(lines: frozenset[Line], changed: Mapping[Path, SourceFile]) -> frozenset[Line]:
    """The same lines in the edited files."""
    paths = {path for path, _ in lines} & changed.keys()
    edited = ((path, n) for path in paths for n in range(1, len(changed[path].line_starts) + 1))
    kept = (line for line in lines if line[0] not in paths)
    return frozenset([*kept, *((path, n) for path, n in edited if (path, changed[path].original_line(n)) in lines)])
