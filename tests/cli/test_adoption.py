"""Turning the check on in a codebase that has findings already."""

import json
import subprocess
import sys

import pytest

from inplacefix.sources.settings import Settings
from tests.sources.forms import BROKEN
from tests.sources.notebooks import notebook

TWO_ON_A_LINE = """
    import torch

    x = torch.randn(3, requires_grad=True)
    a, b = x.sigmoid(), x.tanh()
    a += b.mul_(
        2
    )  # why
    (a + b).sum().backward()
"""


def test_comments_silence_todays_findings_and_not_tomorrows(cli, project):
    cell = {"cell_type": "code", "source": BROKEN.splitlines(keepends=True), "metadata": {}, "outputs": []}
    root = project({"net.py": BROKEN.replace("\n", "\r\n").encode(), "two.py": TWO_ON_A_LINE})
    (root / "exp.ipynb").write_text(json.dumps({"cells": [cell]}, indent=1))
    done = cli("check", "--add-ignore", cwd=root)
    assert (done.returncode, done.stdout) == (0, "Added 5 ignore comments in 3 files.\n")
    assert ")  # why  # inplacefix: ignore[IPF001, IPF003]\n" in (root / "two.py").read_text()
    commented = (root / "net.py").read_bytes().decode()
    assert commented.count("]\r\n") == 2
    assert "\n".join(line.partition("  # inplacefix")[0] for line in commented.split("\r\n")) == BROKEN
    assert cli("check", "--add-ignore", cwd=root).stdout == "Added 0 ignore comments in 0 files.\n"
    (root / "new.py").write_text(BROKEN)
    assert {each["path"] for each in cli("check", "--format", "json", cwd=root).json["findings"]} == {"new.py"}


def test_a_comment_that_ends_the_cell_above_is_left_alone(cli, project):
    above = "import torch\nh = torch.ones(2, requires_grad=True).tanh()\n# inplacefix: ignore[IPF003]"
    root = project({"exp.ipynb": notebook(above, "h += 1", "h.sum().backward()")})
    assert cli("check", "--add-ignore", cwd=root).returncode == 0
    commented = notebook(above, "h += 1  # inplacefix: ignore[IPF001]", "h.sum().backward()")
    assert (root / "exp.ipynb").read_bytes() == commented


def test_a_file_that_cannot_take_a_comment_keeps_its_findings(cli, project):
    root = project({"net.py": BROKEN, "two.py": TWO_ON_A_LINE})
    (root / "net.py").chmod(0o444)
    done = cli("check", "--add-ignore", cwd=root)
    assert done.returncode == 1
    assert "No comment was added: net.py is read-only." in done.stdout
    assert "Added 1 ignore comment in 1 file." in done.stdout
    assert cli("check", "--add-ignore", "-", cwd=root, stdin=BROKEN).returncode == 2


def test_exit_zero_still_reports_and_still_fails_on_a_wrong_call(cli, project):
    root = project({"net.py": BROKEN})
    done = cli("check", "--exit-zero", cwd=root)
    assert (done.returncode, "IPF001" in done.stdout) == (0, True)
    assert cli("check", "-e", "missing.py", cwd=root).returncode == 2


def test_per_file_ignores_hold_for_check_and_apply(cli, project):
    settings = '[tool.inplacefix.per-file-ignores]\n"old/*" = ["IPF"]\n"two.py" = ["IPF003"]'
    root = project({"old/deep/net.py": BROKEN, "src/two.py": TWO_ON_A_LINE, "pyproject.toml": settings})
    findings = cli("check", "--format", "json", cwd=root).json["findings"]
    assert [(each["path"], each["code"]) for each in findings] == [("src/two.py", "IPF001")]
    cli("apply", ".", "--no-verify", cwd=root)
    assert (root / "old/deep/net.py").read_text() == BROKEN


@pytest.mark.parametrize(
    "glob",
    ["a.py", "*.py", "src/*", "src", "src/*.py", "./src/a.py", "!src/**.py", "**/deep/*", "src/**/a.py", "{src,lib}/b*",
     "deep/*", "[ab].py", "!a.py", "**/a.py", "?.py"],
)  # fmt: skip
def test_globs_mean_what_they_mean_to_ruff(project, glob):
    names = ["a.py", "src/a.py", "src/b.py", "src/deep/a.py", "lib/bc.py", "deep/c.py", "src/.hidden.py"]
    tables = [f'[tool.{tool}.per-file-ignores]\n"{glob}" = ["ALL"]\n' for tool in ("inplacefix", "ruff.lint")]
    root = project(dict.fromkeys(names, "import os\n") | {"pyproject.toml": "".join(tables)})
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", "--select=F401", "--output-format=json"]
    reported = {each["filename"] for each in json.loads(subprocess.run(command, cwd=root, capture_output=True).stdout)}
    [entry] = Settings.find(root).per_file_ignores
    assert {str(root / name) for name in names if not entry.covers(root / name)} == reported
