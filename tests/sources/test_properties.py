"""Generated files and notebooks, whose edited bytes are known by construction."""

import ast
import codecs
import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from inplacefix.findings import TextEdit
from inplacefix.sources.patches import unified_patch
from inplacefix.sources.workspace import Workspace
from inplacefix.sources.writing import write_changes
from tests.sources.forms import PATCH_TOOLS, apply_patch

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

# The first line of a file, and text that may stand in its strings and in its comments.
ENCODINGS = [
    (b"", "é中😀\u2028".encode(), "é\x85中😀\x0c".encode()),
    (codecs.BOM_UTF8, "é中".encode(), "😀".encode()),
    (b"", "é".encode(), "残差".encode("gbk") + b"\xff"),
    (b"# coding: latin-1\n", b"\xe9\x85", b"\xa0\xff"),
    (b"# coding=gbk\r\n", "残差".encode("gbk"), "连接".encode("gbk")),
    (b"# coding: cp932\n", "ソ".encode("cp932"), b"\x87\x90"),
]
# `§` is a string's text, `¶` a comment's, `»` an indent, and `W` the statement that is edited.
LINES = ["W", "W  # ¶", "s = '§'; W; t = 1", "if s: W", "if s:\n»W\n»# ¶", "\x0cW", "", "# ¶", "pass", "pass", "pass"]
LINES += ["s = '''§\n-- a\n'''", "t = 1 + \\\n»2", "def f():\n»if s:\n»»W \t", "s = ['§',\n 2]; W"]
REWRITES = ["x = x + y", "x = x.clone(); x += y", "pass"]


def edit_every_write(workspace, path, rewrite):
    source = workspace.source(path)
    writes = [node for node in ast.walk(source.tree) if isinstance(node, ast.AugAssign) and node.value.id == "y"]
    starts = [source.offset(node.lineno, node.col_offset) for node in writes]
    return workspace.with_edits(TextEdit(path, start, start + len("x += y"), rewrite) for start in starts)


def assert_written_and_patched_as(expected, name, original, rewrites):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        path = root / name
        path.write_bytes(original)
        workspace = Workspace.discover([path])
        for rewrite in rewrites:
            workspace = edit_every_write(workspace, path, rewrite)
        patch = unified_patch(workspace, root)
        write_changes(workspace)
        assert path.read_bytes() == expected
        assert ast.dump(Workspace.discover([path]).source(path).tree) == ast.dump(workspace.source(path).tree)
        assert bool(patch) == (expected != original)
        for tool in PATCH_TOOLS if patch else ():
            path.write_bytes(original)
            apply_patch(tool, patch, root)
            assert path.read_bytes() == expected


def rewritten(rewrites):
    statement = "x += y"
    for rewrite in rewrites:
        statement = statement.replace("x += y", rewrite)
    return statement


@st.composite
def scripts(draw):
    header, in_string, in_comment = draw(st.sampled_from(ENCODINGS))
    indent = draw(st.sampled_from(["\t", " ", "    "]))
    lines = "\n".join(draw(st.lists(st.sampled_from(LINES), min_size=1, max_size=30))).replace("»", indent).split("\n")
    newlines = st.sampled_from(draw(st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])))
    text = "".join(line + draw(newlines) for line in lines)
    template = (text.rstrip("\r\n") if draw(st.booleans()) else text).replace("§", "\1").replace("¶", "\2").encode()
    return lambda write: (
        header + template.replace(b"W", write.encode()).replace(b"\1", in_string).replace(b"\2", in_comment)
    )


@seeded
@given(scripts(), st.lists(st.sampled_from(REWRITES), min_size=1, max_size=2))
def test_scripts_change_only_where_they_are_edited(script, rewrites):
    assert_written_and_patched_as(script(rewritten(rewrites)), "net.py", script("x += y"), rewrites)


CELL_LINES = ["W", "W", 's = "é中😀\\t/"; W', "if s:\n\tW", "!pip install x", "%time W", "files = !ls", "# é", "", "f?"]


@st.composite
def notebooks(draw):
    cells = draw(st.lists(st.lists(st.sampled_from(CELL_LINES), max_size=6), min_size=1, max_size=5))
    as_lists, newline = draw(st.booleans()), draw(st.sampled_from(["\n", "\r\n"]))
    ending = draw(st.sampled_from(["", "\n"]))
    style = {"indent": draw(st.sampled_from([None, 1, 2, "\t"])), "ensure_ascii": draw(st.booleans())}

    def save(write):
        content = []
        for lines in cells:
            source = ("\n".join(lines) + ending).replace("W", write)
            content.append({"cell_type": "markdown", "source": ["x += y"]})
            content.append({"outputs": [{"source": "x += y", "n": "1E+2"}], "cell_type": "code"})
            content[-1]["source"] = source.splitlines(keepends=True) if as_lists else source
        text = json.dumps({"cells": content, "nbformat": 4}, **style).replace('"1E+2"', "1E+2").replace("/", "\\/")
        return (text + ending).replace("\n", newline).encode()

    return save


@seeded
@given(notebooks(), st.lists(st.sampled_from(REWRITES), min_size=1, max_size=2))
def test_notebooks_change_only_where_they_are_edited(notebook, rewrites):
    assert_written_and_patched_as(notebook(rewritten(rewrites)), "net.ipynb", notebook("x += y"), rewrites)
