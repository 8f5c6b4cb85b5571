"""A program that read the release's reports finds the same fields, with the same values, in today's."""

import json
import re
import subprocess

import pytest

from tests.released.release import PYTHON, RELEASE, files

REPORTS = RELEASE / "reports"
# Sentences, measurements and the way in which an edit is cut up keep their type, and not their value.
FREE = {"message", "reason", "hint", "title", "subject", "error", "clues", "notes", "losses", "edits", "entries"}
FREE |= {"tensor_calls", "driver", "originalUriBaseIds", "description", "replacements"}


def assert_holds(new, old, where="report", exact=True):
    """Keys may be added, and a null may get a value."""
    if old is None:
        return
    assert type(new) is type(old), where
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{where}.{key}"
            assert_holds(new[key], old[key], f"{where}.{key}", exact and key not in FREE)
    elif isinstance(old, list) and exact and not where.endswith(".saves"):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    elif isinstance(old, list):
        if old:
            assert new, where
            assert_holds(new[0], old[0], f"{where}[0]", exact)
    elif exact:
        assert new == old, where


@pytest.mark.parametrize(
    ("name", "line", "status"),
    [
        ("check.json", "check --format json --output ../report", 1),
        ("check.sarif", "check --format sarif -o ../report", 1),
        ("fixes.sarif", "apply . --dry-run --no-verify --format sarif -o ../report", 1),
        ("explain.json", "explain error.txt . --format json -o ../report", 1),
        ("trace.json", f"trace --format json -o ../report -- {PYTHON} train.py", 1),
        ("apply.json", f"apply net.py --device cpu --python {PYTHON} --format json -o ../report", 0),
    ],
    ids=lambda value: value if " " not in str(value) else "",
)
def test_a_saved_report_is_part_of_todays(stored, run, name, line, status):
    root = stored("reported")
    assert run(line, root).returncode == status
    assert_holds(json.loads((root.parent / "report").read_text()), json.loads((REPORTS / name).read_text()))


@pytest.mark.parametrize(
    ("name", "form", "heads"),
    [("check.txt", "text", r"^\S+?:(?:cell \d+:)?\d+:\d+: IPF\d+ "), ("check.github", "github", r"^::.*?::")],
    ids=["text", "github"],
)
def test_each_finding_starts_its_line_as_it_did(stored, run, name, form, heads):
    new, old = run(f"check --format {form}", stored("reported")).stdout, (REPORTS / name).read_text()
    assert re.findall(heads, new, re.MULTILINE) == re.findall(heads, old, re.MULTILINE) != []


def test_annotations_in_a_workflow_name_paths_from_the_checkout(stored, run):
    root = stored("reported")
    result = run("check --format github", root, env={"GITHUB_WORKSPACE": str(root.parent)})
    assert "file=project/net.py,line=12," in result.stdout


def test_a_dry_run_prints_the_saved_patch_and_that_gives_the_bytes_of_apply(stored, run):
    root = stored("reported")
    before = files(root)
    result = run("apply . --dry-run --no-verify", root)
    assert (result.returncode, result.stdout) == (1, (REPORTS / "repair.patch").read_text())
    assert "IPF001" in result.stderr and files(root) == before
    (root.parent / "repair.patch").write_text(result.stdout)
    patched = []
    for tool in ("git apply ../repair.patch", "patch -p1 < ../repair.patch"):
        subprocess.run(tool, shell=True, cwd=root, check=True)
        patched.append(files(root))
        for name, data in before.items():
            (root / name).write_bytes(data)
    run("apply . --no-verify", root)
    assert patched == [files(root)] * 2 and before not in patched
