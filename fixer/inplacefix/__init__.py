"""Find and repair the in-place writes that break PyTorch's backward pass. `trace` is the whole public API."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inplacefix.tracing import Trace

__all__ = ["trace"]


def trace(*, quiet: bool = False) -> Trace:
    """Name every write in a `with` block that spoils a backward. The report is printed unless `quiet` is set.

    Torch's own error is not raised inside the block, so a test asserts that `findings` is empty.
    """
    from inplacefix.tracing import Trace  # not at the top: every command would pay for it

    return Trace(quiet)
