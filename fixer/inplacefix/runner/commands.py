"""Reads the user's command, and refuses those that the probe could not follow into."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inplacefix.errors import UsageError
from inplacefix.probe.guards.shell import SHELLS

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PYTHON = re.compile(r"(python|pypy)[\d.]*w?(\.exe)?")
_SHELL_SYNTAX = re.compile(r"[|&;<>$`*?~(\n]")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`]*\"""")
_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^;|&()\n])+""", re.DOTALL)
_WINDOWS = os.name == "nt"
_SYNTAX_OF_CMD = re.compile(r"[|&<>]")
_PREFIXES = ("env", "time", "timeout", "nohup", "nice", "exec", "command", "xvfb-run")
_OPTION_OF_PREFIX = re.compile(r"-(?![vV]$).*|[\d.]+[smhd]?")  # `command -v` only looks a program up
_ELSEWHERE = {
    **dict.fromkeys(("docker", "podman", "docker-compose", "singularity", "apptainer", "enroot"), "in a container"),
    **dict.fromkeys(
        ("ssh", "srun", "sbatch", "salloc", "qsub", "bsub", "kubectl", "modal", "sky"), "on another machine"
    ),
    **dict.fromkeys(("sudo", "su", "doas"), "as another user"),
    **dict.fromkeys(("tmux", "screen", "systemd-run"), "under another program's control"),
}


@dataclass(frozen=True)
class Command:
    text: str  # as the user would type it
    words: tuple[str, ...]
    variables: dict[str, str]

    @classmethod
    def read(cls, given: str | Sequence[str], python: Path | None = None) -> Command:
        """A string may use the shell's syntax. `python` takes the place of a bare `python`, and leads PATH."""
        text = given if isinstance(given, str) else shlex.join(given)
        try:
            words = _split(given) if isinstance(given, str) else list(given)
        except ValueError as error:
            raise UsageError(f"cannot read the command {text}: {str(error).lower()}") from None
        is_script = isinstance(given, str) and not _WINDOWS and _SHELL_SYNTAX.search(_QUOTED.sub("", given))
        words = ["sh", "-c", text] if is_script else words
        _refuse_closed_doors(words)
        variables = {}
        if python is not None:
            variables["PATH"] = os.pathsep.join((str(python.parent), os.environ.get("PATH", os.defpath)))
        if is_script:
            return cls(text, tuple(words), variables)
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            variables[assignment[1]] = assignment[2]
            del words[0]
        return cls(text, tuple(_runnable(words, python, variables.get("PATH"))), variables)

    def scripts(self) -> list[Path]:
        """The Python files that it names."""
        return [Path(word).resolve() for word in self.words if word.endswith(".py") and os.path.isfile(word)]


def _split(text: str) -> list[str]:
    if not _WINDOWS:
        return shlex.split(text)
    # As Windows programs do: only " quotes, and backslashes count only before one. NUL serves as the escape.
    escaped = re.sub(r'(\\+)"', lambda found: "\\" * (len(found[1]) // 2) + "\0" * (len(found[1]) % 2) + '"', text)
    if syntax := _SYNTAX_OF_CMD.search("".join(escaped.replace('\0"', "").split('"')[::2])):
        raise UsageError(
            f"cannot run {text}: on Windows no shell reads the command, since nothing could contain what that writes. "
            f"Leave out the {syntax[0]}, and give one program with its arguments"
        )
    lexer = shlex.shlex(escaped, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.quotes, lexer.escape = True, "", '"', "\0"
    return list(lexer)


def _runnable(words: list[str], python: Path | None, path: str | None) -> list[str]:
    if not words:
        raise UsageError("the command is empty; give the one that trains, such as: python train.py")
    program, *arguments = words
    if python is not None and program in ("python", "python3"):
        return [str(python), *arguments]
    if shutil.which(program, path=path):
        return words
    if os.path.isfile(program):
        starter = "python" if program.endswith(".py") else "bash"
        raise UsageError(f"cannot run {program}: it is not a program on PATH; try: {shlex.join([starter, *words])}")
    if len(words) == 1 and " " in program:
        raise UsageError(f"cannot run {program!r}: no such program; after -- the command takes no quotes")
    raise UsageError(f"cannot run {program}: no such program")


def _refuse_closed_doors(words: Sequence[str]) -> None:
    """Before anything runs: where the probe cannot go, no limit or guard goes either."""
    at_start = True
    for index, word in enumerate(words):
        name, rest = os.path.basename(word), words[index + 1 :]
        if at_start and name in _ELSEWHERE:
            raise UsageError(
                f"{name} would start the program {_ELSEWHERE[name]}, where it can be neither traced nor contained. "
                "Install inplacefix there and run it on the inner command"
            )
        if at_start and name == "env" and rest[:1] and rest[0] in ("-i", "-", "--ignore-environment"):
            raise UsageError("`env -i` clears the variables through which the tracer gets in; leave it out")
        if at_start and name in SHELLS and len(rest) > 1 and re.fullmatch(r"-\w*c", rest[0]):
            for inner in _commands_in(rest[1]):
                _refuse_closed_doors(inner)
        if _PYTHON.fullmatch(name) and (flag := _isolating_flag(rest)):
            raise UsageError(f"`python -{flag}` ignores the hook through which the tracer gets in; leave out -{flag}")
        at_start = at_start and bool(
            name in _PREFIXES or _ASSIGNMENT.fullmatch(word) or _OPTION_OF_PREFIX.fullmatch(word)
        )


def _commands_in(script: str) -> Iterator[list[str]]:
    for text in _SIMPLE_COMMAND.findall(script.replace("\\\n", "")):
        try:
            yield shlex.split(text)
        except ValueError:  # a stray quote, as in a comment
            yield text.split()


def _isolating_flag(arguments: Sequence[str]) -> str | None:
    remaining = iter(arguments)
    for word in remaining:
        found = re.fullmatch(r"-([bBdEiIOPqRsSuvx]*)([XWcm]?)(.*)", word)
        if found is None:
            break
        if flags := set(found[1]) & set("IES"):
            return min(flags)
        if found[2] in ("c", "m"):
            break
        if found[2] and not found[3]:
            next(remaining, None)
    return None
