"""Guards for shells: stand-ins for `rm` and its kin that use the shadow, and a `>` that overwrites nothing."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Sequence

from ..patching import after_import

COMMANDS = ("rm", "rmdir", "mkdir", "mv", "cp", "ln", "touch", "truncate", "tee")
SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_NO_CLOBBER = "set -C; "  # `>` fails on a file that exists
_LONGEST_SHEBANG = 256
_WITH_VALUE = {"mkdir": ("-m",), "truncate": ("-s",), "touch": ("-d", "-t", "-r")}


def without_clobbering(command: Sequence[Any], cwd: Any = None) -> list[Any]:
    """The command, with `>` made to fail on a file that exists if it is a shell or a shell's script."""
    words = [*_interpreter_of(os.fsdecode(command[0]), cwd), *command]
    if os.path.basename(os.fsdecode(words[0])) not in SHELLS:
        return list(command)
    # Only bash has long options, which must come first; BASH_ENV tells it instead.
    has_long_option = len(words) > 1 and re.match(r"--\w", os.fsdecode(words[1]))
    return words if has_long_option else [words[0], "-C", *words[1:]]


def _interpreter_of(program: str, cwd: Any) -> list[str]:
    """The words of the `#!` line of a script that is named by its path."""
    path = os.path.join(os.fsdecode(cwd or ""), program)
    if os.sep not in program or not os.path.isfile(path) or not os.access(path, os.R_OK | os.X_OK):
        return []
    with open(path, "rb") as file:
        line = file.readline(_LONGEST_SHEBANG)
    return os.fsdecode(line[2:]).strip().split(None, 1) if line.startswith(b"#!") else []


def protect_redirections() -> None:
    """In every shell that this Python starts."""
    system = os.system
    os.system = lambda command: system(_NO_CLOBBER + os.fsdecode(command))
    after_import("subprocess", _protect_popen)


def _protect_popen(subprocess: Any) -> None:
    construct = subprocess.Popen.__init__

    def __init__(process: Any, args: Any, *more: Any, **options: Any) -> None:
        words = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        if words and options.get("shell"):
            words[0] = _NO_CLOBBER + os.fsdecode(words[0])
        elif words and not options.get("executable"):
            words = without_clobbering(words, options.get("cwd"))
        construct(process, words, *more, **options)

    subprocess.Popen.__init__ = __init__


def main() -> None:
    """Runs in a guarded Python, so the ordinary functions do the right thing."""
    name, *words = sys.argv[1:]
    options: dict[str, str] = {}
    paths = []
    while words:
        word = words.pop(0)
        if word == "--":
            paths += words
            break
        if word.startswith("-"):
            options[word] = words.pop(0) if word in _WITH_VALUE.get(name, ()) else ""
        else:
            paths.append(word)
    letters = "".join(word[2] if word.startswith("--") else word[1:] for word in options)
    try:
        if name in ("mv", "cp", "ln"):
            _transfer(name, letters, paths[:-1], paths[-1])
        elif name == "tee":
            _tee(paths, "ab" if "a" in letters else "wb")
        else:
            for path in paths:
                _change(name, letters, path)
    except OSError as error:
        sys.exit(f"{name}: {error}")


def _change(name: str, letters: str, path: str) -> None:
    import shutil

    if name == "mkdir":
        os.makedirs(path, exist_ok="p" in letters)
    elif name == "rmdir":
        os.rmdir(path)
    elif name != "rm":
        open(path, "ab" if name == "touch" else "wb").close()
    elif "r" in letters.lower() and os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path) or "f" not in letters:
        os.remove(path)


def _transfer(name: str, letters: str, sources: list[str], destination: str) -> None:
    import shutil

    into = os.path.isdir(destination) and not set(letters) & set("Tn" if name == "ln" else "T")
    for source in sources:
        target = os.path.join(destination, os.path.basename(source.rstrip(os.sep))) if into else destination
        if name == "mv":
            os.replace(source, target)
        elif name == "ln":
            if "f" in letters:
                _change("rm", "f", target)
            (os.symlink if "s" in letters else os.link)(source, target)
        elif os.path.isdir(source):
            copy_tree: Any = shutil.copytree  # the tool's own Python runs this, so it has the keyword
            copy_tree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)


def _tee(paths: list[str], mode: str) -> None:
    files = [sys.stdout.buffer, *(open(path, mode) for path in paths)]  # noqa: SIM115
    for block in iter(lambda: os.read(0, 1 << 16), b""):
        for file in files:
            file.write(block)
            file.flush()
