"""Installs the working tree the way users do, into environments that have neither torch nor the checkout."""

import ast
import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY
from tests.sources.forms import BROKEN, REPAIRED

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
SHIPPED = ["pyproject.toml", "README.md", ".gitignore", ".pre-commit-hooks.yaml"]


def run(*command, cwd, status=0, **env):
    inherited = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(command, cwd=cwd, env=inherited | env, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    for name in ("fixer", "rules"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SHIPPED:
        shutil.copy(REPOSITORY / name, folder)
    for step in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "v1.0"]):
        run(*GIT, *step, cwd=folder)
    return folder


@pytest.mark.installs
def test_a_wheel_built_from_a_git_url_works_on_its_own(repository, tmp_path, project):
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", f"git+{repository.as_uri()}", cwd=tmp_path)
    shutil.rmtree(repository)
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    run(*pip, "--python", "env", "install", "--no-compile", *tmp_path.glob("*.whl"), cwd=tmp_path)

    command, root = tmp_path / "env/bin/inplacefix", project({"net.py": BROKEN})
    assert "IPF001" in run(command, "rule", "IPF001", cwd=root)
    assert "net.py:12:9: IPF001" in run(command, "check", cwd=root, status=1)
    assert "(2 verified)" in run(command, "apply", ".", "--python", sys.executable, cwd=root)
    assert (root / "net.py").read_text() == REPAIRED


@pytest.mark.installs
def test_the_hooks_run_under_pre_commit(repository, tmp_path, project):
    config = f"repos: [{{repo: '{repository}', rev: v1.0, hooks: [{{id: inplacefix}}, {{id: inplacefix-apply}}]}}]"
    settings = "[tool.inplacefix]\nexclude = ['vendor']"
    files = {
        "my net.py": BROKEN,
        "vendor/net.py": BROKEN,
        ".pre-commit-config.yaml": config,
        "pyproject.toml": settings,
    }
    root = project(files)
    run(*GIT, "init", cwd=root)
    run(*GIT, "add", ".", cwd=root)
    home = {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
    run(sys.executable, "-m", "pre_commit", "install", cwd=root, **home)

    refused = run(*GIT, "commit", "-m", "Add a model", cwd=root, status=1, **home)
    assert "my net.py:12:9: IPF001" in refused
    assert "files were modified by this hook" in refused
    assert [(root / name).read_text() for name in ("my net.py", "vendor/net.py")] == [REPAIRED, BROKEN]
    assert run(*GIT, "commit", "-am", "Add a model", cwd=root, **home).count("Passed") == 2


def test_the_probe_needs_nothing_that_a_training_environment_may_lack():
    """It is loaded under another name, so even its own modules are imported relatively."""
    imported = set()
    for path in (REPOSITORY / "fixer/inplacefix/probe").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 7))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"torch"}
