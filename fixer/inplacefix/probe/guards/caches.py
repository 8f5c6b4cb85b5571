"""Compilers load what they wrote and run programs on it, which the shadow would hide. They need a private folder."""

from __future__ import annotations

import os
from typing import Mapping

from .shadow import Shadow


def folders(environment: Mapping[str, str]) -> dict[str, str]:
    """Where each compiler keeps its work, by the variable that moves it."""
    home, user = os.path.expanduser("~"), environment.get("LOGNAME") or environment.get("USER") or "root"
    usual = {
        "TORCH_EXTENSIONS_DIR": os.path.join(environment.get("XDG_CACHE_HOME") or f"{home}/.cache", "torch_extensions"),
        "TRITON_CACHE_DIR": os.path.join(environment.get("TRITON_HOME") or home, ".triton"),
        "CUDA_CACHE_PATH": os.path.join(home, ".nv"),
        "TORCHINDUCTOR_CACHE_DIR": os.path.join(environment.get("TMPDIR", "/tmp"), f"torchinductor_{user}"),
    }
    return {name: os.path.realpath(environment.get(name) or place) for name, place in usual.items()}


def make_private(shadow: Shadow, spare: str) -> None:
    """A cache under an overlay mount stays where it is, so that what was compiled before is used.

    The others go to `spare`, which the tool's next run finds again.
    """
    for name, place in folders(os.environ).items():
        if not (shadow.is_exempt(place) and os.path.isdir(place)):
            os.environ[name] = os.path.join(spare, name)
