"""What git ignores and tracks. A .gitignore does not apply to the second, and templates often list `lib/`."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path


def repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


def tracked_sources(repository: Path, suffixes: tuple[str, ...]) -> set[str]:
    """The tracked files with these suffixes, and the folders above them. Empty where git cannot tell."""
    names: set[str] = set()
    for name in _git(repository, "ls-files", "-z", "--", *(f"*{suffix}" for suffix in suffixes)) or ():
        while name and name not in names:
            names.add(name)
            name = name.rpartition("/")[0]
    return {os.path.join(repository, os.path.normpath(name)) for name in names}


def ignored_by_git(top: Path, paths: Iterable[Path]) -> set[Path] | None:
    """Those that the rules from `top` down leave out, whether or not it is a repository. None without git."""
    question = ("check-ignore", "--no-index", "--stdin", "-z")
    given = "".join(f"./{path.relative_to(top).as_posix()}\0" for path in paths)
    names = _git(top, *question, given=given) if os.path.exists(top / ".git") else None
    if names is None:
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as empty:
            _git(Path(empty), "init", "--bare", "--template=")
            elsewhere = ("-c", "core.excludesFile=", f"--git-dir={empty}", "--work-tree=.")
            names = _git(top, *elsewhere, *question, given=given)
    return None if names is None else {top / name for name in names}


def _git(folder: Path, *arguments: str, given: str = "") -> list[str] | None:
    # A file system monitor is a program that the repository's configuration names. GIT_DIR is set inside hooks.
    command = ["git", "-c", "core.fsmonitor=", *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input=os.fsencode(given), capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(done.stdout).split("\0")[:-1] if done.returncode in (0, 1) else None  # 1: none is ignored
