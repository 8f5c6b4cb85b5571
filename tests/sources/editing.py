"""Edits made by hand, so that the tests of files and reports do not depend on the rules."""

import re

from inplacefix.findings import TextEdit
from inplacefix.sources.workspace import Workspace


def replacing(source, old, new):
    start = source.text.index(old)
    return TextEdit(source.path, start, start + len(old), new)


def repair_edits(source):
    """What turns `forms.BROKEN` into `forms.REPAIRED`."""
    line = re.search(r"(\r\n|\r|\n)([ \t]*)gate\[", source.text)
    copy = TextEdit(source.path, line.start(2), line.start(2), f"{line[2]}gate = gate.clone(){line[1]}")
    return [replacing(source, "out += x", "out = out + x"), copy]


def repaired(*paths):
    workspace = Workspace.discover(paths)
    return workspace.with_edits(edit for path in workspace.files for edit in repair_edits(workspace.source(path)))
