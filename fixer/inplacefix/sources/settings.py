"""`[tool.inplacefix]` in pyproject.toml."""

from __future__ import annotations

import os
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from inplacefix.errors import UsageError
from inplacefix.findings import SILENT_CODE, Form
from inplacefix.sources.discovery import ENVIRONMENT_MARKS

CODES = (*(form.value for form in Form), SILENT_CODE)
DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class RunRecipe:
    """Saved values of `--model`, `--input` and `--run`."""

    model: str | None = None
    input: tuple[str, ...] = ()
    run: str | None = None
    path: Path | None = None  # the file or folder whose findings it is for; None is all of them


@dataclass(frozen=True)
class FileIgnore:
    """One entry of `per-file-ignores`. As in Ruff, the glob is tried on a file's name and on its whole path."""

    glob: str
    folder: Path
    codes: tuple[str, ...]

    def covers(self, path: Path) -> bool:
        from wcmatch import fnmatch  # few projects have this setting

        glob, flags = self.glob.removeprefix("!"), fnmatch.BRACE | fnmatch.DOTMATCH | fnmatch.FORCEUNIX
        whole = posixpath.normpath(posixpath.join(fnmatch.escape(self.folder.as_posix()), glob))
        # A star crosses folders here, so `**/` only adds that it may stand for none.
        matches = fnmatch.fnmatch(path.name, glob, flags=flags) or fnmatch.fnmatch(
            path.as_posix(), whole.replace("**/", "{,*/}"), flags=flags
        )
        return matches != self.glob.startswith("!")


@dataclass(frozen=True)
class Settings:
    select: tuple[str, ...] = ()  # whole codes; empty means all
    ignore: tuple[str, ...] = ()
    per_file_ignores: tuple[FileIgnore, ...] = ()
    exclude: tuple[str, ...] = ()  # .gitignore patterns, relative to `file`
    assumed: bool = False
    python: Path | None = None
    device: str = "auto"
    steps: int | None = None
    timeout: float | None = None
    recipes: tuple[RunRecipe, ...] = ()
    file: Path | None = None

    @classmethod
    def find(cls, start: Path) -> Settings:
        """The settings of the nearest pyproject.toml that has any, looking no higher than the repository."""
        for folder in (start, *start.parents):
            file = folder / "pyproject.toml"
            if os.path.isfile(file) and (table := _read_table(file)) is not None:
                try:
                    return cls(**_checked(table, _SETTINGS, folder), file=file)
                except UsageError as error:
                    raise UsageError(f"{file}: [tool.inplacefix]: {error}") from None
            if os.path.exists(folder / ".git"):
                break
        return cls()


def expand_codes(texts: Collection[str]) -> tuple[str, ...]:
    """Whole rule codes from codes, prefixes and comma-separated lists of them."""
    codes: list[str] = []
    for prefix in (word for text in texts for word in text.replace(",", " ").upper().split()):
        matches = [code for code in CODES if prefix == "ALL" or code.startswith(prefix)]
        if not matches:
            raise UsageError(f"unknown rule code {prefix!r}; the codes are {CODES[0]} to {CODES[-1]}")
        codes += matches
    return tuple(dict.fromkeys(codes))


def suggestion(word: str, choices: Collection[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[close[0]]!r}?" if close else f"choose from {', '.join(choices)}"


def _read_table(file: Path) -> object:
    try:
        text = file.read_bytes().decode("utf-8-sig", "replace")
    except OSError as error:
        raise UsageError(f"{file}: cannot be read ({error.strerror})") from None
    if not re.search(r"(?i)in.?place.?fix", text):  # a fault in another tool's settings is no reason to stop
        return None
    try:
        tools = tomllib.loads(text).get("tool")
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: not valid TOML: {error}") from None
    if not isinstance(tools, dict):
        return None
    for name in tools:
        if name != "inplacefix" and re.sub(r"[-_]", "", name).lower() == "inplacefix":
            raise UsageError(f"{file}: unknown table [tool.{name}]; did you mean [tool.inplacefix]?")
    return tools.get("inplacefix")


# From a value in the file, and the folder that holds the file, to the setting.
_Conversion = Callable[[object, Path], object]


def _checked(table: object, conversions: Mapping[str, _Conversion], folder: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"expected a table, not {table!r}")
    values = {}
    for key, value in table.items():
        if key not in conversions:
            raise UsageError(f"unknown key {key!r}; {suggestion(key, conversions)}")
        try:
            values[key.replace("-", "_")] = conversions[key](value, folder)
        except UsageError as error:
            raise UsageError(f"{key}: {error}") from None
    return values


def _expect(description: str, accepts: Callable[[Any], bool]) -> _Conversion:
    def read(value: object, folder: Path) -> object:
        if not accepts(value):
            raise UsageError(f"expected {description}, not {value!r}")
        return value

    return read


def _string(value: object, folder: Path) -> str:
    return str(_expect("a string", lambda value: isinstance(value, str) and value != "")(value, folder))


def _strings(value: object, folder: Path) -> tuple[str, ...]:
    return tuple(_string(item, folder) for item in (value if isinstance(value, list) else [value]))


def _codes(value: object, folder: Path) -> tuple[str, ...]:
    return expand_codes(_strings(value, folder))


def _file_ignores(value: object, folder: Path) -> tuple[FileIgnore, ...]:
    if not isinstance(value, dict):
        raise UsageError(f'expected a table such as {{"legacy/*" = ["IPF001"]}}, not {value!r}')
    return tuple(FileIgnore(_string(glob, folder), folder, _codes(codes, folder)) for glob, codes in value.items())


def _path(value: object, folder: Path) -> Path:
    # Not resolved: a virtual environment's python is a link, and following it would leave the environment.
    return Path(os.path.abspath(folder / os.path.expanduser(_string(value, folder))))


def _interpreter(value: object, folder: Path) -> Path:
    """A bare name is a program on PATH, unless an environment of that name stands beside the settings."""
    name = _string(value, folder)
    is_environment = any(os.path.exists(folder / name / mark) for mark in ENVIRONMENT_MARKS)
    return Path(name) if os.path.basename(name) == name and not is_environment else _path(name, folder)


def _recipes(value: object, folder: Path) -> tuple[RunRecipe, ...]:
    tables = value if isinstance(value, list) else [value]
    recipes = tuple(RunRecipe(**_checked(table, _RECIPE, folder)) for table in tables)
    for recipe in recipes:
        if bool(recipe.run) == bool(recipe.model or recipe.input):
            raise UsageError("each needs either `run`, or `model` and `input`")
    return recipes


_RECIPE: dict[str, _Conversion] = {"model": _string, "input": _strings, "run": _string, "path": _path}
_SETTINGS: dict[str, _Conversion] = {
    "select": _codes,
    "ignore": _codes,
    "per-file-ignores": _file_ignores,
    "exclude": _strings,
    "assumed": _expect("true or false", lambda value: isinstance(value, bool)),
    "python": _interpreter,
    "device": _expect(" or ".join(map(repr, DEVICES)), lambda value: value in DEVICES),
    "steps": _expect("a whole number above 0", lambda value: type(value) is int and value > 0),
    "timeout": _expect("a number of seconds above 0", lambda value: type(value) in (int, float) and 0 < value < 1e9),
    "recipes": _recipes,
}
