import os

import pytest

from inplacefix.sources.limits import MAX_CODE_BYTES, MAX_NOTEBOOK_BYTES
from inplacefix.sources.source_file import SourceFile, UnreadableSource

UNREADABLE = {
    "print.py": (b"x = 1\nprint 'loss', x\n", r"looks like Python 2 \(line 2"),
    "except.py": (b"try:\n  pass\nexcept KeyError, e:\n  print e\n", "looks like Python 2"),
    "long.py": (b"n = 10L\n", "looks like Python 2"),
    "octal.py": (b"os.mkdir(path, 0755)\n", "looks like Python 2"),
    "typo.py": (b"x = 1\ndef f(:\n", "syntax error at line 2"),
    "conflict.py": (b"<<<<<<< HEAD\nx = 1\n", "syntax error at line 1"),
    "binary.py": (b"\x7fELF\x02\x00\x00\x00", "binary file"),
    "utf16.py": ("x = 1\n".encode("utf-16"), "saved as UTF-16"),
    "gbk_string.py": ("x = '残差'\n".encode("gbk"), "not UTF-8 and has no coding line"),
    "unknown_coding.py": (b"# coding: klingon\n", "unknown encoding, klingon"),
    "no_text_coding.py": (b"# coding: hex\n", "not valid hex"),
    "wrong_coding.py": (b"# coding: ascii\n# \xe9\n", "not valid ascii"),
    "bom_and_coding.py": (b"\xef\xbb\xbf# coding: latin-1\n", "byte order mark"),
    "large.py": (b"#" * (MAX_CODE_BYTES + 1), "larger than the limit of 1 MB"),
    "brackets.py": (b"x = " + b"[" * 3000 + b"]" * 3000, "nested deeper"),
    "terms.py": (b"x = " + b"y + " * 300 + b"y", "nested deeper than the limit of 200"),
    "many_terms.py": (b"x = " + b"y + " * 100_000 + b"y", "nested deeper"),
    "calls.py": (b"x = y" + b".f()" * 4000, "nested deeper"),
    "signs.py": (b"x = " + b"-" * 50_000 + b"y", "nested deeper"),
    "elifs.py": (b"if x: pass\n" + b"elif x: pass\n" * 9000, "nested deeper"),
    "cut_off.ipynb": (b'{"cells": [{"cell_type": "co', "not a valid notebook"),
    "format3.ipynb": (b'{"worksheets": []}', "not a notebook of format 4"),
    "list.ipynb": (b"[1]", "not a notebook of format 4"),
    "numbers.ipynb": (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "not a notebook of format 4"),
    "deep.ipynb": (b"[" * 100_000, "not a valid notebook"),
    "much_code.ipynb": (b'{"cells": [{"cell_type": "code", "source": "%s"}]}' % (b"#" * 1_000_001), "code is larger"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_the_reason_is_given(project, name):
    data, reason = UNREADABLE[name]
    with pytest.raises(UnreadableSource, match=reason):
        SourceFile.read(project({name: data}) / name).tree  # noqa: B018


def test_newer_syntax_that_libcst_refuses_too_suggests_a_newer_python(tmp_path):
    with pytest.raises(UnreadableSource, match="install inplacefix under a newer Python"):
        SourceFile(tmp_path / "a.py", b"type Shape[T] = T ?? None").tree  # noqa: B018


def test_code_just_inside_the_limits_is_read(tmp_path):
    code = b"x = " + b"y + " * 150 + b"y\nif x: pass\n" + b"elif x: pass\n" * 150
    assert len(SourceFile(tmp_path / "a.py", code.ljust(MAX_CODE_BYTES, b"#")).tree.body) == 2


def test_a_huge_notebook_is_refused_unread(tmp_path):
    path = tmp_path / "a.ipynb"
    path.touch()
    os.truncate(path, 50 * MAX_NOTEBOOK_BYTES)
    with pytest.raises(UnreadableSource, match="larger than the limit of 200 MB"):
        SourceFile.read(path)


def test_a_fifo_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    with pytest.raises(UnreadableSource, match="not a regular file"):
        SourceFile.read(tmp_path / "pipe.py")
