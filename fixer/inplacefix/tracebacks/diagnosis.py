"""Says what an error is, and where it leads to no line, why not and what to do next."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from inplacefix.findings import Diagnosis
from inplacefix.sources.workspace import Workspace
from inplacefix.tracebacks.causes import causes_of
from inplacefix.tracebacks.clues import Clues, ErrorKind
from inplacefix.tracebacks.ranking import RankedConflict, Ranker
from inplacefix.tracebacks.signals import shape_text


def diagnose(clues: Clues, ranker: Ranker, ranked: Sequence[RankedConflict], workspace: Workspace) -> Diagnosis:
    best = next(iter(ranked), None)
    if best and best.confident and not ranker.is_foreign:
        is_sure = best.analysed and not any(other.confident for other in ranked[1:])
        return Diagnosis(_summary(clues), located=True, command=None if is_sure else _trace_command(ranker))
    reason = _why_not_located(clues, ranker, best, workspace)
    return Diagnosis(_summary(clues), False, reason, causes_of(clues), _trace_command(ranker))


def _summary(clues: Clues) -> str:
    sentence = clues.sentence
    shape = "" if sentence.shape is None else shape_text(sentence.shape)
    versions = f"at version {sentence.version} instead of {sentence.expected_version}"
    details = [
        f"{sentence.dtype or ''} {shape}".strip(),
        f"output of {sentence.node}" if sentence.node else "no grad_fn" if sentence.has_node is False else "",
        versions if sentence.writes is not None else "",
        f"saved by {clues.saver}" if clues.saver else "",
        "under torch.compile" if clues.compiled else "",
    ]
    known = ", ".join(filter(None, details))
    return sentence.kind.value.capitalize() + (f": {known}." if known else ".")


def _why_not_located(clues: Clues, ranker: Ranker, best: RankedConflict | None, workspace: Workspace) -> str:
    last = ranker.frames[-1].frame if ranker.frames else None
    if clues.sentence.kind.raised_by_write and last and not ranker.frames[-1].places:
        file = last.path or "a notebook cell"
        where = f"at line {last.line} of {file}" if last.line else f"in {file}"
        return f"the write is {where}, where the traceback ends, but that code is not in the given paths"
    if not workspace.files:
        return "there are no Python sources in the given paths"
    if ranker.is_foreign:
        return "none of the files in the traceback is in this project"
    if best is None:
        return "no write that the analysis can see fits this error"
    if clues.sentence.kind is ErrorKind.SAVED and clues.sentence.has_node is None:
        return "the text has too few details to tell the candidates apart"
    return "the candidates fit the error only in part"


def _trace_command(ranker: Ranker) -> str:
    """With the script that the traceback starts in, where it shows one."""
    first = next(iter(ranker.frames), None)
    is_script = first is not None and first.frame.function in (None, "<module>")
    script = (first.frame.path or "").rpartition("/")[2] if first and is_script else ""
    command = f"python {shlex.quote(script)}" if script.endswith(".py") else "YOUR TRAINING COMMAND"
    return f"inplacefix trace -- {command}"
