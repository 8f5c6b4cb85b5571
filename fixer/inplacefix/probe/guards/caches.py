"""Compilers load what they wrote and run programs on it, which the shadow would hide. They need a private folder."""

from __future__ import annotations

import os
from typing import Mapping

from .shadow import Shadow


def folders(environment: Mapping[str, str]) -> dict[str, str]:
    """Where each compiler keeps its work, by the variable that moves it."""
    home = os.path.expanduser("~")
    usual = {
        "TORCH_EXTENSIONS_DIR": os.path.join(environment.get("XDG_CACHE_HOME") or f"{home}/.cache", "torch_extensions"),
        "TRITON_CACHE_DIR": os.path.join(environment.get("TRITON_HOME") or home, ".triton"),
        "CUDA_CACHE_PATH": os.path.join(home, ".nv"),
        "TORCHINDUCTOR_CACHE_DIR": "",  # in the temporary folder, which is private
    }
    places = {name: environment.get(name) or place for name, place in usual.items()}
    return {name: os.path.realpath(place) for name, place in places.items() if place}


def make_private(shadow: Shadow, spare: str) -> None:
    """A cache under an overlay mount stays where it is, so that what was compiled before is used."""
    for name, place in folders(os.environ).items():
        if not shadow.is_exempt(place):
            os.environ[name] = os.path.join(spare, name)
