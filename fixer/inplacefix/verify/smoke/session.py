"""The smoke tests of one `apply`, which share a process so that torch is imported once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from inplacefix.errors import UsageError
from inplacefix.findings import Conflict, Span
from inplacefix.probe.wire.orders import Found
from inplacefix.probe.wire.plans import Request
from inplacefix.sources.settings import RunRecipe
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.smoke import flags, reproducing
from inplacefix.verify.smoke.bench import Bench
from inplacefix.verify.smoke.improvised import improvised_trial
from inplacefix.verify.smoke.pieces import PieceTrial, piece_request
from inplacefix.verify.smoke.subjects import requests_to_try
from inplacefix.verify.smoke.sweep import DISCOVER, USUAL_BUDGET_S, Tally, own_models, sweep_models
from inplacefix.verify.smoke.trial import SmokeTrial
from inplacefix.verify.trial import RunOptions, Trial

_Line = tuple[Path, int]
_PIECE_S = 5.0


@dataclass(frozen=True)
class Sweep:
    conflicts: tuple[Conflict, ...] = ()
    note: str | None = None


class SmokeSession:
    """A context manager. It starts no process until one is needed."""

    def __init__(
        self, workspace: Workspace, options: RunOptions, model: str | None = None, inputs: Sequence[str] = ()
    ) -> None:
        self._workspace = workspace
        self._bench = Bench(workspace, options)
        self._inputs = flags.parse_inputs(inputs)
        self._model = flags.with_inputs(flags.model_request(model, workspace), self._inputs) if model else None
        self._known: list[Conflict] = []
        self._swept: dict[_Line, SmokeTrial] = {}
        self.ran = False  # some piece of the project has been through forward and backward

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bench.close()

    def start(self) -> None:
        """Have torch imported while the caller does something else."""
        with contextlib.suppress(UsageError):  # raised again if the process turns out to be needed
            self._bench.worker.start()

    @property
    def has_modules(self) -> bool:
        return bool(self._model or own_models(self._bench))

    @property
    def notes(self) -> tuple[str, ...]:
        notes, benches = [], list(filter(None, (self._bench, self._bench.gpu)))
        if missing := sorted({name for bench in benches for name in bench.stood_in_for}):
            notes.append(f"The smoke test stood in for {', '.join(missing)}: not installed.")
        if any(bench.skipped_weights for bench in benches):
            notes.append("The smoke test used random weights in place of pretrained ones.")
        return tuple(notes)

    def groups(self, conflicts: Iterable[Conflict]) -> list[tuple[Conflict, ...]]:
        """Those that one run is likely to meet. From here on, no search takes any of them for a stranger."""
        groups: dict[object, list[Conflict]] = {}
        for conflict in conflicts:
            self._known.append(conflict)
            plans = (each.plan for each in self._requests([conflict]))
            first = self._swept.get(_line(conflict.write.at)) or repr(next(plans, conflict))
            groups.setdefault(None if self._model else first, []).append(conflict)
        return [tuple(group) for group in groups.values()]

    def trial(self, conflicts: Iterable[Conflict], is_proved: bool = False) -> Trial:
        """`is_proved`: the analysis has approved an edit for each, so guessing can give way to a piece sooner."""
        group = tuple(conflicts)
        swept = {self._swept.get(_line(each.write.at)) for each in group}
        return (swept.pop() if len(swept) == 1 else None) or SmokeTrial(
            self._bench, lambda: self._search(group, is_proved)
        )

    def piece(self, conflict: Conflict, repaired: Collection[Conflict]) -> Trial | None:
        """None unless stand-ins are found with which the code meets the conflict, and no others than `repaired`."""
        if conflict.only_compiled or self._model or self._inputs:
            return None
        goal = reproducing.goal_for([conflict], repaired)
        with contextlib.suppress(UnreadableSource):
            found = self._bench.search(piece_request(conflict, self._workspace), goal, _PIECE_S, _PIECE_S)
            self.ran |= bool(found.merit)
            return PieceTrial(self._bench, found) if found.merit else None
        return None

    def improvised(self, conflicts: Sequence[Conflict]) -> Trial | None:
        """For the choices of a loop that cannot be run as it is."""
        trial = improvised_trial(self._bench, conflicts)
        self.ran |= trial is not None
        return trial

    def sweep(self, known: Collection[Conflict], *, cleared: Collection[Span]) -> Sweep:
        """Trace the models that have no finding. Writes that are `cleared` are not reported."""
        covered = {(subject.path, subject.name) for each in known for subject in each.subjects[:1]}
        tally = (
            self._sweep_users_model(self._model) if self._model else sweep_models(self._bench, covered, USUAL_BUDGET_S)
        )
        self.ran |= bool(tally.tested)
        spans = [*cleared, *(each.write.at for each in known)]
        settled = {(span.path, line) for span in spans for line in range(span.line, max(span.line, span.end_line) + 1)}
        conflicts: list[Conflict] = []
        for found in tally.failing:
            if settled.issuperset((Path(path), line) for path, line in found.writes):
                continue
            trial = SmokeTrial(self._bench, lambda found=found: found)  # type: ignore[misc]
            new = [each for each in trial.baseline().conflicts if _line(each.write.at) not in settled]
            self._swept.update((_line(each.write.at), trial) for each in new)
            settled.update(self._swept)
            conflicts += new
        note = tally.problem if self._model else _sweep_note(tally)
        return Sweep(tuple(conflicts), note)

    def _sweep_users_model(self, request: Request) -> Tally:
        found = self._on_either_device(lambda bench: reproducing.try_users_model(bench, request, DISCOVER))
        assert found is not None
        problem = found.error and f"{found.plan} does not run: {found.error}."
        return Tally([found] if found.writes else [], int(not problem), int(bool(problem)), problem=problem)

    def _search(self, conflicts: Sequence[Conflict], is_proved: bool) -> Found | None:
        found = self._on_either_device(lambda bench: self._reproduce(bench, conflicts, is_proved))
        self.ran |= found is not None and (found.merit > 0 or found.error is None)
        return found

    def _on_either_device(self, search: Callable[[Bench], Found | None]) -> Found | None:
        """The CPU first. Some code needs a GPU, and some faults show only there."""
        found = refusal = None
        try:
            found = search(self._bench)
        except UsageError as error:
            refusal = error
        if self._bench.gpu and (refusal or (found and found.merit < 1)):
            with contextlib.suppress(UsageError):
                other = search(self._bench.gpu)
                if other and other.merit > (found.merit if found else 0):
                    return other
        if refusal:
            raise refusal
        return found

    def _reproduce(self, bench: Bench, conflicts: Sequence[Conflict], is_proved: bool) -> Found | None:
        goal = reproducing.goal_for(conflicts, self._known)
        for request in [self._model] if self._model else self._saved_models(conflicts):
            found = reproducing.try_users_model(bench, request, goal)
            if found.merit or found.error:
                return found
        if all(each.only_compiled for each in conflicts):
            return None
        requests = self._requests(conflicts)
        if not self._model:
            inputs = self._inputs or self._saved_inputs(conflicts)
            requests = (flags.with_inputs(each, inputs) for each in requests)
        in_vain = bench.device == "cpu" and reproducing.needs_cuda(conflicts)
        return reproducing.best_of(bench, requests, goal, in_vain, is_proved)

    def _requests(self, conflicts: Sequence[Conflict]) -> Iterator[Request]:
        for conflict in conflicts:
            yield from requests_to_try(conflict, self._workspace, self._bench.catalogue)

    def _saved_models(self, conflicts: Sequence[Conflict]) -> Iterator[Request]:
        for recipe in self._saved(conflicts):
            if recipe.model:
                inputs = self._inputs or flags.parse_inputs(recipe.input)
                yield flags.with_inputs(flags.model_request(recipe.model, self._workspace), inputs)

    def _saved_inputs(self, conflicts: Sequence[Conflict]) -> dict[str, str]:
        return flags.parse_inputs(next((each.input for each in self._saved(conflicts) if not each.model), ()))

    def _saved(self, conflicts: Sequence[Conflict]) -> Iterator[RunRecipe]:
        for recipe in self._workspace.settings.recipes:
            applies = recipe.path is None or any(each.write.at.path.is_relative_to(recipe.path) for each in conflicts)
            if applies and not recipe.run:
                yield recipe


def _line(span: Span) -> _Line:
    return span.path, span.line


def _sweep_note(tally: Tally) -> str | None:
    total = tally.tested + tally.unrunnable + tally.unreached
    if not total:
        return None
    parts = [f"Ran {tally.tested} of {total} {'module' if total == 1 else 'modules'} with no static finding"]
    parts += [f"{tally.unrunnable} could not be run without --model and --input"] if tally.unrunnable else []
    parts += [f"{tally.unreached} did not fit in the {USUAL_BUDGET_S:g} s allowed"] if tally.unreached else []
    return "; ".join(parts) + "."
