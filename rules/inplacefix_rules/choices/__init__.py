"""Edits that are decisions about the training. They are offered by name, and only the user picks one."""

NAMES = (
    "forward-again",
    "step-later",
    "swap-updates",
    "step-once",
    "detach",
    "own-weights",
    "old-weights",
    "merge-losses",
    "local-buffers",
    "private-write",
)
