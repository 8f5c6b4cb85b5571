"""Edits that are decisions about the training. They are offered by name, and only the user picks one."""

NAMES = (
    "forward-again",
    "step-later",
    "step-once",
    "detach",
    "own-weights",
    "old-weights",
    "local-buffers",
    "private-write",
)
