import ast

import pytest

from inplacefix.findings import TextEdit
from inplacefix.sources.patches import unified_patch
from inplacefix.sources.source_file import SourceFile, UneditableSource
from inplacefix.sources.workspace import Workspace
from inplacefix.sources.writing import write_changes
from tests.sources.editing import repair_edits, repaired, replacing
from tests.sources.forms import BROKEN, FORMS, NAMES, PATCH_TOOLS, REPAIRED, apply_patch, tree_of


@pytest.mark.parametrize("form", FORMS)
def test_only_the_edited_bytes_change(project, form):
    root = project({"net.py": FORMS[form](BROKEN)})
    write_changes(repaired(root))
    assert tree_of(root) == {"net.py": FORMS[form](REPAIRED)}


@pytest.mark.parametrize("form", FORMS)
def test_the_tree_is_the_one_that_python_imports(tmp_path, form):
    data = FORMS[form](BROKEN)
    source = SourceFile(tmp_path / "net.py", data)
    assert ast.dump(source.tree) == ast.dump(ast.parse(data))
    [write] = [node for node in ast.walk(source.tree) if isinstance(node, ast.AugAssign)]
    start, end = source.offset(write.lineno, write.col_offset), source.offset(write.end_lineno, write.end_col_offset)
    assert source.text[start:end] == "out += x"


@pytest.mark.parametrize("tool", PATCH_TOOLS)
@pytest.mark.parametrize("form", FORMS)
def test_the_patch_gives_the_same_bytes(project, form, tool):
    root = project({"net.py": FORMS[form](BROKEN)})
    apply_patch(tool, unified_patch(repaired(root), root), root)
    assert tree_of(root) == {"net.py": FORMS[form](REPAIRED)}


@pytest.mark.parametrize("tool", PATCH_TOOLS)
@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_the_patch_reaches_any_file_name(project, name, tool):
    root = project({name: BROKEN})
    apply_patch(tool, unified_patch(repaired(root), root), root)
    assert tree_of(root) == {name: REPAIRED.encode()}


def test_columns_count_bytes_and_offsets_characters(tmp_path):
    source = SourceFile(tmp_path / "a.py", "pass\ns = 'é中😀'; x += 1\n".encode())
    assert source.offset(2, 17) == source.text.index("x +=")
    assert source.position(source.text.index("x +=")) == (2, 17)


def test_an_edit_that_the_encoding_cannot_hold_is_refused(tmp_path):
    source = SourceFile(tmp_path / "a.py", b"# coding: latin-1\nx = 1\n")
    with pytest.raises(UneditableSource, match="cannot be written in iso8859-1"):
        source.with_edits([replacing(source, "x", "层")])


def test_overlapping_edits_are_refused_and_repeated_ones_merged(tmp_path):
    source = SourceFile(tmp_path / "a.py", b"x += y\n")
    whole = replacing(source, "x += y", "x = x + y")
    assert source.with_edits([whole, whole]).data == b"x = x + y\n"
    with pytest.raises(UneditableSource, match="overlap"):
        source.with_edits([whole, replacing(source, "y", "z")])


def test_edited_lines_lead_back_to_the_original(tmp_path):
    source = SourceFile(tmp_path / "a.py", BROKEN.encode())
    once = source.with_edits(repair_edits(source))
    twice = once.with_edits([TextEdit(source.path, 0, 0, "import os\n")])
    assert [twice.original_line(line) for line in (1, 2, 13, 14, 15, 16, 17)] == [1, 1, 12, 13, 14, 14, 15]
    assert twice.original is source


def test_an_edit_that_is_undone_leaves_no_change(project):
    path = project({"a.py": "x = 1\n"}) / "a.py"
    edited = Workspace.discover([path]).with_edits([TextEdit(path, 0, 1, "y")])
    assert not edited.with_edits([TextEdit(path, 0, 1, "x")]).changed
