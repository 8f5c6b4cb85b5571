import ast
import json
import tracemalloc
from pathlib import Path

import nbformat
import pytest

from inplacefix.findings import Skipped, TextEdit
from inplacefix.sources.source_file import CellLine, SourceFile, UneditableSource
from inplacefix.sources.workspace import Workspace
from tests.sources.editing import replacing
from tests.sources.notebooks import notebook

PATH = Path("/notes.ipynb")


def code_of(*cells):
    source = SourceFile(PATH, notebook(*cells))
    assert source.notebook.left_out is None
    return ast.unparse(source.tree)


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("%matplotlib inline\nx = 1", "...\nx = 1"),
        ("!pip install \\\n  torch\nx = 1", "...\nx = 1"),
        ("!echo 'it\nx = 1", "...\nx = 1"),
        ("for f in files:\n    !cp {f} /data\n    x = 1", "for f in files:\n    ...\n    x = 1"),
        ("files = !ls", "files = ..."),
        ("a, b = %time f()", "a, b = ..."),
        ("%time y = f(x)", "...\ny = f(x)"),
        ("%time for i in y: f(i)", "..."),
        ("torch.relu?\n??torch.relu", "...\n..."),
        ("pip install torch\ncd /content/drive\nls -la", "...\n...\n..."),
        ("%%time\nx += 1", "...\nx += 1"),
        ("#@title Setup\n%%capture\n!pip install x\nx += 1", "...\n...\nx += 1"),
        ("%%bash\nx=1\nif true; then ls; fi", ""),
        ("%%writefile net.py\nx += 1", ""),
        ("y = (a\n% b\n!= c)", "y = a % b != c"),
        ("y = a \\\n% b", "y = a % b"),
        ('s = """\n%d\n!x\n"""', "s = '\\n%d\\n!x\\n'"),
        ("run = cd = 1\nls - cd\nenv if a else b", "run = cd = 1\nls - cd\nenv if a else b"),
        pytest.param("#note\r\n" * 100 + " " * 500_000, "", id="would-make-a-pattern-backtrack"),
        ("x = await f()", "x = await f()"),
    ],
)
def test_magics_are_masked_and_python_is_kept(cell, code):
    assert code_of(cell) == code


def test_an_indented_cell_does_not_join_the_block_before_it():
    cells = ["def f():\n    pass", "    x += y"]
    assert code_of(*cells) == "def f():\n    pass\nif True:\n    x += y"
    source = SourceFile(PATH, notebook(*cells))
    assert source.place(source.tree.body[1].body[0].lineno) == CellLine(1, 2)
    assert source.with_edits([replacing(source, "+= y", "= x + y")]).data == notebook(cells[0], "    x = x + y")


def test_cells_of_every_kind_are_counted():
    source = SourceFile(PATH, notebook("# Title", "a = 1\n", "", "!ls\nb = 2"))
    line = source.tree.body[-1].lineno
    assert source.place(line) == CellLine(2, 4)
    assert source.line_as_written(line - 1) == "!ls"
    assert source.data.split(b"\n")[source.line_on_disk(line) - 1].strip() == b'"b = 2"'


def test_a_cell_that_is_not_python_is_named_and_the_rest_is_read(project):
    root = project({"a.ipynb": notebook("a = 1", "x = 1\nloss = (", "b = 2)", "c = 3")})
    workspace = Workspace.discover([root])
    assert ast.unparse(workspace.source(root / "a.ipynb").tree) == "a = 1\nc = 3"
    reason = "cells 2, 3 only; cell 2: syntax error at line 2: '(' was never closed"
    assert workspace.skipped == [Skipped(root / "a.ipynb", reason)]


@pytest.mark.parametrize("data", [notebook("x <- 1", language="R"), notebook("# Title"), b"", b"\n"])
def test_a_notebook_without_python_is_empty(data):
    source = SourceFile(PATH, data)
    assert (source.tree.body, source.notebook.left_out) == ([], None)


