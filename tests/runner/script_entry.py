"""Loaded into the probe's package by `forked.py`: runs a script as a command would, without a new import of torch."""

import atexit
import os
import runpy
import sys
import tempfile

from .command import observe_process
from .overlay import Overlay


def prepare():
    pass


def handle(settings, send):
    folder = settings.roots.pop()  # the script's own, which `forked.py` has added
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.argv = ["main.py"]
    atexit._clear()
    overlay = Overlay(settings.overlay, send)
    overlay.install()
    observe_process(settings, send, tempfile.mkdtemp(), overlay.ran)
    try:
        sys.modules["__main__"].__dict__.update(runpy.run_path(os.path.abspath("main.py"), run_name="__main__"))
    except Exception:
        sys.excepthook(*sys.exc_info())
        raise
    atexit._run_exitfuncs()
