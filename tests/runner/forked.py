"""Trials of small scripts that cost a fork each. Starting Python with torch costs fifty times as much."""

import atexit
import functools
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from inplacefix.findings import TextEdit
from inplacefix.runner.environment import PROBE_PACKAGE
from inplacefix.runner.worker import Worker
from inplacefix.sources.workspace import Workspace
from inplacefix.verify.recorded import RecordedTrial
from inplacefix.verify.trial import RunOptions

# `make test-old` points this at Python 3.8 with torch 1.13.
PYTHON = os.environ.get("INPLACEFIX_TEST_PYTHON") or sys.executable
IS_OLD = sys.executable != PYTHON


@functools.cache
def _worker():
    variables = {"PYTORCH_JIT": "0", "TORCHDYNAMO_DISABLE": "1", "OMP_NUM_THREADS": "1"}
    variables |= {"PYTEST_CURRENT_TEST": "", "PYTEST_XDIST_WORKER": ""}  # or each script passes for one of our tests
    worker = Worker("script_entry", python=Path(PYTHON), root=Path(tempfile.gettempdir()), variables=variables)
    *start, program = worker._job.command
    here = str(Path(__file__).parent)
    extend = f"import {PROBE_PACKAGE} as probe; probe.__path__.append({here!r}); "
    worker._job = replace(worker._job, command=[*start, extend + program])
    atexit.register(worker.close)
    worker.libraries.append("torch._dynamo")
    return worker


class ForkedTrial(RecordedTrial):
    subject = "main.py"
    early_stops = ()

    def __init__(self, folder, steps=None):
        super().__init__(Workspace.discover([folder]), RunOptions(steps=steps))
        self.folder = folder

    def _execute(self, settings):
        return _worker().ask(
            replace(settings, roots=[*settings.roots, str(self.folder)], steps=self.options.steps), 120
        )


def edited(workspace, *replacements, name="main.py"):
    """The workspace with each (old, new) replaced. The old text must be there once."""
    path = workspace.root / name
    text = workspace.source(path).text
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return workspace.with_edits([TextEdit(path, 0, len(workspace.source(path).text), text)])


def quoted(workspace, span):
    source = workspace.source(span.path)
    return source.text[source.offset(span.line, span.column) : source.offset(span.end_line, span.end_column)]
