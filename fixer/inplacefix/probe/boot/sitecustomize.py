"""Loads the probe under a name of its own, then gives way to the `sitecustomize` that this file hides."""

import os
import sys

# Any Python may read this file, so its syntax is older than the probe's.


def _start():  # type: () -> None
    import importlib.machinery
    import importlib.util

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    name, probe = "_inplacefix_probe", os.path.dirname(here)
    specs = [
        importlib.util.spec_from_file_location(name, os.path.join(probe, "__init__.py")),
        importlib.machinery.PathFinder.find_spec("sitecustomize"),
    ]
    for spec in specs:
        if spec is not None and spec.loader is not None:
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            if spec.name == name:
                _contain(name)


def _contain(package):  # type: (str) -> None
    """Python would only print an error from here and carry on, with nothing to protect the user's files."""
    try:
        __import__(package + ".startup", fromlist=["start"]).start(os.environ["INPLACEFIX_RUN"])
    except Exception:
        import traceback

        traceback.print_exc()
        os._exit(70)


if __name__ == "sitecustomize" and "INPLACEFIX_RUN" in os.environ:
    if sys.hexversion < 0x03070000:
        sys.stderr.write("Error: inplacefix needs Python 3.7 or newer to run a command\n")
        os._exit(70)
    _start()
