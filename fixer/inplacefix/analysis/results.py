"""What following one file's entries gives, and how the results of many files combine."""

from __future__ import annotations

import traceback
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

from inplacefix.findings import Conflict, Evidence, Form, Save, Span, Write

WriteKey = tuple[Span, Span | None]
STRENGTH = {evidence: rank for rank, evidence in enumerate(Evidence)}
CALLED_TWICE = "it is called twice before one backward"
_MAX_SAVES = 24
_MAX_SUBJECTS = 5


class AsRun(IntEnum):
    """What a script shows about a write that it makes without a conflict."""

    NO_GRADIENT = 0  # under `no_grad`, or in a frozen layer
    HARMLESS = 1
    UNSURE = 2  # some of the code around it could not be followed


@dataclass(frozen=True)
class FileResult:
    path: Path
    dependencies: tuple[Path, ...] = ()
    witnessed: tuple[Conflict, ...] = ()  # met by following a script
    supposed: tuple[Conflict, ...] = ()  # met by calling an entry with invented arguments
    harmless: tuple[Span, ...] = ()  # the writes of a script that leaves nothing open
    trains: bool = False  # that script runs a backward
    mentions_training: bool = False
    training_lines: tuple[int, ...] = ()  # its own that start a backward or unfreeze a tensor
    trained_at: tuple[tuple[Path, int], ...] = ()  # those that its script reaches, with every layer in sight
    entered: tuple[str, ...] = ()  # the classes and functions that its script runs
    lends_module: bool = False  # its script hands one to code that cannot be read
    script_writes: tuple[tuple[Span, int], ...] = ()  # under any of its options, each with its worst `AsRun`
    differentiated: tuple[Span, ...] = ()  # those that may get a gradient, and are not to a leaf
    entries: int = 0
    calls: tuple[tuple[Path, int], ...] = ()  # by file: call sites that received a tensor
    unfollowed: tuple[Span, ...] = ()  # those among them whose callee could not be read
    cut_short: tuple[str, ...] = ()  # the entries whose budget ran out
    errors: tuple[str, ...] = ()
    unreadable: str | None = None


@dataclass(frozen=True)
class Seen:
    """The lines whose calls into libraries a run has watched save a tensor, or write one."""

    saves: frozenset[tuple[Path, int]] = frozenset()
    writes: frozenset[tuple[Path, int]] = frozenset()


@dataclass(frozen=True)
class Judgement:
    """What following the edited code shows."""

    followed: bool  # every edited line was reached
    keeps_values: bool = False
    reason: str | None = None
    changes_arguments: bool = False  # a write to an argument of an entry is gone
    conflicts: tuple[Conflict, ...] = ()  # of the entries that reach the edits, in the edited positions
    before: tuple[Conflict, ...] = ()  # of the same entries, unedited
    elsewhere: tuple[Conflict, ...] = ()  # reported conflicts that those entries do not meet
    files: frozenset[Path] = frozenset()  # all that those entries read
    error: str | None = None  # the analysis itself failed


def internal_error(path: Path, what: str, error: Exception) -> str:
    origin = traceback.extract_tb(error.__traceback__)[-1]
    return f"{path}: {what}: {type(error).__name__}: {error} ({Path(origin.filename).name}:{origin.lineno})"


def write_key(write: Write) -> WriteKey:
    return write.at, write.flag_at


def merged(conflicts: Iterable[Conflict]) -> list[Conflict]:
    """One conflict for each write: the best founded, with the saves of all that are as well founded."""
    groups: dict[WriteKey, list[Conflict]] = {}
    for conflict in conflicts:
        groups.setdefault(write_key(conflict.write), []).append(conflict)
    return [_merged(group) if group[1:] else group[0] for group in groups.values()]


