"""How writes and training look in source text. These matches only direct effort; they never decide a finding."""

from __future__ import annotations

import re

_WRITE = re.compile(
    r"=(?:(?<=[-+*/%&|^]=)|(?<=\] =)(?!=)|(?<=\]=)(?!=)|(?<=\bout=))"
    r"|\((?:(?<=[a-z]_\()|(?<=\.step\()|(?<=load_state_dict\()|True\))"
    r"|inplace|, ?True\)|max_norm"
)
TRAINING = re.compile(r"backward\(|autograd\.grad\(")
TRAINED_ELSEWHERE = re.compile(r"backward\(|Trainer\b|\.fit\(|training_step|\boptim\b")


def write_lines(text: str) -> list[int]:
    """The lines that may write in place, in order."""
    lines, line, position = [], 1, 0
    newline = "\n" if "\n" in text else "\r"
    for match in _WRITE.finditer(text):
        line += text.count(newline, position, match.start())
        position = match.start()
        lines.append(line)
    return lines
