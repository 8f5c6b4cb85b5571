"""The first thing that runs in each Python process of a contained run. It does not import torch."""

from __future__ import annotations

import random
from types import ModuleType

from .channel import Channel, read_json
from .guards import files, network
from .overlay import Overlay
from .patching import after_import


def start(folder: str) -> None:
    guards, settings = read_json(folder, "guards.json"), read_json(folder, "observe.json")
    files.install(guards)
    if guards["offline"]:
        network.install()
    if settings is None:
        return
    channel = Channel(folder)
    channel.send({"kind": "entered"})
    overlay = Overlay.reporting_to(channel.send, settings["overlay"])
    overlay.install()
    random.seed(0)

    def observe(torch: ModuleType) -> None:
        from .command import observe_process

        observe_process(settings, channel.send, overlay, folder)

    after_import("torch", observe)