def _merged(group: list[Conflict]) -> Conflict:
    group.sort(
        key=lambda each: (STRENGTH[each.evidence], each.only_compiled, len(each.conditions), not each.backward_at)
    )
    best = group[0]
    alike = [each for each in group if each.evidence is best.evidence and each.harm is best.harm]
    # One step overwrites several networks, which may be of one class. Their calls beside the step tell them apart.
    depth = len(best.write.callers) + 1 if best.write.form is Form.STEP else 0
    saves: dict[object, Save] = {}
    for save in (save for each in alike for save in each.saves):
        saves.setdefault((save.at, save.operand, save.is_output, save.callers[:depth], save.callers[-1:]), save)
    subjects = []
    for subject in (subject for each in alike for subject in each.subjects):
        if subject not in subjects:
            subjects.append(subject)
    return replace(
        best,
        saves=tuple(saves.values())[:_MAX_SAVES],
        subjects=tuple(subjects[:_MAX_SUBJECTS]),
        keys=tuple(dict.fromkeys(key for each in alike for key in each.keys)),
    )


def way_to(write: Write) -> tuple[Span, ...]:
    """What a script must have run to vouch for a write. A step in a helper is early or not for each of its callers."""
    return (write.at, *write.callers[-1:]) if write.form is Form.STEP else (write.at,)


def cleared_writes(results: Collection[FileResult]) -> frozenset[Span]:
    """The writes that a script is seen to make harmlessly, which overrules what invented arguments suggest.

    A script that never trains only counts if nothing else in the project does.
    """
    explained = {path for result in results if result.harmless for path in result.dependencies}
    is_trained = any(result.mentions_training and result.path not in explained for result in results)
    harmful = {conflict.write.at for result in results for conflict in result.witnessed}
    spans = {span for result in results if result.trains or not is_trained for span in result.harmless}
    return frozenset(spans - harmful)


def writes_as_run(results: Collection[FileResult]) -> dict[Span, int]:
    """The `AsRun` of each write that the scripts make, provided that all the project's training is in sight."""
    reached = {line for result in results for line in result.trained_at}
    found: dict[Span, int] = {}
    for result in results:
        if (
            result.unreadable
            or result.lends_module
            or not reached.issuperset((result.path, line) for line in result.training_lines)
        ):
            return {}
        found |= {span: max(state, found.get(span, 0)) for span, state in result.script_writes}
    harmful = {conflict.write.at for result in results for conflict in result.witnessed}
    return {span: state for span, state in found.items() if state < AsRun.UNSURE and span not in harmful}


def is_up_to_scripts(results: Collection[FileResult], wanted: Collection[Path]) -> bool:
    """Whether a script makes a write in question. What that shows depends on the rest of the project."""
    supposed = {conflict.write.at for result in results for conflict in result.supposed}
    made = (span for result in results for span in (*result.harmless, *dict(result.script_writes)))
    return any(span in supposed or span.path in wanted for span in made)


def avoided_conflicts(results: Collection[FileResult], as_run: Mapping[Span, int]) -> set[Conflict]:
    """What invented arguments suggest about code that works as the project runs it."""
    entered = {name for result in results for name in result.entered}

    def is_avoided(conflict: Conflict) -> bool:
        state = as_run.get(conflict.write.at)
        # Whoever turns an `inplace` on asks for the write, so that setting is taken as the scripts have it.
        is_as_run = all(
            each == CALLED_TWICE or ("inplace" in each and not conflict.keys) for each in conflict.conditions
        )
        works = state == AsRun.NO_GRADIENT or (state == AsRun.HARMLESS and is_as_run)
        return works and all(subject.name in entered for subject in conflict.subjects)  # and in no other model

    return {conflict for result in results for conflict in result.supposed if is_avoided(conflict)}


def triage(results: Collection[FileResult], cleared: Collection[Span], avoided: Collection[Conflict]) -> list[Conflict]:
    """Code that works as the project runs it fails only on the assumption that someone runs it otherwise."""

    def weighed(conflict: Conflict) -> Conflict:
        is_weakened = conflict.evidence is Evidence.CERTAIN and conflict in avoided
        return replace(conflict, evidence=Evidence.ASSUMED) if is_weakened else conflict

    witnessed = [conflict for result in results for conflict in result.witnessed]
    invented = (each for result in results for each in result.supposed)
    supposed = [weighed(each) for each in invented if not all(span in cleared for span in way_to(each.write))]
    return sorted(
        merged((*witnessed, *supposed)), key=lambda each: (each.write.at, each.write.flag_at or each.write.at)
    )
