"""Findings built by hand, so that the tests of the reports do not depend on the finders."""

from dataclasses import replace

from inplacefix.findings import Conflict, Evidence, Finding, Form, Harm, Repair, Save, Span, Write
from inplacefix.sources.workspace import Workspace
from tests.sources.editing import replacing

CODE = "def forward(x):\n    out = relu(x)\n    log(out)\n    out += x\n    return out\n"


def span_of(source, code):
    start = source.text.index(code)
    return Span(source.path, *source.position(start), *source.position(start + len(code)))


def residual(source, write_code="out += x", **changes):
    write = Write(span_of(source, write_code), Form.AUGMENTED, "add_")
    save = Save(span_of(source, "relu(x)"), "relu", is_output=True)
    repair = Repair("Use `out = out + x`", (replacing(source, write_code, write_code.replace("+=", "= out +")),))
    return replace(Finding(write, Conflict(write, Harm.SAVED, Evidence.CERTAIN, (save,)), repair), **changes)


def opened(root, monkeypatch):
    """The workspace of a folder, seen from inside it, and its first file."""
    monkeypatch.chdir(root)
    workspace = Workspace.discover([root])
    return workspace, workspace.source(workspace.files[0])
