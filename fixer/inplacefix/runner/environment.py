"""The environment of a run: the way in for the probe, and the switches that keep the program to itself."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from inplacefix.probe.guards.shell import COMMANDS, SHELLS
from inplacefix.runner.scratch import make_temporary

BOOT = Path(__file__).resolve().parent.parent / "probe" / "boot"
PROBE_PACKAGE = "_inplacefix_probe"
FILE_COMMANDS = "file-commands"  # the folder of the stand-ins for `rm` and its kin

_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "DISABLED",
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_OFFLINE = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
_PYTHON_COMMANDS = ("python", "python3", *(f"python3.{minor}" for minor in range(7, 16)))
_LAUNCHERS = ("torchrun", "pytest", "accelerate", "deepspeed", "fabric")


def build(folder: Path, extra: Mapping[str, str], offline: bool) -> dict[str, str]:
    environment = {"PYTHONHASHSEED": "0", **os.environ, **extra, **_TRACKERS_OFF, **(_OFFLINE if offline else {})}
    environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(make_temporary(folder)))
    environment |= {
        "INPLACEFIX_RUN": str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(BOOT), environment.get("PYTHONPATH")))),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONBREAKPOINT": "0",
        "MPLBACKEND": "Agg",  # `plt.show()` would wait for ever
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder / 'mlflow.db'}",
        # pytest's rewriting of asserts reads test files from disk, past the patched text.
        "PYTEST_ADDOPTS": f"{environment.get('PYTEST_ADDOPTS', '')} --assert=plain".strip(),
    }
    if os.name == "posix":
        path = environment.get("PATH", os.defpath)
        stand_ins = (_python_commands(folder / "python-commands", path), _file_commands(folder / FILE_COMMANDS))
        environment["PATH"] = os.pathsep.join((*map(str, stand_ins), path))
    return environment


def with_careful_shells(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Where nothing else stops it, `>` is made to fail on a file that exists in the shells that shells start."""
    shells, path = folder / "shells", environment["PATH"]
    for name in SHELLS:
        if name != "bash" and (real := shutil.which(name, path=path)):
            _script(shells / name, f'exec {shlex.quote(os.path.abspath(real))} -C "$@"')
    startup, users = shells / "bash-startup", shlex.quote(environment.get("BASH_ENV", ""))
    _script(startup, f"if [ -r {users} ]; then . {users}; fi", "set -C")
    return {**environment, "PATH": f"{shells}{os.pathsep}{path}", "BASH_ENV": str(startup)}


def _python_commands(folder: Path, path: str) -> Path:
    """Wrapper scripts often say `PYTHONPATH=. python train.py`, which would leave the probe out."""
    boot, own = shlex.quote(str(BOOT)), shlex.quote(f"{folder}:")
    for name in (*_PYTHON_COMMANDS, *_LAUNCHERS):
        if real := shutil.which(name, path=path):
            _script(
                folder / name,
                f'case "$PYTHONPATH:" in {boot}:*) ;; *) export PYTHONPATH={boot}${{PYTHONPATH:+:$PYTHONPATH}};; esac',
                # A version manager's own stand-in searches PATH again, and must not come back here.
                f'case "$PATH" in *{own}*) PATH=${{PATH%%{own}*}}${{PATH#*{own}}};; esac',
                f'exec {shlex.quote(os.path.abspath(real))} "$@"',
            )
    return folder


def _file_commands(folder: Path) -> Path:
    program = f"from {PROBE_PACKAGE}.guards.shell import main; main()"
    for name in COMMANDS:
        words = shlex.join([sys.executable, "-P", "-c", program, name])
        _script(folder / name, f'PYTHONPATH={shlex.quote(str(BOOT))} exec {words} "$@"')
    return folder


def _script(path: Path, *lines: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode("\n".join(("#!/bin/sh", *lines, ""))))
    path.chmod(0o700)
