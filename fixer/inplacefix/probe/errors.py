"""Recognises torch's in-place errors by their text, the only thing that tells them apart."""

from __future__ import annotations

import re

from .wire.events import ErrorRaised

# The values of inplacefix.findings.Harm.
SAVED = "saved"
LEAF = "leaf"
SPLIT_VIEW = "split-view"
FUNCTION_VIEW = "function-view"
NO_GRAD_VIEW = "no-grad-view"
SILENT = "silent"

_SIGNATURES = (
    (SAVED, re.compile(r"has been modified by an inplace operation")),
    (LEAF, re.compile(r"leaf Variable that requires grad (is being|has been) used in an in-place operation")),
    (SPLIT_VIEW, re.compile(r"modified inplace.*output of a function that returns multiple views")),
    (FUNCTION_VIEW, re.compile(r"modified inplace.*created inside a custom Function")),
    (NO_GRAD_VIEW, re.compile(r"view was created in (no_grad|inference) mode and .* modified inplace")),
    (NO_GRAD_VIEW, re.compile(r"Inplace update to inference tensor outside InferenceMode")),
)


def harm_in(message: str) -> str | None:
    """Which in-place error the text holds, if any."""
    return next((harm for harm, signature in _SIGNATURES if signature.search(message)), None)


def describe(error: BaseException) -> ErrorRaised:
    lines = str(error).strip().splitlines() or [""]
    return ErrorRaised(f"{type(error).__name__}: {next(filter(harm_in, lines), lines[0])}".rstrip(": "))
