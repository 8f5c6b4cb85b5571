"""What the first release promised its users. A test here changes only if it held a wrong result."""

import shlex
import shutil

import pytest

from tests.released.release import RELEASE


@pytest.fixture
def stored(tmp_path):
    """Copy one of the release's projects, and return the copy."""
    return lambda name: shutil.copytree(RELEASE / name, tmp_path.resolve() / "project")


@pytest.fixture(scope="session")
def run(cli):
    """Run a command line as the manual spells it, less the program's name."""
    return lambda line, cwd, **options: cli(*shlex.split(line), cwd=cwd, **options)