@pytest.mark.parametrize(("counts", "in_order"), [([1, None, 7], True), ([3, 1, 2], False)])
def test_the_order_of_execution_is_known(counts, in_order):
    assert SourceFile(PATH, notebook("a", "b", "c", counts=counts)).notebook.ran_in_order is in_order


@pytest.mark.parametrize(
    ("cell", "old", "new", "edited"),
    [
        ("x[0] = 1", "x[0]", "x = x.clone()\nx[0]", "x = x.clone()\nx[0] = 1"),
        ("a\nx[0] = 1\n", "x[0]", "x = f('é\\n')\nx[0]", "a\nx = f('é\\n')\nx[0] = 1\n"),
        ("a\nb", "b\n", "b\nc\n", "a\nb\nc"),
        ("a\nb", "b\n", "", "a"),
        ("a\nb\nc", "a\nb\n", "b\na\n", "b\na\nc"),
    ],
)
def test_edited_lines_are_saved_as_jupyter_saves_them(cell, old, new, edited):
    source = SourceFile(PATH, notebook("# é", cell, "z"))
    data = source.with_edits([replacing(source, old, new)]).data
    assert data == notebook("# é", edited, "z")
    nbformat.validate(json.loads(data))


def test_colab_keeps_a_notebook_on_one_line():
    def colab(*lines):
        return json.dumps({"cells": [{"source": lines, "cell_type": "code"}]}, separators=(",", ":")).encode()

    source = SourceFile(PATH, colab("x[0] = 1"))
    assert source.with_edits([TextEdit(PATH, 0, 0, "x = x.clone()\n")]).data == colab("x = x.clone()\n", "x[0] = 1")


@pytest.mark.parametrize(("old", "reason"), [("...", "change a magic"), ("a\n\nb", "outside cell 1")])
def test_an_edit_through_a_magic_or_across_cells_is_refused(old, reason):
    source = SourceFile(PATH, notebook("!ls\na", "b"))
    with pytest.raises(UneditableSource, match=reason):
        source.with_edits([replacing(source, old, "c")])


def test_outputs_are_not_held_in_memory(project):
    plots = "# " + "A" * 2_000_000
    root = project({f"{number}.ipynb": notebook(plots, "x += y") for number in range(5)})
    workspace = Workspace.discover([root])
    tracemalloc.start()
    first, second, *_ = map(workspace.source, workspace.files)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < len(plots)
    assert first.with_edits([replacing(first, "+=", "= x +")]).data == notebook(plots, "x = x + y")
    second.path.write_bytes(notebook(plots, "x -= y"))
    with pytest.raises(UneditableSource, match="changed since it was read"):
        second.with_edits([replacing(second, "+=", "= x +")])


def test_a_notebook_with_large_outputs_is_edited_twice_with_every_other_byte_kept(tmp_path):
    output = json.dumps([{"output_type": "stream", "name": "stdout", "text": "é" * 15_000_000}], ensure_ascii=False)
    before = notebook("# Title", "a = 1", "b = 2\n").replace(b'"outputs": []', b'"outputs": ' + output.encode(), 1)
    (path := tmp_path / "big.ipynb").write_bytes(before)
    source = SourceFile.read(path)
    for old, new in (("a = 1", "a = 1\nc = 3"), ("b = 2", "b = 4")):
        start = source.text.index(old)
        source = source.with_edits([TextEdit(path, start, start + len(old), new)])
    assert source.place(source.line_at(source.text.index("b = 4"))) == (1, 3)
    assert source.data == before.replace(b'"a = 1"', b'"a = 1\\n",\n    "c = 3"').replace(b"b = 2", b"b = 4")
    assert all(before[old : old + size] == source.data[new : new + size] for old, new, size in source.kept)
    assert sum(run.length for run in source.kept) == len(before) - 1
