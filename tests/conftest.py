import compileall
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
CORPUS = REPOSITORY / "corpus"


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each of the many subprocesses would compile the sources again."""
    # A shell starts background jobs with Ctrl-C ignored, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not hasattr(session.config, "workerinput"):
        for folder in ("fixer", "rules"):
            compileall.compile_dir(REPOSITORY / folder, quiet=2)


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Keep the tests away from the user's cache, state and colour settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("OMP_NUM_THREADS", "1")
        for name in ("NO_COLOR", "FORCE_COLOR", "GITHUB_WORKSPACE", "COLUMNS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def project(tmp_path):
    """Write `{name: content}` into a project folder and return it. Text is dedented; bytes are kept as they are."""

    def write(files):
        root = tmp_path.resolve() / "project"
        root.mkdir(exist_ok=True)
        for name, content in files.items():
            data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
        return root

    return write


@pytest.fixture
def corpus_case(tmp_path):
    """Copy the project of a corpus case, given as "name" or "group/name", and return the copy."""

    def copy(name):
        [case] = CORPUS.glob(name if "/" in name else f"*/{name}")
        return shutil.copytree(case / "project", tmp_path.resolve() / case.name)

    return copy


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a subprocess. The result has `returncode`, `stdout`, `stderr` and `json`."""

    def run(*arguments, cwd, stdin=None, env=None, text=True):
        command = [sys.executable, "-P", "-m", "inplacefix", *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=cwd,
            input=stdin or ("" if text else b""),
            env=os.environ | (env or {}),
            capture_output=True,
            text=text,
            timeout=300,
        )
        return Result(command, done.returncode, done.stdout, done.stderr)

    return run
