"""Keeps users' text from acting on the terminal or log that shows it."""

import re

# Control characters, line and direction overrides, and the stand-ins for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U0010fe80-\U0010feff]")


def printable(text: str) -> str:
    """One line in which every character shows as itself or as its escape."""
    return _UNPRINTABLE.sub(_escape, text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code > 0xFFFF or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return match[0].encode("unicode_escape").decode()
