"""What git tracks. A .gitignore does not apply to that, and templates often list `lib/` or `models/`."""

import os
import subprocess
from pathlib import Path


def repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


def tracked_sources(repository: Path, suffixes: tuple[str, ...]) -> set[str]:
    """The tracked files with these suffixes, and the folders above them. Empty where git cannot tell."""
    # A file system monitor is a program that the repository's configuration names. GIT_DIR is set inside hooks.
    command = ["git", "-c", "core.fsmonitor=", "ls-files", "-z", "--", *(f"*{suffix}" for suffix in suffixes)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        listing = subprocess.run(
            command, cwd=repository, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=10
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return set()
    names: set[str] = set()
    for name in os.fsdecode(listing).split("\0"):
        while name and name not in names:
            names.add(name)
            name = name.rpartition("/")[0]
    return {os.path.join(repository, os.path.normpath(name)) for name in names}
