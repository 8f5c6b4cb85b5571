"""Runs the choices of a training loop on stand-ins, where its data, packages or models cannot be had."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from inplacefix.findings import Conflict, Span, Verdict
from inplacefix.index.syntax import Nodes, has_word, tree_of
from inplacefix.probe.smoke import routes
from inplacefix.probe.wire.events import Improvised
from inplacefix.probe.wire.orders import ImproviseOrder
from inplacefix.probe.wire.settings import Observation
from inplacefix.runner.process import Run
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.recording import Mode
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.steps import definitions_around, shared_depth
from inplacefix.verify.smoke.wiring import wiring
from inplacefix.verify.trial import Outcome

_MOST_SCRIPTS, _MOST_CALLS, _MOST_PACKAGES = 2, 4, 4


def improvised_trial(bench: Bench, conflicts: Sequence[Conflict]) -> ImprovisedTrial | None:
    """One that meets the first conflict: from a script, from further in, or at last with stand-in networks."""
    bench.worker.libraries += ["torch._dynamo"]  # or each run would spend seconds on its first optimizer
    write = conflicts[0].write
    stack = (*write.callers, write.at)
    alike = [each for each in conflicts if _entry(bench.workspace, each.write.at) == _entry(bench.workspace, write.at)]
    scripts = islice(_from_scripts(bench.workspace, stack[:1]), _MOST_SCRIPTS)
    step = stack[shared_depth(conflicts[0])]
    ways = dict.fromkeys([*scripts, stack[:1], (step,)])
    own = (ImprovisedTrial(bench, way, alike, {}) for way in ways)
    wired = ImprovisedTrial(bench, [step], alike, wiring(bench.workspace, step, alike))
    return next((trial for trial in chain(own, [wired]) if trial.meets(conflicts[0])), None)


class ImprovisedTrial(RecordedTrial):
    """It shows which graph each backward goes through. Its numbers are no ground for writing an edit unasked."""

    builds_the_model = True

    def __init__(
        self, bench: Bench, way: Sequence[Span], conflicts: Sequence[Conflict], wired: dict[str, list[str]]
    ) -> None:
        super().__init__(bench.workspace, bench.options)
        self._bench, self._start, self._wired = bench, way[0], wired
        self._training = [*way, *(span for each in conflicts for span in _training_spans(each))]
        self._saves = [span for each in conflicts for save in each.saves for span in (*save.callers, save.at)]

    @property
    def subject(self) -> str:
        path, entry = _entry(self.workspace, self._start)
        return f"{entry or os.path.relpath(path, self.workspace.root)} on stand-ins"

    def meets(self, conflict: Conflict) -> bool:
        """The same write spoils one of the same saves, the original fails, and every optimizer works."""
        if any(each.lacks_optimizer for each in self._record(self.workspace, Mode.TRACED).run.said(Improvised)):
            return False
        saves = _lines(span for save in conflict.saves for span in (*save.callers, save.at))
        met = (
            each for each in self.remaining(self.workspace) if _lines([each.write.at]) == _lines([conflict.write.at])
        )
        spans = (span for each in met for save in each.saves for span in (*save.callers, save.at))
        return any(span.line in saves.get(str(span.path), ()) for span in spans) and self.baseline().failed

    def attempt_choice(self, patched: Workspace, left: int, delays_a_step: bool) -> Outcome:
        outcome = super().attempt_choice(patched, left, delays_a_step)
        before, after = (
            self._record(*each).run.said(Improvised) for each in ((self.workspace, Mode.TRACED), (patched, Mode.PLAIN))
        )
        new = [each.mistake for each in after if each.mistake and each not in before]
        if new and outcome.verdict is not Verdict.REJECTED:
            outcome = Outcome(Verdict.REJECTED, f"with the edit it stops with {new[0]}")
        if left and outcome.verdict is Verdict.VERIFIED:  # a made-up value may have cut the way to that weight
            outcome = Outcome(Verdict.UNVERIFIED, "it removes this fault, but leaves another write as it is")
        if outcome.verdict is Verdict.VERIFIED:  # a made-up value may hide a difference
            outcome = replace(outcome, reason=f"on the stand-ins, {outcome.reason}")
        if self._wired and outcome.verdict is Verdict.REJECTED:  # the guess may be at fault
            outcome = Outcome(Verdict.UNVERIFIED, outcome.reason)
        return replace(outcome, reason="; ".join(filter(None, (outcome.reason, _stand_ins(after, self._wired)))))

    def _execute(self, settings: Observation) -> Run:
        spans, (path, entry) = [*self._training, *self._saves], _entry(self.workspace, self._start)
        originals = {str(span.path): self.workspace.source(span.path).text for span in spans}
        lines = _lines(spans), _lines(self._training)
        return self._bench.ask(ImproviseOrder(self._bench.setup, settings, path, entry, *lines, originals, self._wired))


def _stand_ins(said: Sequence[Improvised], wired: dict[str, list[str]]) -> str:
    pairs = [f"`{optimizer}` steps `{'`, `'.join(networks)}`" for optimizer, networks in wired.items() if networks]
    if pairs:
        assumed = "; ".join(pairs)
        return f"the step's own statements ran on stand-in networks, optimizers and data (assumed: {assumed})"
    packages = sorted(each.package for each in said if each.package)
    if len(packages) > _MOST_PACKAGES:
        packages[_MOST_PACKAGES - 1 :] = [f"{len(packages) - _MOST_PACKAGES + 1} more packages"]
    made_up = ["the data", *["a network"] * any(each.network for each in said), *packages]
    return (
        "the project's own code ran with narrow layers and was steered to the fault, with stand-ins for "
        f"{', '.join(made_up)} and any operation that did not fit"
    )


def _training_spans(conflict: Conflict) -> list[Span]:
    backward = [*conflict.backward_callers, *filter(None, [conflict.backward_at])]
    return [*conflict.write.callers, conflict.write.at, *backward]


def _lines(spans: Iterable[Span]) -> dict[str, list[int]]:
    lines = defaultdict(list)
    for span in spans:
        lines[str(span.path)].append(span.line)
    return dict(lines)


def _entry(workspace: Workspace, span: Span) -> tuple[str, str]:
    """The file, and the function or method around a line."""
    around = definitions_around(workspace, span)
    return str(span.path), ".".join(each.name for each in around[: 1 + any(map(_is_class, around[:1]))])


def _is_class(node: ast.AST) -> bool:
    return isinstance(node, ast.ClassDef)


def _from_scripts(workspace: Workspace, start: tuple[Span, ...]) -> Iterator[tuple[Span, ...]]:
    """The ways from the top of a file to a line, shortest first. Calls are matched by name; a run checks them."""
    ways, seen = [start], set(start)
    for way in ways:
        around = definitions_around(workspace, way[0])
        if not around:
            yield way
        elif len(way) <= _MOST_CALLS:
            for call, *needed in _calls_of(workspace, way[0], around[0].name, around[-1].name):
                if call not in seen:
                    seen.add(call)
                    ways.append((call, *needed, *way))


def _calls_of(workspace: Workspace, callee: Span, owner: str, name: str) -> Iterator[list[Span]]:
    """Each with the lines of its file that import the callee's, or build its class."""
    called = owner if name == "__init__" else name
    nearest = sorted(workspace.project_files, key=lambda path: -len(os.path.commonpath([path, callee.path])))
    for source in workspace.readable(nearest):
        if has_word(source.text, called) and has_word(source.text, owner):
            nodes = Nodes(tree_of(source))
            calls = nodes.of(ast.Call)
            imports = (each for each in nodes.of(ast.ImportFrom) if has_word(each.module or "", callee.path.stem))
            built = (each for each in calls if routes.called_name(each) == owner != called)
            lines = [*(each.lineno for each in islice(imports, 1)), *(each.lineno for each in islice(built, 1))]
            needed = [Span(source.path, line) for line in lines]
            for call in calls:
                if routes.called_name(call) == called:
                    yield [Span(source.path, call.lineno), *needed]
