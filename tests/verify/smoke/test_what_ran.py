"""Plain `apply` does not pass for a proof when it could run nothing."""

import pytest

from tests.runner.forked import PYTHON
from tests.verify.smoke.test_apply import model

FAULTY = model()
HEALTHY = FAULTY.replace("y += 1", "y = y + 1")
NEEDS_DATA = ("super().__init__()", "super().__init__()\n        open('absent.txt')")
STUCK = HEALTHY.replace(*NEEDS_DATA)
PROJECTS = {
    "no module runs": ({"net.py": STUCK}, [], 1),
    "a repair that only a piece could run": ({"net.py": FAULTY.replace(*NEEDS_DATA)}, [], 0),
    "one of two runs": ({"net.py": STUCK, "other.py": HEALTHY}, [], 0),
    "only the repaired one runs": ({"net.py": STUCK, "other.py": FAULTY}, [], 0),
    "no modules": ({"util.py": "print(1)"}, [], 0),
    "no run was asked for": ({"net.py": STUCK}, ["--no-verify"], 0),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_the_status_and_the_summary_say_whether_anything_ran(project, cli, name):
    files, options, status = PROJECTS[name]
    result = cli("apply", ".", "--python", PYTHON, *options, cwd=project(files))
    assert result.returncode == status, result.stdout + result.stderr
    assert ("No module could be run" in result.stdout) == bool(status)
    assert ("no forward and backward could be run" in result.stdout.lower()) == bool(status)
