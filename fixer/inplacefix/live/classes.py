"""Gives one layer edited methods, through a subclass of its own class. Saved models name `Revision` and `restore`."""

from __future__ import annotations

import abc
import copyreg
import functools
import hashlib
import inspect
import linecache
import sys
import types
import warnings
from typing import Any, NamedTuple

from inplacefix.probe.syntax import codes_in, future_flags

_ORIGIN = "__inplacefix_origin__"


class Revision(NamedTuple):
    """One edited method."""

    owner: type
    name: str
    source: str  # of the method as it was
    text: str  # a file that has the edited one on the same line


def is_revised(cls: type) -> bool:
    return _ORIGIN in vars(cls)


def revised(cls: type, revisions: tuple[Revision, ...]) -> type:
    """A class of the same name. Each edited method comes just before its owner, so `super()` finds it too."""
    if cls.__module__ == "torch.nn.utils.parametrize":  # torch counts on its own class coming first
        return _unannounced(cls, (revised(cls.__bases__[0], revisions),), dict(vars(cls)))
    origin, earlier = vars(cls).get(_ORIGIN, (cls, ()))
    return _revised(origin, earlier + revisions)


@functools.cache
def _revised(cls: type, revisions: tuple[Revision, ...]) -> type:
    own = {owner: [each for each in revisions if each.owner is owner] for owner in cls.__mro__}
    edited = [_subclass(owner, (owner,), group) for owner, group in own.items() if group and owner is not cls]
    result: Any = _subclass(cls, (cls, *edited), own[cls])

    def __reduce_ex__(layer: Any, protocol: int) -> Any:
        made = super(result, layer).__reduce_ex__(max(protocol, 2))
        is_plain = made[:2] == (vars(copyreg)["__newobj__"], (result,))
        return (restore, (cls, revisions), *made[2:]) if is_plain else made

    result.__reduce_ex__ = __reduce_ex__
    setattr(result, _ORIGIN, (cls, revisions))
    return result  # type: ignore[no-any-return]


def restore(cls: type, revisions: tuple[Revision, ...]) -> object:
    """An empty layer, for `pickle` and `copy` to fill. An edit of code that has changed since is not brought back."""
    if _still_fit(revisions):
        cls = revised(cls, revisions)
    else:
        warnings.warn(f"{cls.__name__} has changed since this model was saved; call out_of_place() again", stacklevel=2)
    return object.__new__(cls)


@functools.cache
def _still_fit(revisions: tuple[Revision, ...]) -> bool:
    try:
        return all(inspect.getsource(vars(each.owner)[each.name].__code__) == each.source for each in revisions)
    except (OSError, KeyError, AttributeError):
        return False


def _subclass(like: type, bases: tuple[type, ...], revisions: list[Revision]) -> type:
    members = {name: getattr(like, name) for name in ("__module__", "__qualname__", "__doc__", "__annotations__")}
    members |= {each.name: _method(each) for each in revisions} | {_ORIGIN: (like, ())}
    return _unannounced(like, bases, members)


def _unannounced(like: type, bases: tuple[type, ...], members: dict[str, Any]) -> type:
    """Made without the metaclass's code and `__init_subclass__`, which would register it in place of the original."""
    screen = type("Screen", (sys.modules["torch"].nn.Module,), {"__init_subclass__": lambda cls: None})
    maker: Any = abc.ABCMeta if isinstance(like, abc.ABCMeta) else type
    made: type = maker.__new__(type(like), like.__name__, (screen, *bases), members)
    made.__bases__ = bases
    return made


@functools.cache
def _method(revision: Revision) -> types.FunctionType:
    """It shares the globals and the closure of the original. Tracebacks and TorchScript find its text."""
    old = vars(revision.owner)[revision.name]
    was = old.__code__
    filename = f"<{was.co_filename}, out of place {hashlib.sha256(revision.text.encode()).hexdigest()[:8]}>"
    linecache.cache[filename] = (len(revision.text), None, revision.text.splitlines(keepends=True), filename)
    codes = codes_in(compile(revision.text, filename, "exec", future_flags(was), dont_inherit=True))
    code = next(each for each in codes if (each.co_name, each.co_firstlineno) == (was.co_name, was.co_firstlineno))
    cells = dict(zip(was.co_freevars, old.__closure__ or (), strict=True))
    new = types.FunctionType(
        code, old.__globals__, None, old.__defaults__, tuple(map(cells.__getitem__, code.co_freevars))
    )
    new.__kwdefaults__ = old.__kwdefaults__
    functools.update_wrapper(new, old)
    del vars(new)["__wrapped__"]  # or `inspect` would show the original
    return new
