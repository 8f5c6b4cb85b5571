"""`--all`: rewrites the writes that conflict with nothing, where the analysis shows that no value changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from inplacefix.findings import Form, TextEdit, Write
from inplacefix.parallel import Advance, spread, worker_count
from inplacefix.repair.candidates import rungs
from inplacefix.repair.cases import Cases, verified_repairs
from inplacefix.repair.halving import holding
from inplacefix.repair.merging import Patch, edits_of, fit_together
from inplacefix.repair.proving import Prover
from inplacefix.repair.resolve import Resolver
from inplacefix_rules.site import Candidate

_Rewrite = tuple[Write, Candidate]
_Result = TypeVar("_Result")
_FILES_PER_WORKER = 8
_FILES_PER_TASK = 4


@dataclass(eq=False)
class _Batch:
    """Edits that hold by themselves: one file's rewrites, or the repairs of one file."""

    candidates: list[Candidate]
    reads: frozenset[Path]
    writes: Sequence[Write] = ()  # none for repairs, which cannot be given up

    def is_read_by(self, other: _Batch) -> bool:
        return any(edit.path in other.reads for candidate in self.candidates for edit in candidate.edits)


def rewrite_harmless(prover: Prover, cases: Cases, writes: Sequence[Write], progress: Advance | None) -> list[_Rewrite]:
    """Beside the cases' repairs. The code is followed file by file: the whole project may not fit in memory."""
    verified = verified_repairs(cases)
    proved = [case.proved for case in cases.values() if case.is_open and case.proved]
    repairs = [candidate for candidate in (*verified, *proved) if not candidate.needs_run]
    # What runs with gradients off is out of the way of every backward hook.
    wanted = sorted((write for write in writes if write.grad_enabled or write.form is Form.FLAG), key=lambda w: w.at)
    files = [list(group) for _, group in groupby(wanted, lambda write: write.at.path)]

    def rewrite(index: int) -> _Batch:
        nearby = _editing(files[index][0].at.path, repairs)
        rewrites = _rewrite_file(prover, files[index], nearby)
        candidates = [candidate for _, candidate in rewrites]
        return _Batch(candidates, prover.examine([*nearby, *candidates]).files, [write for write, _ in rewrites])

    batches = [batch for batch in _for_each(prover, rewrite, len(files), progress) if batch.writes]
    for path in sorted({edit.path for repair in repairs for edit in repair.edits}) if batches else ():
        batches.append(_Batch(nearby := _editing(path, repairs), prover.examine(nearby).files))
    kept = _holding_together(prover, _fitting(prover, batches), progress)
    rewrites = (pair for batch in kept if batch.writes for pair in zip(batch.writes, batch.candidates, strict=True))
    return [(write, candidate) for write, candidate in rewrites if fit_together(prover.workspace, verified, candidate)]


def _fitting(prover: Prover, batches: list[_Batch]) -> list[_Batch]:
    """A layer's flag may be edited for another file's sake, so two batches can meet in one file. Repairs go first."""
    taken: dict[Path, frozenset[TextEdit]] = {}
    left_out = set()
    for batch in sorted(batches, key=lambda batch: bool(batch.writes)):
        edits = edits_of(batch.candidates)
        paths = {edit.path for edit in edits}
        earlier = frozenset(edit for path in paths for edit in taken.get(path, ()))
        if earlier and Patch.of(prover.workspace, edits | earlier) is None:
            left_out.add(batch)
        else:
            taken |= {path: frozenset(edit for edit in edits | earlier if edit.path == path) for path in paths}
    return [batch for batch in batches if batch not in left_out]


def _holding_together(prover: Prover, batches: list[_Batch], progress: Advance | None) -> list[_Batch]:
    """A batch whose code reads another's files is examined with all in place, and again if that one is given up."""

    def neighbours(batch: _Batch) -> list[_Batch]:
        return [other for other in batches if other is not batch and other.is_read_by(batch)]

    def holds(index: int) -> bool:
        return examine(pending[index].candidates).is_safe

    pending = [batch for batch in batches if any(batch.writes or other.writes for other in neighbours(batch))]
    while pending:
        examine = prover.examiner_among([candidate for batch in batches for candidate in batch.candidates])
        verdicts = list(_for_each(prover, holds, len(pending), progress))
        dropped: set[_Batch] = set()
        # Where two clash, the first gives way, and the second gets another try.
        for batch in (batch for batch, held in zip(pending, verdicts, strict=True) if not held):
            if dropped.isdisjoint(neighbours(batch)):
                dropped.update([batch] if batch.writes else (other for other in neighbours(batch) if other.writes))
        batches = [batch for batch in batches if batch not in dropped]
        pending = [batch for batch in batches if any(other.is_read_by(batch) for other in dropped)]
    return batches


def _for_each(
    prover: Prover, work: Callable[[int], _Result], count: int, progress: Advance | None
) -> Iterator[_Result]:
    """A worker's internal errors come back with its results."""
    workers = worker_count(count, _FILES_PER_WORKER)
    for result, errors in spread(
        lambda index: (work(index), prover.errors), range(count), workers, _FILES_PER_TASK, progress
    ):
        prover.errors |= errors
        yield result


def _editing(path: Path, candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if any(edit.path == path for edit in candidate.edits)]


def _rewrite_file(prover: Prover, writes: list[Write], context: Sequence[Candidate]) -> list[_Rewrite]:
    resolver = Resolver(prover.workspace)  # of its own, so that the syntax trees go with it
    options = {write: _options(resolver, write) for write in writes}
    accepted: list[_Rewrite] = []
    for rank in range(max(map(len, options.values()))):
        done = {write for write, _ in accepted}
        pending = [(write, found[rank]) for write, found in options.items() if write not in done and found[rank:]]
        for is_layer in (False, True):
            alike = [rewrite for rewrite in pending if (rewrite[0].form is Form.FLAG) is is_layer]
            accepted += holding(alike, partial(_hold, prover, context), accepted)
    return accepted


def _options(resolver: Resolver, write: Write) -> list[Candidate]:
    return [rung for rung in rungs(resolver, write, None) if isinstance(rung, Candidate) and not rung.is_guess]


def _hold(
    prover: Prover, repairs: Sequence[Candidate], rewrites: Sequence[_Rewrite], taken: Sequence[_Rewrite]
) -> bool:
    context, candidates = [*repairs, *(each for _, each in taken)], [each for _, each in rewrites]
    found = prover.examine([*context, *candidates])
    # A layer's input is the one argument that callers do not expect to be changed.
    if not (found.is_safe and found.changes_arguments) or rewrites[0][0].form is Form.FLAG:
        return found.is_safe
    alone = prover.examine(candidates) if prover.examine(context).changes_arguments else found
    return alone.is_safe and not alone.changes_arguments
