"""Runs a project's `main.py` on plain torch, in a fork of a process that has imported it once."""

import contextlib
import math
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

_NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch", "torch._dynamo", __name__])


class Ran(NamedTuple):
    status: int
    output: str
    errors: str

    @property
    def fails_in_place(self):
        return self.status != 0 and re.search(r"Error: .*in-?place", self.errors, re.IGNORECASE) is not None

    def prints(self, expected):
        if _NUMBER.sub("#", self.output).split() != _NUMBER.sub("#", expected).split():
            return False
        pairs = zip(_NUMBER.findall(self.output), _NUMBER.findall(expected), strict=True)
        return all(math.isclose(float(got), float(wanted), rel_tol=1e-4, abs_tol=1e-6) for got, wanted in pairs)


def _main(folder, output, errors, around):
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT), 2)
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.argv, sys.dont_write_bytecode = ["main.py"], True
    with around():
        runpy.run_path(os.path.join(folder, "main.py"), run_name="__main__")


def run(folder, around=contextlib.nullcontext):
    with tempfile.TemporaryDirectory() as scratch:
        output, errors = Path(scratch, "output"), Path(scratch, "errors")
        process = _CONTEXT.Process(target=_main, args=(str(folder), output, errors, around))
        process.start()
        process.join()
        return Ran(process.exitcode, output.read_text(), errors.read_text())


def assert_prints(folder, expected):
    ran = run(folder)
    assert ran.status == 0, ran.errors
    assert ran.prints(expected), f"{ran.output}\n{expected}"
