"""Finds the error's sentence in a text and reads its fields.

A line break can fall anywhere, so the fields are read with all white space removed. Each needs the text that
closes it: `version 1` at the end of a title may once have been `version 12`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from inplacefix.findings import Harm
from inplacefix.tracebacks import nodes
from inplacefix.tracebacks.clues import ErrorKind, Sentence

_REACH = 900  # characters; the longest sentence with room for indentation
_DTYPES = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
    "bool": "bool",
    "complexfloat": "complex64",
    "complexdouble": "complex128",
    "complexhalf": "complex32",
}


def loosely(*phrases: str) -> str:
    """A pattern for any of the phrases, however they are spaced, hyphenated or broken over lines."""
    return "|".join(r"[\s\\*-]{0,40}".join(map(re.escape, phrase.replace(" ", ""))) for phrase in phrases)


_OPENINGS = {
    ErrorKind.SAVED: loosely("needed for gradient comput", "has been modified by an inplace op"),
    ErrorKind.LEAF: loosely("leaf Variable that requires grad"),
    ErrorKind.MOVED_LEAF: loosely("leaf variable has been moved into the graph"),
    ErrorKind.VIEW: loosely("is a view and is being modified"),
    ErrorKind.STALE_VIEW: loosely("its base or another view of its base"),
    ErrorKind.NO_GRAD_VIEW: loosely(
        "created in no_grad mode and is being modified",
        "created in inference mode and is being modified",
        "Inplace update to inference tensor",
    ),
}
_VERSIONS = rf"(?:{loosely('is at version')})[\s\d]+[;,]\s*(?:{loosely('expected')})"
_ANCHOR = re.compile(
    "|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in _OPENINGS.items()) + f"|(?P<versions>{_VERSIONS})",
    re.IGNORECASE,
)
_TYPE = re.compile(rf"(?:torch\.(?:[a-z]+\.)*|CPU|CUDA|MPS|XLA|XPU|Meta)({'|'.join(_DTYPES)})(?:Tensor|Type)", re.I)
_SHAPE = re.compile(r"([\[\]\w,]{0,120}?)(?:whichis|isatv)|([\[\]\w,]{0,120}?\]\])")
_NODE = re.compile(r"output\d+of([\w:]+?)(?:,?isatv|isaview|,i?s?a?t?$)|output\d+of([\w:]+?Backwards?)", re.I)


@dataclass(frozen=True)
class Occurrence:
    start: int
    sentence: Sentence


def find_sentences(text: str, limit: int) -> list[Occurrence]:
    """The last `limit` error sentences, in order."""
    openings: list[tuple[int, re.Match[str]]] = []
    previous: re.Match[str] | None = None
    for anchor in _ANCHOR.finditer(text):
        if not (previous and _continues(previous, anchor)):
            openings.append((_start_of(anchor, previous), anchor))
        previous = anchor
    ends = [start for start, _ in openings[1:]] + [len(text)]
    return [
        Occurrence(anchor.start(), _read(_kind_of(anchor), text[start : min(end, start + _REACH)]))
        for (start, anchor), end in list(zip(openings, ends, strict=False))[-limit:]
    ]


def _kind_of(anchor: re.Match[str]) -> ErrorKind:
    return ErrorKind.SAVED if anchor.lastgroup == "versions" else ErrorKind[str(anchor.lastgroup)]


def _continues(first: re.Match[str], second: re.Match[str]) -> bool:
    """Whether two anchors are parts of one sentence."""
    if first.lastgroup != ErrorKind.SAVED.name:
        return False
    between = _squeezed(first.string[first.end() : min(second.start(), first.end() + _REACH)])
    if second.lastgroup == "versions":
        return len(between) < 200
    return second.lastgroup == ErrorKind.SAVED.name and len(between) < 8 and second[0][0] in "hH"


def _start_of(anchor: re.Match[str], previous: re.Match[str] | None) -> int:
    """Two forms have their fields before their anchor."""
    lead = {"versions": 200, ErrorKind.VIEW.name: 120, ErrorKind.STALE_VIEW.name: 140}.get(str(anchor.lastgroup), 0)
    return max(anchor.start() - lead, previous.end() if previous else 0)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\*]+", "", text)


def _read(kind: ErrorKind, raw: str) -> Sentence:
    text = _squeezed(raw)
    if kind is ErrorKind.SAVED:
        return _read_saved(text)
    if kind in (ErrorKind.VIEW, ErrorKind.STALE_VIEW):
        return Sentence(kind, node=_node(text), view_harm=_view_harm(text))
    return Sentence(kind)


def _read_saved(text: str) -> Sentence:
    tensor_type = _TYPE.search(text, endpos=250)
    node = _node(text)
    version, expected = _versions(text)
    has_node = True if node else False if re.search(r"[\d\[]\]+,?isatv", text) else None
    asks_for_anomaly_mode, shows_backtrace = "enableanomalydetection" in text, "backtracefurtherabove" in text
    return Sentence(
        ErrorKind.SAVED,
        dtype=_DTYPES[tensor_type[1].lower()] if tensor_type else None,
        shape=_shape(text[tensor_type.end() :]) if tensor_type else None,
        node=node,
        has_node=has_node,
        version=version,
        expected_version=expected,
        anomaly_mode=shows_backtrace if asks_for_anomaly_mode != shows_backtrace else None,
        recent_torch=_recent_wording(text),
    )


def _shape(text: str) -> tuple[int | None, ...] | None:
    match = _SHAPE.match(text)
    if not match:
        return None
    inside = re.sub(r"(?<=\]),?[^\W\d]\w*$", "", match[1] or match[2] or "")
    sizes = [size for size in re.split(r"[\[\],]", inside) if size]
    if not sizes:
        return () if "[]" in inside else None
    if not all(re.fullmatch(r"\d{1,18}|[^\W\d]\w{0,19}", size) for size in sizes):
        return None
    return tuple(int(size) if size.isdigit() else None for size in sizes)


def _node(text: str) -> str | None:
    match = _NODE.search(text)
    if not match:
        return None
    name = nodes.normalise(match[1] or match[2])
    return nodes.COPY if name == "Copy" else name


def _versions(text: str) -> tuple[int | None, int | None]:
    match = re.search(r"atversion(\d{1,18})[;,](?:expectedversion(\d{1,18})(ins)?)?", text)
    if not match:
        return None, None
    version = int(match[1])
    if match[2] is None:
        return version, None
    expected = int(match[2])
    # The expected version is the smaller one, which often shows that no digit can be missing.
    complete = match[3] or expected == 0 or expected * 10 >= version
    return version, expected if complete and expected < version else None


def _view_harm(text: str) -> Harm | None:
    if "returnsmultipleviews" in text:
        return Harm.SPLIT_VIEW
    return Harm.FUNCTION_VIEW if "insideacustomFunction" in text else None


def _recent_wording(text: str) -> bool | None:
    if "(True,check_nan=False)" in text:
        return True
    if "set_detect_anomaly(True)" in text or re.search(r"output\d+of\w+Backward", text):
        return False
    return None
