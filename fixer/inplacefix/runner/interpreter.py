"""Finds the Python in which a project trains, which is seldom the one that runs this tool."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from inplacefix.index.configuration import Scalar, load

_EXECUTABLES = ("bin/python", "Scripts/python.exe", "python.exe")
_HAS_TORCH = "import importlib.util as u, sys; sys.path[:] = filter(None, sys.path); exit(not u.find_spec('torch'))"


def find_python(root: Path) -> Path:
    """The first that has torch. With none, the tool's own."""
    return next(filter(_has_torch, _candidates(root)), Path(sys.executable))


def named_python(name: Path) -> Path | None:
    """A program on PATH, a file, or an environment's folder. Links are kept: they are what selects an environment."""
    path = name.expanduser()
    found = next(filter(None, (shutil.which(str(each)) for each in (path, *_python_of(path)))), None)
    return Path(os.path.abspath(found)) if found else None


def _candidates(root: Path) -> Iterator[Path]:
    active, conda = os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"  # active in every shell, whatever the project
    chosen = [Path(prefix) for prefix in (active, None if is_base else conda) if prefix]
    for prefix in (*chosen, *_local_environments(root), *_named_conda_environments(root)):
        yield from _python_of(prefix)
    yield Path(sys.executable)
    yield from _python_of(Path(conda)) if conda else ()
    yield from (Path(found) for name in ("python", "python3") if (found := shutil.which(name)))


def _python_of(prefix: Path) -> Iterator[Path]:
    return (prefix / name for name in _EXECUTABLES if os.path.isfile(prefix / name))


def _local_environments(root: Path) -> list[Path]:
    marks = [*root.glob("*/pyvenv.cfg"), *root.glob("*/conda-meta"), *root.glob(".pixi/envs/*/conda-meta")]
    return sorted((mark.parent for mark in marks), key=lambda prefix: (prefix.name != ".venv", prefix))


def _named_conda_environments(root: Path) -> Iterator[Path]:
    """The environment that the project's environment.yml names, if conda has made it."""
    with contextlib.suppress(OSError, RuntimeError):
        files = map(load, root.glob("environment*.y*ml"))
        names = [name.text for file in files if isinstance(file, dict) and isinstance(name := file.get("name"), Scalar)]
        known = (Path.home() / ".conda" / "environments.txt").read_text(errors="replace").splitlines()
        yield from (Path(line) for line in known if Path(line).name in names)


def _has_torch(python: Path) -> bool:
    prefix = python.parent if python.name == "python.exe" and python.parent.name != "Scripts" else python.parent.parent
    if any(prefix.glob("lib/python*/site-packages/torch")) or any(prefix.glob("Lib/site-packages/torch")):
        return True
    try:  # it may still come from a .pth file or the system's packages
        asked = subprocess.run([python, "-c", _HAS_TORCH], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return asked.returncode == 0
