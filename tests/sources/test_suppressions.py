import pytest

from inplacefix.findings import Form, Span, Write
from inplacefix.sources.suppressions import is_suppressed, suppressing_edit
from inplacefix.sources.workspace import Workspace
from tests.sources.notebooks import notebook


def suppressed(workspace, code="IPF001"):
    [path] = workspace.files
    source = workspace.source(path)
    write = Write(Span(path, source.line_at(source.text.index("x +="))), Form.AUGMENTED, "add_")
    return is_suppressed(workspace, write, code)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x += y  # inplacefix: ignore[IPF001]", True),
        ("x += y  # inplacefix: ignore", True),
        ("x += y  #inplacefix:ignore [ipf002, IPF001] frozen here", True),
        ("x += y  # noqa: E501  # inplacefix: ignore[IPF001]", True),
        ("x += f(\n  y,\n)  # inplacefix: ignore[IPF001]", True),
        ("# inplacefix: ignore[IPF001]\nx += y", True),
        ("a = 1\rx += y  # inplacefix: ignore\r", True),
        ("x += y\n\n# inplacefix: ignore-file[IPF001]", True),
        ("# inplacefix: ignore-file\na = 1\nx += y", True),
        ("x += y  # inplacefix: ignore[IPF002]", False),
        ("x += y  # inplacefix: ignore[IPF001", False),
        ("x += y  # inplacefix: ignored", False),
        ("x += f('# inplacefix: ignore')", False),
        ("a = 1  # inplacefix: ignore\nx += y", False),
        ("if a:  # inplacefix: ignore\n  x += y", False),
        ("x += y\n# inplacefix: ignore", False),
        ("# inplacefix: ignore-file[IPF002]\nx += y", False),
    ],
)
def test_which_comments_suppress(project, code, expected):
    assert suppressed(Workspace.discover([project({"a.py": code})])) is expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["!ls", "x += y  # inplacefix: ignore"], True), (["a = 1\n# inplacefix: ignore", "x += y"], False)],
)
def test_a_comment_counts_within_its_cell(project, cells, expected):
    assert suppressed(Workspace.discover([project({"a.ipynb": notebook(*cells)})])) is expected


def test_a_layer_can_be_suppressed_where_it_is_built(project):
    root = project({"a.py": "act = ReLU(True)  # inplacefix: ignore[IPF002]\n", "b.py": "act(x)\n"})
    write = Write(Span(root / "b.py", 1), Form.FLAG, "relu_", flag_at=Span(root / "a.py", 1))
    assert is_suppressed(Workspace.discover([root]), write, "IPF002")


@pytest.mark.parametrize(
    "code",
    ["x += y", "x += y  # é\r\n", "x += \\\n  y\n", "x += f('''\n''')\n", "x += y  # inplacefix: ignore[IPF002]\n"],
)
def test_the_suppressing_edit_suppresses_that_code_alone(project, code):
    workspace = Workspace.discover([project({"a.py": code.encode()})])
    [path] = workspace.files
    edited = workspace.with_edits([suppressing_edit(workspace.source(path), 1, "IPF001")])
    assert edited.source(path).tree.body
    assert (suppressed(workspace), suppressed(edited), suppressed(edited, "IPF003")) == (False, True, False)
