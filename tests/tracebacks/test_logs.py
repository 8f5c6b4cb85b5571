import gzip
import io

import pytest

from inplacefix.errors import UsageError
from inplacefix.tracebacks.logs import BLOCK_BYTES, MAX_EXCERPTS, read_excerpts
from inplacefix.tracebacks.parsing import clues_in, parse
from tests.tracebacks.samples import RECORDED

ERROR = RECORDED["residual-add-after-relu.1.13-anomaly"]


def read(data):
    return clues_in(read_excerpts(io.BytesIO(data), "log"), "log")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(encoding):
    assert read(("époque 1\n" + ERROR).replace("\n", "\r\n").encode(encoding)) == parse(ERROR)


def test_utf16_appended_to_utf8():
    assert read(b"epoch 1\n" * 1000 + ERROR.encode("utf-16-le")) == parse(ERROR)


def test_a_compressed_log():
    assert read(gzip.compress(ERROR.encode())) == parse(ERROR)


@pytest.mark.parametrize("overhang", [30, 330, 600, 1500])
def test_an_error_across_two_blocks_and_far_from_the_end(overhang):
    filler = b"." * 1023 + b"\n"
    start = (filler * 1024)[: 2 * BLOCK_BYTES - len(ERROR) + overhang - 1] + b"\n"
    assert read(start + ERROR.encode() + filler * 2048) == parse(ERROR)


def test_what_is_kept_does_not_grow_with_the_log():
    excerpts = read_excerpts(io.BytesIO(ERROR.encode() * 10_000), "log")
    assert sum(map(len, excerpts)) <= MAX_EXCERPTS * 3 * BLOCK_BYTES < len(ERROR) * 10_000


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "empty"), (b"\x89PNG\r\n", "Copy the error as text"), (gzip.compress(b"x" * 99)[:-9], "cannot be read")],
    ids=["empty", "screenshot", "cut archive"],
)
def test_unusable_files(data, message):
    with pytest.raises(UsageError, match=f"^log: .*{message}"):
        read(data)
