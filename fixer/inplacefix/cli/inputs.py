"""From a command's arguments and the project's settings to a workspace and the pipeline's options."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.pipeline import Options
from inplacefix.sources.settings import Settings, expand_codes
from inplacefix.sources.workspace import Workspace

_STDIN = Path("-")


def open_workspace(paths: Sequence[Path], stdin_filename: Path | None = None, force_exclude: bool = False) -> Workspace:
    if _STDIN not in paths and stdin_filename is None:
        return Workspace.discover(paths, force_exclude=force_exclude)
    if set(paths) - {_STDIN}:
        raise UsageError("stdin cannot be combined with other paths; name its file with --stdin-filename")
    name = stdin_filename or Path("stdin.py")
    if os.path.isdir(name):
        raise UsageError(f"--stdin-filename {name}: is a folder")
    data = sys.stdin.buffer.read() if sys.stdin else b""
    return Workspace.discover([name], overlay={name: data}, force_exclude=force_exclude)


def merged_options(
    settings: Settings,
    *,
    select: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    assumed: bool = False,
    no_cache: bool = False,
    python: Path | None = None,
    device: str | None = None,
    steps: int | None = None,
    timeout: float | None = None,
    runs: bool = True,
) -> Options:
    """Flags win over settings. As in Ruff, `--select` sets aside the settings' `ignore`, and `--ignore` adds to it."""
    if python:
        python = _interpreter(python, "--python")
    elif settings.python:
        # Only a run needs it, and a checkout for CI or a hook often lacks the environment.
        python = _interpreter(settings.python, f"{settings.file}: python =") if runs else _find(settings.python)
    return Options(
        select=expand_codes(select) if select else settings.select,
        ignore=expand_codes(ignore or ()) + (() if select else settings.ignore),
        assumed=assumed or settings.assumed,
        cache=not no_cache,
        python=python,
        device=str(device or settings.device),
        steps=steps or settings.steps,
        timeout=timeout or settings.timeout,
    )


def _interpreter(name: Path, origin: str) -> Path:
    if (found := _find(name)) is None:
        raise UsageError(f"{origin} {name}: no such interpreter or environment")
    return found


def _find(name: Path) -> Path | None:
    from inplacefix.runner.interpreter import named_python  # few checks name one

    return named_python(name)
