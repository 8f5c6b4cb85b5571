import subprocess

import pytest

from inplacefix.findings import TextEdit
from inplacefix.sources.patches import patch_base, unified_patch
from inplacefix.sources.workspace import Workspace
from tests.sources.editing import repaired
from tests.sources.forms import BROKEN, PATCH_TOOLS, REPAIRED, apply_patch


def test_the_patch_is_an_ordinary_unified_diff(project):
    root = project({"net.py": BROKEN[:-1]})
    assert unified_patch(repaired(root), root).decode().split("\n") == [
        "--- a/net.py",
        "+++ b/net.py",
        "@@ -9,7 +9,8 @@",
        " ",
        "     def forward(self, x):",
        "         out = torch.relu(self.fc(x))",
        "-        out += x",
        "+        out = out + x",
        "         gate = torch.sigmoid(out)",
        "+        gate = gate.clone()",
        "         gate[:, 0] = 0",
        "         return gate",
        "\\ No newline at end of file",
        "",
    ]


def test_a_repetitive_file_shows_only_its_edited_lines(project):
    root = project({"a.py": "x += y\n" * 1000})
    edits = [TextEdit(root / "a.py", 7 * line, 7 * line + 6, "x = x + y") for line in range(0, 1000, 40)]
    marks = [line[:1] for line in unified_patch(Workspace.discover([root]).with_edits(edits), root).split(b"\n")[2:]]
    assert (marks.count(b"-"), marks.count(b"+")) == (25, 25)


def test_git_applies_it_in_a_subfolder_of_a_repository(project, monkeypatch):
    root = project({"models/net.py": BROKEN})
    subprocess.run(["git", "init", "-q", root], check=True)
    monkeypatch.chdir(root / "models")
    apply_patch("git", unified_patch(repaired(".")), root / "models")
    assert (root / "models/net.py").read_text() == REPAIRED


@pytest.mark.parametrize("tool", PATCH_TOOLS)
def test_paths_hold_neither_dots_nor_links(project, monkeypatch, tool):
    root = project({"real/net.py": BROKEN, "links/keep": "", "elsewhere/keep": "", "setup.py": ""})
    (root / "links/net.py").symlink_to("../real/net.py")
    monkeypatch.chdir(root / "elsewhere")
    workspace = repaired("../links")
    assert patch_base(workspace) == root
    apply_patch(tool, unified_patch(workspace), root)
    assert (root / "links/net.py").is_symlink()
    assert (root / "real/net.py").read_text() == REPAIRED
