"""The commands that run none of the user's code, with the options and exit statuses of the release's manual."""

import os
import sys

import pexpect
import pytest

from tests.conftest import REPOSITORY
from tests.released.release import BROKEN, PYTHON, RELEASE, REPAIRED, files, found

NET = ["net.py:12 IPF001", "net.py:13 IPF002"]
NOTEBOOK = ["notes.ipynb:3 IPF004"]
LIBRARY = """
from torch import nn

class Head(nn.Module):
    def forward(self, x):
        y = x.sigmoid()
        y *= 2
        return y
"""


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("check healthy.py", 0),
        ("check broken.py", 1),
        ("check healthy.py old.py", 1),
        ("apply broken.py --no-verify", 0),
        ("apply broken.py --no-verify --dry-run", 1),
        ("apply healthy.py --no-verify --dry-run", 0),
        ("apply", 2),
        ("check absent.py", 2),
        ("check --no-such-option", 2),
        ("check --format xml", 2),
        ("check --select XYZ", 2),
        ("apply . --device gpu", 2),
        ("rule IPF999", 2),
        ("explain healthy.py .", 2),
        ("trace -- docker run image", 2),
        ("--help", 0),
        ("apply -h", 0),
        ("--version", 0),
    ],
)
def test_exit_status(project, run, line, status):
    result = run(line, project({"healthy.py": REPAIRED, "broken.py": BROKEN, "old.py": "print 1\n"}))
    assert (result.returncode, "Traceback" in result.stderr) == (status, False)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("check notes.ipynb", NOTEBOOK),
        ("check --select IPF001,IPF004", NET[:1] + NOTEBOOK),
        ("check --select IPF001 --select=IPF002", NET),
        ("check --select IPF --ignore IPF001 --ignore IPF002", NOTEBOOK),
        (f"check --python {PYTHON}", NET + NOTEBOOK),
        (f"apply . --no-verify --no-cache --python '{sys.prefix}' --select IPF00 --ignore IPF004", NET),
    ],
    ids=range(6),
)
def test_paths_and_codes_choose_the_findings(stored, run, line, expected):
    assert found(run(f"{line} --format json", stored("reported"))) == expected


@pytest.mark.parametrize("command", ["check", "apply --no-verify"])
def test_assumed_findings_are_counted_and_shown_on_request(project, run, command):
    root = project({"head.py": LIBRARY})
    plain = run(f"{command} . --format json", root).json
    assert (plain["findings"], plain["coverage"]["assumed"]) == ([], 1)
    [finding] = run(f"{command} . --format json --assumed", root).json["findings"]
    assert finding["conflict"]["evidence"] == "assumed"
    project({"head.py": LIBRARY, "pyproject.toml": "[tool.inplacefix]\nassumed = true\n"})
    assert found(run(f"{command} . --format json", root)) == ["head.py:6 IPF001"]


def test_a_folder_stands_for_the_documented_files(project, run):
    read = ["a.py", "b.pyw", "build/c.py", "dist/d.py", "env/e.py"]
    left = ["ignored.py", "venv/f.py", "node_modules/g.py", "build/lib/h.py", "wandb/run-1/i.py", "mine/j.py"]
    root = project(dict.fromkeys(read + left, BROKEN) | {".gitignore": "ignored.py\n", "mine/pyvenv.cfg": ""})
    assert found(run("check --format json", root)) == [f"{name}:4 IPF001" for name in read]


@pytest.mark.parametrize(
    ("hook", "line", "status"),
    [("inplacefix", "check --force-exclude", 1), ("inplacefix-apply", "apply --no-verify --force-exclude", 0)],
)
def test_the_pre_commit_hooks_honour_the_excludes(project, run, hook, line, status):
    assert f"- id: {hook}\n" in (REPOSITORY / ".pre-commit-hooks.yaml").read_text()
    root = project({"a.py": BROKEN, "b.py": BROKEN, "pyproject.toml": "[tool.inplacefix]\nexclude = ['b.py']\n"})
    result = run(f"{line} a.py b.py --format json", root)
    assert (result.returncode, found(result)) == (status, ["a.py:4 IPF001"])
    assert found(run("check b.py --format json", root)) == ["b.py:4 IPF001"]


