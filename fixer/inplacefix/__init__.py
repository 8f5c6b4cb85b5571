"""Find and repair the in-place writes that break PyTorch's backward pass. The public names are those of `api`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inplacefix.api import trace

__all__ = ["trace"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from inplacefix import api  # not at the top: every command would pay for it

    return getattr(api, name)
