import pytest

from tests.cli.terminal import finish, on_terminal
from tests.repair.training_loops import GAN, program
from tests.sources.forms import BROKEN, apply_patch, tree_of

ONE_FAULT = BROKEN.replace("        gate[:, 0] = 0\n", "")
FILES = dict.fromkeys(["a.py", "b.py", "c.py"], ONE_FAULT)
QUESTION = r"Write this repair\?"


def review(root, *arguments):
    return on_terminal("apply", ".", "--interactive", *arguments, cwd=root, env={"NO_COLOR": "1"})


def repaired_files(root):
    return {name for name, data in tree_of(root).items() if data != ONE_FAULT.encode()}


@pytest.mark.parametrize(
    ("keys", "written", "status"),
    [
        (["y\r", "n\r", "YES\r"], {"a.py", "c.py"}, 1),
        (["n\r", "a\r"], {"b.py", "c.py"}, 1),
        (["all\r"], set(FILES), 0),
        (["y\r", "q\r"], {"a.py"}, 1),
        (["\r", "what\r", "y\r", "\x04"], {"a.py"}, 1),
        (["y\r", "\x03"], set(), 130),
    ],
    ids=["yes-no-yes", "no-all", "all", "yes-quit", "asked-again-then-ctrl-d", "ctrl-c"],
)
def test_only_the_agreed_repairs_are_written(project, keys, written, status):
    root = project(FILES)
    child = review(root, "--no-verify")
    for key in keys:
        child.expect(QUESTION)
        assert not repaired_files(root)
        child.send(key)
    exit_status, shown = finish(child)
    assert (exit_status, repaired_files(root)) == (status, written)
    assert shown.count("Write this repair?") == len(keys)
    assert "Traceback" not in shown


@pytest.mark.parametrize("key", ["2", "step-later", "n"])
def test_a_choice_is_written_only_when_it_is_named(project, key):
    root = project({"main.py": program(GAN)})
    child = review(root, "--no-verify")
    for answer in ("y", key):
        child.expect_exact("Write a choice? [1] forward-again, [2] step-later")
        child.sendline(answer)
    status, _ = finish(child)
    assert (status, "backward(inputs=" in (root / "main.py").read_text()) == ((1, False) if key == "n" else (0, True))


def test_the_question_follows_the_reason_the_edit_and_the_verdict(project):
    root = project({"a.py": ONE_FAULT})
    child = review(root)
    for words in ("a.py:12:9", "overwrites the result of ReLU", "+ out = out + x", "Verified: ", "(1/1) Write"):
        child.expect_exact(words)
    child.sendline("y")
    status, shown = finish(child)
    assert (status, repaired_files(root)) == (0, {"a.py"})
    assert "Repaired 1 harmful write in 1 file (1 verified)." in shown


def test_a_file_saved_during_the_review_is_refused(project):
    root = project({"a.py": ONE_FAULT})
    child = review(root, "--no-verify")
    child.expect(QUESTION)
    (root / "a.py").write_text(ONE_FAULT + "# mine\n")
    child.sendline("y")
    status, shown = finish(child)
    assert status != 0
    assert "a.py has changed since it was read" in shown
    assert (root / "a.py").read_text() == ONE_FAULT + "# mine\n"


def test_with_dry_run_the_patch_holds_the_agreed_repairs(project):
    root = project(FILES)
    child = review(root, "--no-verify", "--dry-run", "--output", "../report.txt")
    for key in "nyn":
        child.expect(QUESTION)
        child.sendline(key)
    _, shown = finish(child)
    assert not repaired_files(root)
    apply_patch("git", shown[shown.index("--- a/") :].replace("\r\n", "\n").encode(), root)
    assert repaired_files(root) == {"b.py"}


def test_it_needs_a_terminal(project, cli):
    result = cli("apply", ".", "--interactive", cwd=project(FILES), stdin="y\n")
    assert result.returncode == 2
    assert "needs a terminal" in result.stderr
