"""Drives the pipeline in this process, by analysis alone or with a run."""

import difflib
import sys
from contextlib import chdir
from unittest import mock

from inplacefix.pipeline.apply import apply
from inplacefix.pipeline.options import Options
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.command import CommandTrial
from tests.runner.forked import ForkedTrial


def repair_statically(folder, paths=(".",), **options):
    return _repair(folder, paths, Options(verify=False, cache=False, **options))


def repair_by_running(folder, paths=(".",), **options):
    """As `apply --run 'python main.py'`. The report's last note says how many runs that took."""
    options = Options(run=f"{sys.executable} main.py", cache=False, **options)
    is_special = any(word in text for text in sources(folder).values() for word in (b"torch.compile", b"gloo"))
    trial = CommandTrial if is_special else lambda *given: ForkedTrial(folder, options.steps)
    with mock.patch("inplacefix.pipeline.runs.CommandTrial", trial):
        return _repair(folder, paths, options)


def _repair(folder, paths, options):
    with chdir(folder):
        report, _ = apply(Workspace.discover(paths), options)
    assert report.coverage.internal_errors == ()
    return report


def runs_of(report):
    count = report.notes[-1].rpartition("` ")[2].split()[0].rstrip(".")
    return {"once": 1, "twice": 2}.get(count) or int(count)


def sources(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def added_lines(before, after):
    """The lines that are new or changed, stripped."""
    diffs = (
        difflib.ndiff(*(files[name].decode().splitlines() for files in (before, after))) for name in sorted(before)
    )
    return [line[2:].strip() for diff in diffs for line in diff if line.startswith("+ ")]
