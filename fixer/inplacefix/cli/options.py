"""The options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path

import click

# Whoever opens a path reports on it, in the same words wherever it came from.
PATH = click.Path(path_type=Path, readable=False)

flag = partial(click.option, is_flag=True)


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


def _report_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Checked before the work starts, so that a long run is not wasted."""
    if path is None or str(path) == "-":
        return None
    if os.path.isdir(path):
        raise click.BadParameter(f"{path} is a folder")
    if not os.path.isdir(path.parent):
        raise click.BadParameter(f"the folder {path.parent} does not exist")
    if path.suffix in (".py", ".pyw", ".ipynb", ".toml") and os.path.exists(path):
        raise click.BadParameter(f"the report would overwrite {path}")
    return path


def _seconds(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise click.BadParameter("expected a number of seconds above 0")
    return value


def rule_codes(context: click.Context, option: click.Parameter, incomplete: str) -> list[str]:
    from inplacefix_rules.catalog import RULES

    return [code for code in RULES if code.startswith(incomplete.upper())]


_codes = partial(click.option, metavar="CODES", multiple=True, shell_complete=rule_codes)

_format = click.option(
    "--format",
    type=click.Choice(ReportFormat, case_sensitive=False),
    default="text",
    help="The form of the report. By default, text.",
)
_output = click.option(
    "--output", "-o", type=PATH, metavar="FILE", callback=_report_file, help="Write the report to this file."
)
_select = _codes("--select", help="Only these rules: IPF001,IPF002.")
_ignore = _codes("--ignore", help="Not these rules.")
assumed = flag("--assumed", help="Include writes that fail only if an argument needs a gradient.")
no_cache = flag("--no-cache", help="Neither read nor write cached results.")
force_exclude = flag("--force-exclude", help="Apply the excludes also to files named on the command line.")
stdin_filename = click.option(
    "--stdin-filename", type=PATH, metavar="FILE", help="The file that the code on stdin belongs to."
)
python = click.option("--python", type=PATH, metavar="EXE", help="The interpreter that has the project's torch.")
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"], case_sensitive=False),
    help="Where to run. By default, CUDA if there is one.",
)
steps = click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Stop each run after this many steps.")
timeout = click.option("--timeout", type=float, metavar="S", callback=_seconds, help="Stop each run after this long.")


def reporting(command: Callable[..., int]) -> Callable[..., int]:
    """`--select`, `--ignore`, `--format` and `--output`, which every command that reports findings takes."""
    return _select(_ignore(_format(_output(command))))
