"""Between the bytes of a Python file and its text, by the rules of Python's own import."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from inplacefix.sources.limits import MAX_CODE_BYTES, UneditableSource, UnreadableSource, too_large
from inplacefix.sources.splices import Splice

# `str.splitlines` also breaks at form feeds and U+2028, where Python and editors do not.
NEWLINE = re.compile(r"\r\n|\r|\n")

# tokenize.detect_encoding is stricter than import: it rejects undecodable comments in the first two lines.
_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_EDITOR_SUFFIX = re.compile(r"^(utf-8|latin-1|iso-8859-1|iso-latin-1)-.*")

# Python accepts any bytes in the comments of a UTF-8 file. Each stands in the text as one private-use
# character, which, unlike a lone surrogate, parsers and JSON accept.
_HIDE_BYTES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_RESTORE_BYTES = {hidden: surrogate for surrogate, hidden in _HIDE_BYTES.items()}


def line_starts(text: str) -> list[int]:
    return [0, *(newline.end() for newline in NEWLINE.finditer(text))]


def declared_encoding(data: bytes) -> str:
    match = _CODING_LINE.match(data.removeprefix(codecs.BOM_UTF8))
    if match is None:
        return "utf-8"
    name = match[1].decode()
    try:
        return codecs.lookup(_EDITOR_SUFFIX.sub(r"\1", name.lower().replace("_", "-"))).name
    except LookupError:
        raise UnreadableSource(f"its coding line names an unknown encoding, {name}") from None


class Script:
    """The content of a `.py` file."""

    def __init__(self, data: bytes, encoding: str | None = None) -> None:
        _require_text(data)
        self._start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        self._body = data[self._start :]
        self.encoding = encoding or declared_encoding(data)
        self.has_stray_bytes = False
        if self._start and self.encoding != "utf-8":
            raise UnreadableSource(f"it starts with a UTF-8 byte order mark, but declares {self.encoding}")
        self.text = self._decode()

    def byte_splices(self, splices: Iterable[Splice[str]]) -> Iterator[Splice[bytes]]:
        for start, end, new in splices:
            yield Splice(self._byte_offset(start), self._byte_offset(end), self._encode(new))

    def _decode(self) -> str:
        try:
            return self._body.decode(self.encoding)
        except (UnicodeError, LookupError):
            if self.encoding != "utf-8":
                raise UnreadableSource(f"it is not valid {self.encoding}, which its coding line declares") from None
        self.has_stray_bytes = True
        return self._body.decode("utf-8", "surrogateescape").translate(_HIDE_BYTES)

    def _encode(self, text: str) -> bytes:
        try:
            if self.has_stray_bytes:
                return text.translate(_RESTORE_BYTES).encode("utf-8", "surrogateescape")
            return text.encode(self.encoding)
        except UnicodeError:
            raise UneditableSource(f"the edit cannot be written in {self.encoding}") from None

    def _byte_offset(self, index: int) -> int:
        if len(self.text) == len(self._body):
            return self._start + index
        if self.encoding == "utf-8":
            return self._start + len(self._encode(self.text[:index]))
        # Other codecs may spell a character in several ways, so encoding the text again would not find the place.
        decoder = codecs.getincrementaldecoder(self.encoding)
        return bisect_left(range(len(self._body)), index, key=lambda size: len(decoder().decode(self._body[:size])))


def _require_text(data: bytes) -> None:
    if len(data) > MAX_CODE_BYTES:
        raise too_large(MAX_CODE_BYTES)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnreadableSource("it is saved as UTF-16, which Python cannot import; save it as UTF-8")
    if b"\0" in data:
        raise UnreadableSource("it is a binary file")
