"""The first thing that runs in each Python process of a contained run. It does not import torch."""

from __future__ import annotations

import random
from types import ModuleType

from .guards import files, network
from .overlay import Overlay
from .patching import after_import
from .recording.kernels import follow_kernel
from .recording.suites import follow_tests
from .wire.channel import Channel, posted
from .wire.events import ProbeEntered
from .wire.settings import GuardSettings, Observation


def start(folder: str) -> None:
    guards, settings = posted(folder, GuardSettings), posted(folder, Observation)
    if guards is None:
        raise FileNotFoundError(f"{folder} holds no settings for the guards")
    files.install(guards)
    if guards.offline:
        network.install()
    if settings is None:
        return
    channel = Channel(folder)
    channel.send(ProbeEntered())
    overlay = Overlay(settings.overlay, channel.send)
    overlay.install()
    follow_kernel(settings.cells, overlay.add_marks, channel.send)
    follow_tests(channel.send)
    random.seed(0)

    def observe(torch: ModuleType) -> None:
        from .command import observe_process

        observe_process(settings, channel.send, folder, overlay.ran)

    after_import("torch", observe)
