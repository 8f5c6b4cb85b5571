"""Between the bytes of a Python file and its text, by the rules of Python's own import."""

from __future__ import annotations

import codecs
import re
import tokenize
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from inplacefix.sources.limits import MAX_CODE_BYTES, UneditableSource, UnreadableSource, too_large
from inplacefix.sources.splices import Splice

# `str.splitlines` also breaks at form feeds and U+2028, where Python and editors do not.
NEWLINE = re.compile(r"\r\n|\r|\n")

# Python accepts any bytes in the comments of a UTF-8 file. Each stands in the text as one private-use
# character, which, unlike a lone surrogate, parsers and JSON accept.
_HIDE_BYTES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_RESTORE_BYTES = {hidden: surrogate for surrogate, hidden in _HIDE_BYTES.items()}


def line_starts(text: str) -> list[int]:
    return [0, *(newline.end() for newline in NEWLINE.finditer(text))]


class Script:
    """The content of a `.py` file."""

    def __init__(self, data: bytes, encoding: str | None = None) -> None:
        _require_text(data)
        self._body = data.removeprefix(codecs.BOM_UTF8)
        self._start = len(data) - len(self._body)
        self._encoding = encoding or _declared_encoding(data)
        errors = "surrogateescape" if self._encoding == "utf-8" else "strict"
        try:
            self._decoded = self._body.decode(self._encoding, errors)
        except (UnicodeError, LookupError):
            raise UnreadableSource(f"it is not valid {self._encoding}, which its coding line declares") from None
        self.has_stray_bytes = errors != "strict" and len(self._decoded.encode(errors="ignore")) < len(self._body)
        self.text = self._decoded.translate(_HIDE_BYTES) if self.has_stray_bytes else self._decoded

    def byte_splices(self, splices: Iterable[Splice[str]]) -> Iterator[Splice[bytes]]:
        for start, end, new in splices:
            new = new.translate(_RESTORE_BYTES) if self.has_stray_bytes else new
            yield Splice(self._byte_offset(start), self._byte_offset(end), self._encode(new))

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode(self._encoding, "surrogateescape")
        except UnicodeError:
            raise UneditableSource(f"the edit cannot be written in {self._encoding}") from None

    def _byte_offset(self, index: int) -> int:
        if self._encoding == "utf-8":
            return self._start + len(self._encode(self._decoded[:index]))
        # Other codecs may spell a character in several ways, so encoding the text again would not find the place.
        decoder = codecs.getincrementaldecoder(self._encoding)
        return bisect_left(range(len(self._body)), index, key=lambda size: len(decoder().decode(self._body[:size])))


def _declared_encoding(data: bytes) -> str:
    # Unlike import, tokenize rejects stray bytes in the comments of the first two lines.
    lines = (line.decode("utf-8", "replace").encode() for line in data.splitlines(keepends=True))
    try:
        return codecs.lookup(tokenize.detect_encoding(lines.__next__)[0].removesuffix("-sig")).name
    except SyntaxError as error:
        if data.startswith(codecs.BOM_UTF8):
            raise UnreadableSource("it starts with a UTF-8 byte order mark, but declares another encoding") from None
        raise UnreadableSource(f"its coding line names an {error.msg.replace(':', ',')}") from None


def _require_text(data: bytes) -> None:
    if len(data) > MAX_CODE_BYTES:
        raise too_large(MAX_CODE_BYTES)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnreadableSource("it is saved as UTF-16, which Python cannot import; save it as UTF-8")
    if b"\0" in data:
        raise UnreadableSource("it is a binary file")
