"""Reports each conflict once, as soon as it is seen."""

from __future__ import annotations

import collections
import dataclasses
import os
import sys
import threading
from typing import Any, Hashable, NamedTuple

import torch

from .. import errors
from ..frames import Stack, UserCode, identity, position
from ..wire.channel import Send
from ..wire.events import TracedConflict, TracedOperand, TracedSave, TracedWrite, TracerAssumed
from .calls import storage_of
from .modules import ModuleTracker
from .saves import PackedTensor
from .sites import SeenWrite, Site

HOOK_FUNCTION = "BackwardHookFunction"  # torch sends a hooked layer's inputs and outputs through it
_MOST_SAVES = 32
_TORCH = os.path.join(torch.__path__[0], "")  # with the separator, or torchvision would count
_STEPS = ("step", "optimizer_step", "load_state_dict")


class Keeper(NamedTuple):
    """The operation that saved a tensor or made a view."""

    site: Site
    is_output: bool
    operand: TracedOperand | None = None


class ConflictReporter:
    def __init__(self, send: Send, user_code: UserCode, modules: ModuleTracker) -> None:
        self._modules = modules
        self._user_code = user_code
        self._send = send
        self._counts: collections.Counter[Hashable] = collections.Counter()
        self._seen: dict[Hashable, object] = {}  # the values keep alive the code whose addresses the keys hold

    def assumed(self, sentence: str) -> None:
        if sentence not in self._seen:
            self._seen[sentence] = None
            self._send(TracerAssumed(sentence))

    def spoiled(
        self, write: SeenWrite | None, harm: str, saved: PackedTensor, backward: Stack, *, unread: bool = False
    ) -> None:
        """`write` is None when native code did it. `unread`: no backward has asked for the tensor."""
        keeper = Keeper(saved.site, saved.is_output, saved.operand) if saved.site else None
        if self._admits(write, keeper, harm, unread):
            tensor = saved.tensor if saved.original is None else saved.original
            role = _role(saved.storage, saved.needs_gradient, write, keeper)
            conflict = _conflict(write, keeper, backward, harm, unread, role, tensor)
            name = self._name_of(saved.storage) if role in ("parameter", "buffer") else None
            self._send(self._with_origins(dataclasses.replace(conflict, name=name), write, None))

    def refused(self, write: SeenWrite, harm: str, tensor: Any, keeper: Keeper | None) -> None:
        if self._admits(write, keeper, harm, False):
            role = _role(storage_of(tensor), True, write, keeper)
            is_hooks = keeper is not None and keeper.site.op == HOOK_FUNCTION
            conflict = _conflict(write, keeper, (), harm, False, role, tensor)
            self._send(self._with_origins(conflict, write, keeper if is_hooks else None))

    def _with_origins(self, conflict: TracedConflict, write: SeenWrite | None, hook: Keeper | None) -> TracedConflict:
        if write and write.site.module and conflict.write and conflict.write.library:
            built = self._modules.built.of(write.site.module())
            conflict = dataclasses.replace(
                conflict, write=dataclasses.replace(conflict.write, built=built and position(built))
            )
        hooked = self._modules.hooked.of(hook.site.module()) if hook and hook.site.module else None
        return dataclasses.replace(conflict, hook=hooked and position(hooked))

    def _name_of(self, storage: int) -> str | None:
        """From the nearest variable that leads to it. On a GPU, backward has a thread of its own."""
        frame = self._user_code.innermost(sys._getframe()) or sys._current_frames().get(
            threading.main_thread().ident or 0
        )
        while frame is not None:
            if self._user_code[frame.f_code.co_filename]:
                for name, module in _modules_in({**frame.f_globals, **frame.f_locals}):
                    for path, tensor in (*module.named_parameters(), *module.named_buffers()):
                        if storage_of(tensor) == storage:
                            return f"{name}.{path}"
            frame = frame.f_back
        return None

    def _admits(self, write: SeenWrite | None, keeper: Keeper | None, harm: str, unread: bool) -> bool:
        """Each pair of write and save once, and only so many for one write; all afresh in each test."""
        key = (write and write.key, harm, unread, os.environ.get("PYTEST_CURRENT_TEST"))
        pair = (key, keeper and (identity(keeper.site.stack), keeper.site.op, keeper.is_output, keeper.operand))
        if pair in self._seen:
            return False
        self._seen[pair] = (write, keeper)
        self._counts[key] += 1
        return self._counts[key] <= _MOST_SAVES


def _modules_in(variables: dict[str, Any]) -> list[tuple[str, Any]]:
    """Also the attributes of `self`, which is often an agent or a trainer and no module."""
    owner = variables.get("self")
    attributes = object.__getattribute__(owner, "__dict__") if getattr(type(owner), "__dictoffset__", 0) else {}
    named = [*variables.items(), *((f"self.{name}", value) for name, value in attributes.items())]
    return [(name, value) for name, value in named if issubclass(type(value), torch.nn.Module)]


def _conflict(
    write: SeenWrite | None, keeper: Keeper | None, backward: Stack, harm: str, unread: bool, role: str, tensor: Any
) -> TracedConflict:
    save = None
    if keeper and keeper.site.stack:
        site = keeper.site
        op = _saving_op(site.op) if harm in (errors.SAVED, errors.SILENT) else site.op
        save = TracedSave(list(map(position, site.stack)), op, _module_path(site), keeper.operand, keeper.is_output)
    traced, dtype = _traced(write) if write else None, str(tensor.dtype).rpartition(".")[2]
    return TracedConflict(traced, save, list(map(position, backward)), harm, unread, role, dtype, tuple(tensor.shape))


def _traced(write: SeenWrite) -> TracedWrite:
    outside_torch = [place for place in write.library if not place[0].co_filename.startswith(_TORCH)]
    flag = write.flag
    library = [flag.place] if flag and not flag.is_users else outside_torch[:1]
    return TracedWrite(
        frames=list(map(position, write.site.stack)),
        op=write.site.op,
        module_path=_module_path(write.site),
        operand=write.operand,
        step=next((code.co_name for code, _ in reversed(write.library) if code.co_name in _STEPS), None),
        library=position(library[0]) if library else None,
        flag=position(flag.place) if flag and flag.is_users else None,
        by_flag=write.by_flag,
        grad_enabled=write.grad_enabled,
    )


def _module_path(site: Site) -> str | None:
    module, root = (site.module(), site.root()) if site.module else (None, None)
    named = () if root is None else root.named_modules()
    return next((name or None for name, each in named if each is module), None)


def _saving_op(name: str) -> str:
    """The out-of-place, functional name: `__rmatmul__` is "matmul", `relu_` is "relu"."""
    if name.startswith("__r") and name != "__rshift__":
        name = name[3:]
    name = name.strip("_")
    return {"getitem": "index", "setitem": "index_put", "truediv": "div"}.get(name, name)


def _role(storage: int, needs_gradient: bool, write: SeenWrite | None, keeper: Keeper | None) -> str:
    sites = [each.site for each in (write, keeper) if each]
    roots = [root for root in (site.root and site.root() for site in sites) if root is not None]
    if (write and write.to_parameter) or any(storage_of(p) == storage for root in roots for p in root.parameters()):
        return "parameter"
    if any(storage_of(buffer) == storage for root in roots for buffer in root.buffers()):
        return "buffer"
    return "activation" if needs_gradient else "data"