def test_all_also_rewrites_harmless_writes(project, run):
    root = project({"net.py": BROKEN.replace(".exp()", " * 2")})
    [finding] = run("apply . --all --no-verify --format json", root).json["findings"]
    assert (finding["conflict"], (root / "net.py").read_text()) == (None, REPAIRED.replace(".exp()", " * 2"))


def test_only_the_edited_bytes_change(project, run):
    def encoded(text):
        return b"# coding: latin-1\r\n# caf\xe9\r\n" + text.rstrip().replace("\n", "\r\n").encode()

    root = project({"net.py": encoded(BROKEN)})
    assert run("apply . --no-verify", root).returncode == 0
    assert files(root) == {"net.py": encoded(REPAIRED)}


def test_standard_input(project, run):
    root = project({"models/net.py": ""})
    checked = run("check - --stdin-filename models/net.py --format json", root, stdin=BROKEN)
    assert (checked.returncode, found(checked)) == (1, ["models/net.py:4 IPF001"])
    for given, printed, status in [(BROKEN, REPAIRED, 0), (REPAIRED, REPAIRED, 0), ("print 1\n", "print 1\n", 1)]:
        result = run("apply - --stdin-filename models/net.py", root, stdin=given)
        assert (result.returncode, result.stdout) == (status, printed)
    notebook = (RELEASE / "reported/notes.ipynb").read_text()
    assert found(run("check - --stdin-filename notes.ipynb --format json", root, stdin=notebook)) == NOTEBOOK
    assert files(root) == {"models/net.py": b""}


def test_explain_reads_a_log_from_standard_input(stored, run):
    root = stored("reported")
    log = "epoch 1\n" + (root / "error.txt").read_text()
    assert run("explain - . --format github", root, stdin=log).stdout.count("file=net.py,line=13,") == 1
    unknown = run("explain - . --format json", root, stdin=log.replace("Tanh", "Sqrt").replace("train.py", "other.py"))
    assert unknown.json["diagnosis"]["located"] is False
    assert "inplacefix trace" in unknown.json["diagnosis"]["command"]


def test_the_cache_is_in_the_users_folder_unless_it_is_off(project, run, tmp_path):
    root, home = project({"net.py": BROKEN}), {"HOME": str(tmp_path), "XDG_CACHE_HOME": ""}
    for line, is_kept in [("check --no-cache", False), ("check", True)]:
        assert run(line, root, env=home).returncode == 1
        assert bool(files(tmp_path / ".cache/inplacefix")) is is_kept


def on_terminal(line, root, **variables):
    command = f"{PYTHON} -P -m inplacefix {line}"
    return pexpect.spawn(command, cwd=root, env=os.environ | {"TERM": "xterm"} | variables, timeout=120)


def test_colour(project, run):
    root = project({"net.py": BROKEN})
    assert "\x1b[" not in run("check", root).stdout
    assert "\x1b[" in run("check", root, env={"FORCE_COLOR": "1", "TERM": "xterm"}).stdout
    assert b"\x1b[3" in on_terminal("check", root).read()
    assert b"\x1b[3" not in on_terminal("check", root, NO_COLOR="1").read()


@pytest.mark.parametrize(
    ("flag", "keys", "written", "status"),
    [
        ("--interactive", ["n\r", "a\r"], "bc", 1),
        ("-i", ["y\r", "q\r"], "a", 1),
        ("-i", ["y\r", "\x04"], "a", 1),
        ("-i", ["y\r", "\x03"], "", 130),
    ],
    ids=["no-all", "yes-quit", "ctrl-d", "ctrl-c"],
)
def test_interactive_answers(project, flag, keys, written, status):
    root = project({f"{name}.py": BROKEN for name in "abc"})
    child = on_terminal(f"apply . --no-verify {flag}", root, NO_COLOR="1")
    for key in keys:
        child.expect(r"\?")
        child.send(key)
    child.read()
    assert child.wait() == status
    assert files(root) == {f"{name}.py": (REPAIRED if name in written else BROKEN).encode() for name in "abc"}
