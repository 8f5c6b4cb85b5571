"""Loaded into the probe's package by `forked.py`: runs a script as a command would, without a new import of torch."""

import atexit
import contextlib
import importlib
import os
import runpy
import sys
import tempfile

from .command import observe_process
from .overlay import Overlay


def preload(modules):
    for name in modules:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def handle(request, send):
    settings = request["settings"]
    os.chdir(request["folder"])
    sys.path.insert(0, request["folder"])
    sys.argv = ["main.py"]
    atexit._clear()
    overlay = Overlay.reporting_to(send, settings["overlay"])
    overlay.install()
    observe_process(settings, send, overlay, tempfile.mkdtemp())
    try:
        sys.modules["__main__"].__dict__.update(runpy.run_path(os.path.abspath("main.py"), run_name="__main__"))
    except Exception:
        sys.excepthook(*sys.exc_info())
        raise
    atexit._run_exitfuncs()
