"""Compares two tensors by the few numbers that the probe has reduced them to."""

from __future__ import annotations

import math

from inplacefix.probe.wire.events import Fingerprint

_HALF_PRECISION = 2e-2


def norm_of(values: Fingerprint | None) -> float:
    return values.norm if values else 0.0


def mismatch(old: Fingerprint, new: Fingerprint, tolerance: float, floor: float = 0.0) -> str | None:
    """How the second differs from the first, as the end of a sentence. A difference below `floor` is rounding."""
    if old.shape != new.shape:
        return f"has shape {new.shape} instead of {old.shape}"
    if old.dtype != new.dtype:
        return f"is {new.dtype} instead of {old.dtype}"
    if old.not_finite != new.not_finite:
        return f"has {new.not_finite} values that are not finite instead of {old.not_finite}"
    if "16" in old.dtype and "float" in old.dtype:
        tolerance = max(tolerance, _HALF_PRECISION)
    elif "float" not in old.dtype and "complex" not in old.dtype:
        tolerance = 1e-12
    size = max(old.norm, new.norm)
    distance = max(
        abs(old.norm - new.norm),
        abs(old.total - new.total) / math.sqrt(math.prod(old.shape) or 1),
        abs(old.first_projection - new.first_projection),
        abs(old.second_projection - new.second_projection),
    )
    if distance <= tolerance * size + floor:
        return None
    if math.prod(old.shape) == 1:
        return f"is {new.total:.7g} instead of {old.total:.7g}"
    return f"differs by about {min(distance / size, 2) * 100:.2g}%" if distance < size / 2 else "is quite different"
