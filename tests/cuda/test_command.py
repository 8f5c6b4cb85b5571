"""`trace` and `apply --run` on a command that trains on a GPU."""

import shlex
import sys

import pytest

from tests.cuda.programs import HEALTHY, LOOPS, MODELS, assert_trains_like_the_right_repair, run, write_broken

BROKEN = MODELS | LOOPS
COMMAND = [sys.executable, "main.py"]


@pytest.mark.parametrize("name", BROKEN)
def test_trace_names_the_write_that_torch_refuses(project, cli, name):
    folder = write_broken(project, BROKEN[name])
    assert "modified by an inplace operation" in run(folder).stderr
    result = cli("trace", "--quiet", "--format", "json", "--", *COMMAND, cwd=folder)
    found = [(each["line"], each["conflict"]["harm"]) for each in result.json["findings"]]
    assert (result.returncode, found) == (1, [(BROKEN[name].line, "saved")]), result.stdout


@pytest.mark.parametrize("name", BROKEN)
def test_the_command_verifies_a_repair(project, cli, name):
    folder = write_broken(project, BROKEN[name])
    result = cli("apply", ".", "--run", shlex.join(COMMAND), "--format", "json", cwd=folder)
    [finding] = result.json["findings"]
    assert (result.returncode, finding["verdict"]) == (0, "verified"), result.stdout
    assert finding["training"]["device"] == "cuda"
    assert_trains_like_the_right_repair(folder, BROKEN[name])


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_command_gets_no_finding_and_no_edit(project, cli, name):
    folder = project({"main.py": HEALTHY[name]})
    result = cli("apply", ".", "--run", shlex.join(COMMAND), "--format", "json", cwd=folder)
    assert (result.returncode, result.json["findings"]) == (0, []), result.stdout
    assert (folder / "main.py").read_text() == HEALTHY[name]
