"""The options that several commands share."""

from __future__ import annotations

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


class DeviceName(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def _report_file(path: Path | None) -> Path | None:
    """Checked before the work starts, so that a long run is not wasted."""
    if path is None or str(path) == "-":
        return None
    if os.path.isdir(path):
        raise typer.BadParameter(f"{path} is a folder")
    if not os.path.isdir(path.parent):
        raise typer.BadParameter(f"the folder {path.parent} does not exist")
    if path.suffix in (".py", ".pyw", ".ipynb", ".toml") and os.path.exists(path):
        raise typer.BadParameter(f"the report would overwrite {path}")
    return path


def _seconds(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("expected a number of seconds above 0")
    return value


def _rule_codes(incomplete: str) -> list[str]:
    from inplacefix_rules.catalog import RULES

    return [code for code in RULES if code.startswith(incomplete.upper())]


Format = Annotated[ReportFormat, typer.Option("--format", case_sensitive=False, help="The form of the report.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", callback=_report_file, help="Write the report to this file."),
]
Select = Annotated[
    list[str] | None,
    typer.Option("--select", metavar="CODES", autocompletion=_rule_codes, help="Only these rules: IPF001,IPF002."),
]
Ignore = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="CODES", autocompletion=_rule_codes, help="Not these rules.")
]
Code = Annotated[
    str | None, typer.Argument(metavar="[CODE]", autocompletion=_rule_codes, help="A rule's code or name.")
]
Assumed = Annotated[
    bool, typer.Option("--assumed", help="Include writes that fail only if an argument needs a gradient.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write cached results.")]
ForceExclude = Annotated[
    bool, typer.Option("--force-exclude", help="Apply the excludes also to files named on the command line.")
]
StdinFilename = Annotated[
    Path | None, typer.Option("--stdin-filename", metavar="FILE", help="The file that the code on stdin belongs to.")
]
Python = Annotated[
    Path | None, typer.Option("--python", metavar="EXE", help="The interpreter that has the project's torch.")
]
Device = Annotated[
    DeviceName | None,
    typer.Option("--device", case_sensitive=False, help="Where to run. By default, CUDA if there is one."),
]
Steps = Annotated[int | None, typer.Option("--steps", metavar="N", min=1, help="Stop each run after this many steps.")]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="S", callback=_seconds, help="Stop each run after this long.")
]
