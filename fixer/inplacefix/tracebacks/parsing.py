"""From the text of a log to the clues about its last in-place error."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace

from inplacefix.errors import UsageError
from inplacefix.tracebacks import cleaning, nodes
from inplacefix.tracebacks.clues import Clues, ErrorKind, PastedFrame, Sentence
from inplacefix.tracebacks.frames import in_library, read_frames
from inplacefix.tracebacks.sentences import find_sentences, loosely

_MAX_SENTENCES = 8
_TRACEBACK = re.compile(loosely("Traceback (most recent call last)", "Traceback of TorchScript"))
_FORWARD_CALL = re.compile(loosely("Traceback of forward call that caused"))
_END_OF_FORWARD_CALL = re.compile(
    loosely("(Triggered internally", "(function _print_stack", "(function print_stack", "(print_stack at")
    + f"|{loosely('Previous calculation was induced')}|{_TRACEBACK.pattern}|{_FORWARD_CALL.pattern}|RuntimeError\\b"
)
_SAVER = re.compile(
    rf"(?:{loosely('Error detected in')})([\w:\s]{{1,120}})\.\s*(?:{loosely('Traceback', 'No forward')})"
)
_SECOND_BACKWARD = re.compile(loosely("backward through the graph a second time"))
_ANY_ERROR = re.compile(r"^[\w.]{0,80}(?:Error|Exception): .{1,120}", re.MULTILINE)


def parse(text: str) -> Clues | None:
    """The clues about the last in-place error in the text, if it has one."""
    errors = [clues for stream in cleaning.streams(text) for clues in reversed(list(_errors_in(stream)))]
    if not errors:
        return None
    # A title, a summary and other ranks repeat an error, each with a part of what is known.
    latest = errors[0]
    others: set[Sentence] = set()
    for earlier in errors[1:]:
        if _agree(latest.sentence, earlier.sentence):
            latest = _merged(latest, earlier)
        else:
            others.add(earlier.sentence)
    return replace(latest, other_errors=len(others))


def clues_in(excerpts: Iterable[str], name: str) -> Clues:
    """The clues in the first excerpt that has any. Says what the text is instead, if none has."""
    texts = list(excerpts)
    for text in texts:
        if clues := parse(text):
            return clues
    raise UsageError(f"{name}: {_what_it_is_instead(cleaning.streams(texts[0])[0])}")


def _what_it_is_instead(text: str) -> str:
    if not text.strip():
        return "it is empty. Paste the error, with its traceback if you have it"
    if _SECOND_BACKWARD.search(text):
        return (
            '"backward through the graph a second time" is not an in-place error: a loss still depends on a graph '
            "that an earlier backward freed. Detach or recompute the tensor that is carried over. "
            "retain_graph=True, which torch suggests, usually leads to the in-place error next"
        )
    errors = _ANY_ERROR.findall(text)
    found = f" Its last error is {errors[-1].strip()!r}" if errors else " It holds no Python error at all"
    return f'this is not PyTorch\'s "modified by an inplace operation" error, nor one of its relatives.{found}'


def _errors_in(text: str) -> Iterator[Clues]:
    found = find_sentences(text, _MAX_SENTENCES)
    bounds = [0, *(occurrence.start for occurrence in found), len(text)]
    for index, occurrence in enumerate(found):
        before, after = text[bounds[index] : occurrence.start], text[occurrence.start : bounds[index + 2]]
        frames = _failing_frames(before)
        compiled = "BackendCompilerFailed" in before[-2000:] or any(
            "/_functorch/_aot" in (f.path or "") for f in frames
        )
        clues = Clues(occurrence.sentence, frames, compiled=compiled)
        if occurrence.sentence.kind is ErrorKind.SAVED and occurrence.sentence.anomaly_mode is not False:
            saver, forward_frames = _anomaly_block(before, -1) or _anomaly_block(after, 0) or (None, ())
            clues = replace(clues, saver=saver, forward_frames=forward_frames)
        yield clues


def _failing_frames(text: str) -> tuple[PastedFrame, ...]:
    """The last traceback, with the one that it is chained to if that alone has the user's frames."""
    for opening in reversed(list(_FORWARD_CALL.finditer(text))):
        text = text[: opening.start()] + text[_end_of_block(text, opening.end()) :]
    frames: tuple[PastedFrame, ...] = ()
    for part in reversed(_TRACEBACK.split(text)[-3:]):
        frames = read_frames(part) + frames
        if not all(map(in_library, frames)):
            break
    return frames


def _anomaly_block(text: str, which: int) -> tuple[str | None, tuple[PastedFrame, ...]] | None:
    savers, openings = _SAVER.findall(text), list(_FORWARD_CALL.finditer(text))
    if not savers and not openings:
        return None
    saver = nodes.normalise("".join(savers[which].split())) if savers else None
    start = openings[which].end() if openings else len(text)
    return saver, read_frames(text[start : _end_of_block(text, start)])


def _end_of_block(text: str, start: int) -> int:
    end = _END_OF_FORWARD_CALL.search(text, start)
    return end.start() if end else len(text)


def _agree(first: Sentence, second: Sentence) -> bool:
    return all(a is None or b is None or a == b for a, b in zip(astuple(first), astuple(second), strict=True))


def _merged(latest: Clues, earlier: Clues) -> Clues:
    known = {name: value for name, value in vars(latest.sentence).items() if value is not None}
    return Clues(
        replace(earlier.sentence, **known),
        latest.frames or earlier.frames,
        latest.saver or earlier.saver,
        latest.forward_frames or earlier.forward_frames,
        latest.compiled or earlier.compiled,
    )
