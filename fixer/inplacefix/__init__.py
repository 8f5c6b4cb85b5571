"""Find and repair the in-place writes that break PyTorch's backward pass."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inplacefix.api import trace
    from inplacefix.live import InplaceWarning, out_of_place

__all__ = ["InplaceWarning", "out_of_place", "trace"]
_HOMES = {"trace": "api", "out_of_place": "live", "InplaceWarning": "live"}


def __getattr__(name: str) -> object:
    """Not imported at the top: every command would pay for it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def load_ipython_extension(shell: object) -> None:
    import_module(f"{__name__}.jupyter.extension").load(shell)


def unload_ipython_extension(shell: object) -> None:
    import_module(f"{__name__}.jupyter.extension").unload(shell)
