"""The notebooks that a command runs, and the command that runs one."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.runner.commands import Command
from inplacefix.runner.interpreter import find_python
from inplacefix.sources.source_file import UnreadableSource
from inplacefix.sources.workspace import Workspace


def read_command(given: str | Sequence[str], workspace: Workspace, python: Path | None) -> Command:
    """A notebook's name alone stands for running it from top to bottom."""
    words = [given] if isinstance(given, str) and os.path.isfile(given) else _words(given)
    if len(words) != 1 or not words[0].endswith(".ipynb"):
        return Command.read(given, python)
    if not _readable(words[0], workspace):
        raise UsageError(f"cannot run {words[0]}: it has no Python code")
    if find_spec("nbclient") is None:
        raise UsageError(
            f"cannot run {words[0]}: Jupyter is not installed beside inplacefix. "
            f"Add its `jupyter` extra: {shlex.join([sys.executable, '-m', 'pip', 'install', 'nbclient', 'ipykernel'])}"
        )
    kernel = ["--python", str(python)] if python else ["--unless-named", str(find_python(workspace.root))]
    client = [sys.executable, "-P", "-m", "inplacefix.verify.kernel_client", words[0], *kernel]
    return replace(Command.read(client, python), text=shlex.join(words))


def notebooks_in(command: Command, workspace: Workspace) -> tuple[Path, ...]:
    """Those that it names, as `jupyter execute` and `papermill` do. An output need not exist yet."""
    names = (word for word in (*command.words, *_words(command.text)) if word.endswith(".ipynb"))
    return tuple(dict.fromkeys(path for name in names if os.path.isfile(name) and (path := _readable(name, workspace))))


def _readable(name: str, workspace: Workspace) -> Path | None:
    path = Path(os.path.realpath(name))
    try:
        notebook = workspace.source(path).notebook
    except UnreadableSource as error:
        raise UsageError(f"cannot run {name}: {error.reason}") from None
    return path if notebook and notebook.cells else None


def _words(command: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError:  # `Command.read` words this
        return []
