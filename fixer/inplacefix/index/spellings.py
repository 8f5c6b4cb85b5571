"""How writes and training look in source text. These matches only direct effort; they never decide a finding."""

from __future__ import annotations

import re

TRAINING = re.compile(r"backward\(|autograd\.grad\(")
TRAINED_ELSEWHERE = re.compile(r"backward\(|Trainer\b|\.fit\(|training_step|\boptim\b")

_TRAINS_HERE = re.compile(
    r"^(?![ \t]*(?:#|def backward)).*(?:backward\(|autograd\.grad\(|training_step"
    r"|\.requires_grad(?:_\(| *= *)(?![= ]|False))",
    re.MULTILINE,
)
_FRAMEWORK = re.compile(r"Trainer\b|\.fit\(")
_WRITE = re.compile(
    r"=(?:(?<=[-+*/%&|^]=)|(?<=\] =)(?!=)|(?<=\]=)(?!=)|(?<=\bout=))"
    r"|\((?:(?<=[a-z]_\()|(?<=\.step\()|(?<=load_state_dict\()|True\))"
    r"|inplace|, ?True\)|max_norm"
)
# Tried on a line up to the end of a match. In typed code, annotations alone make most of the matches.
_LOOKALIKE = re.compile(
    r"""\s*+(?:
        (?:\#|>>>).*
      | (?:def\b(?!.*\)\s*:) | (?!(?:if|elif|else|for|while|with|try|except|finally|case)\b)[\w.*, ]+:) [^;]*\]\ ?=
      | [\w.]+\[f?(["'])[^"']*\1\]\ ?=
      | .*(?:getattr|\.get|\.pop|\.setdefault)\([^()]*True\)
    )""",
    re.VERBOSE,
)
_LIST_OR_TEXT = re.compile(r""" ?(?:\[|f?["']|\([\w.]+,\) *[\r\n])""")
_FILLS_WEIGHT = re.compile(r".*(?:\binit\.\w+|_normal\w*|\.data\.\w+)\(")
_INITIALISER = re.compile(r"def \w*(?:(?<![a-z])init|reset_param)")
_LONGEST_LINE, _LONGEST_FUNCTION = 300, 10_000  # how far back to look, in characters


def training_lines(text: str) -> tuple[int, ...]:
    """The lines that start a backward or unfreeze a tensor; or line 0, which nothing reaches, for a framework."""
    if not (TRAINED_ELSEWHERE.search(text) or ".requires_grad" in text):
        return ()
    lines = tuple(text.count("\n", 0, match.start()) + 1 for match in _TRAINS_HERE.finditer(text))
    return lines or ((0,) if _FRAMEWORK.search(text) else ())


def write_lines(text: str) -> list[int]:
    """The lines that may write in place, in order."""
    lines, line, position = [], 1, 0
    newline = "\n" if "\n" in text else "\r"
    for match in _WRITE.finditer(text):
        line += text.count(newline, position, match.start())
        position = match.start()
        if not _is_lookalike(text, match, newline):
            lines.append(line)
    return lines


def _is_lookalike(text: str, match: re.Match[str], newline: str) -> bool:
    position, end = match.span()
    if text[position - 1] == "+":
        return _LIST_OR_TEXT.match(text, end) is not None
    start = text.rfind(newline, max(position - _LONGEST_LINE, 0), position) + 1
    if not start or text.count("]", start, end) > text.count("[", start, end):  # the rest of a wrapped index
        return False
    if _FILLS_WEIGHT.fullmatch(text, start, end):
        function = text.rfind("def ", max(position - _LONGEST_FUNCTION, 0), position)
        return function >= 0 and _INITIALISER.match(text, function) is not None
    return _LOOKALIKE.fullmatch(text, start, end) is not None
