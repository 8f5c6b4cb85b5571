"""What takes the place of an import or a constant that cannot be had, as long as nothing computes with it."""

from __future__ import annotations

import inspect
import re
from typing import Any, NoReturn

import torch

_NAMES_A_MODULE_CLASS = re.compile(r"(Module|Model)$")


class StandInUsed(ImportError):
    """The tested path needs the real thing."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"it uses {name} ({cause})")
        self.cause = cause


class StandIn:
    """Can be looked into, subclassed, used as a decorator and called, but never with a tensor and never as a value."""

    def __init__(self, name: str, cause: str) -> None:
        self._stands_for, self._cause = name, cause

    def __repr__(self) -> str:
        return f"<stand-in for {self._stands_for}>"

    def __getattr__(self, name: str) -> StandIn:
        if name.startswith("__") or name in ("_stands_for", "_cause"):
            raise AttributeError(name)
        return StandIn(f"{self._stands_for}.{name}", self._cause)

    def __getitem__(self, key: object) -> StandIn:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return args[0]
        if _holds_tensor([*args, *kwargs.values()]):
            self.refuse()
        return StandIn(self._stands_for, self._cause)

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        base = _ModuleBase if _NAMES_A_MODULE_CLASS.search(self._stands_for) else _PlainBase
        return (type(self._stands_for, (base,), {}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def refuse(self, *operands: object) -> NoReturn:
        raise StandInUsed(self._stands_for, self._cause)

    __bool__ = __len__ = __iter__ = __contains__ = __index__ = __float__ = __neg__ = __enter__ = __exit__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __pow__ = __lt__ = __le__ = __gt__ = __ge__ = refuse


class _PlainBase:
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def __init_subclass__(cls, **options: object) -> None:
        pass


class _ModuleBase(_PlainBase, torch.nn.Module):  # type: ignore[misc]
    """For the base classes of training frameworks, which add bookkeeping to `nn.Module` and no computation."""

    def log(self, *args: object, **kwargs: object) -> None:
        pass

    log_dict = save_hyperparameters = log


def _holds_tensor(value: object) -> bool:
    if isinstance(value, dict):
        return _holds_tensor(list(value.values()))
    if isinstance(value, (list, tuple)):
        return any(map(_holds_tensor, value))
    return isinstance(value, torch.Tensor)
