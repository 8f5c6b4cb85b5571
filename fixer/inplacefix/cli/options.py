"""The options that several commands share, and how their values are read."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


def rule_codes(incomplete: str) -> list[str]:
    from inplacefix_rules.catalog import RULES

    return list(RULES)


def choice_names(incomplete: str) -> list[str]:
    from inplacefix_rules.choices import NAMES

    return list(NAMES)


def _report_format(name: str) -> ReportFormat:
    if name.lower() not in list(ReportFormat):
        raise BadParameter(f"{name!r} is not one of {', '.join(ReportFormat)}")
    return ReportFormat(name.lower())


def _report_file(name: str) -> Path | None:
    """Checked before the work starts, so that a long run is not wasted."""
    path = Path(name)
    if name == "-":
        return None
    if os.path.isdir(path):
        raise BadParameter(f"{path} is a folder")
    if not os.path.isdir(path.parent):
        raise BadParameter(f"the folder {path.parent} does not exist")
    if path.suffix in (".py", ".pyw", ".ipynb", ".toml") and os.path.exists(path):
        raise BadParameter(f"the report would overwrite {path}")
    return path


def _seconds(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise BadParameter("expected a number of seconds above 0")
    return value


_CODES: dict[str, Any] = {"metavar": "CODES", "parser": str, "autocompletion": rule_codes}

Select = Annotated[list[str] | None, Option(help="Only these rules: IPF001,IPF002.", **_CODES)]
Ignore = Annotated[list[str] | None, Option(help="Not these rules.", **_CODES)]
Format = Annotated[ReportFormat, Option(parser=_report_format, help="The form of the report.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", parser=_report_file, help="Write the report to this file.")
]
Assumed = Annotated[bool, Option("--assumed", help="Include writes that fail only if an argument needs a gradient.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached results.")]
ForceExclude = Annotated[
    bool, Option("--force-exclude", help="Apply the excludes also to files named on the command line.")
]
StdinFilename = Annotated[
    Path | None, Option(metavar="FILE", parser=Path, help="The file that the code on stdin belongs to.")
]
Python = Annotated[
    Path | None, Option(metavar="EXE", parser=Path, help="The interpreter that has the project's torch.")
]
Steps = Annotated[int | None, Option(min=1, metavar="N", help="Stop each run after this many steps.")]
Timeout = Annotated[float | None, Option(metavar="S", callback=_seconds, help="Stop each run after this long.")]
