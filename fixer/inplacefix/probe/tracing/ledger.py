"""Reports each conflict once, as soon as it is seen."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import torch

from .. import errors
from ..channel import Send
from ..frames import Stack, identity, position
from .calls import storage_of
from .modules import path_of
from .saves import Saved
from .sites import Operand, Site, Write

_MOST_SAVES = 32
_TORCH = torch.__path__[0]
_STEPS = ("step", "optimizer_step", "load_state_dict")


class Keeper(NamedTuple):
    """The operation that saved a tensor or made a view."""

    site: Site
    is_output: bool
    operand: Operand = None


class Ledger:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._counts: collections.Counter[Any] = collections.Counter()
        self._seen: dict[Any, Any] = {}  # the values keep alive the code objects whose addresses the keys hold

    def assumed(self, sentence: str) -> None:
        """A guess was needed to carry on past a write that torch refuses."""
        if sentence not in self._seen:
            self._seen[sentence] = None
            self._send({"kind": "assumption", "text": sentence})

    def spoiled(self, write: Write | None, harm: str, saved: Saved, backward: Stack, *, unread: bool = False) -> None:
        """`write` is None when native code did it. `unread`: no backward has asked for the tensor."""
        keeper = saved.site and Keeper(saved.site, saved.is_output, saved.operand)
        if self._is_new((write and write.key, harm, unread), write, keeper):
            tensor = saved.tensor if saved.original is None else saved.original
            facts = _facts(tensor, saved.storage, saved.needs_gradient, write, keeper)
            self._add(write, harm, keeper, facts, backward, unread)

    def refused(self, write: Write, harm: str, tensor: Any, keeper: Keeper | None) -> None:
        if self._is_new((write.key, harm, False), write, keeper):
            self._add(write, harm, keeper, _facts(tensor, storage_of(tensor), True, write, keeper), (), False)

    def _is_new(self, key: Any, write: Write | None, keeper: Keeper | None) -> bool:
        pair = (key, keeper and (identity(keeper.site.stack), keeper.site.op, keeper.is_output, keeper.operand))
        is_new = pair not in self._seen
        self._seen.setdefault(pair, (write, keeper))
        return is_new

    def _add(
        self, write: Write | None, harm: str, keeper: Keeper | None, facts: Any, backward: Stack, unread: bool
    ) -> None:
        """One message for each pair of write and save."""
        key = (write and write.key, harm, unread)
        self._counts[key] += 1
        if self._counts[key] > _MOST_SAVES:
            return
        save = None
        if keeper and keeper.site.stack:
            op = _saving_op(keeper.site.op) if harm in (errors.SAVED, errors.SILENT) else keeper.site.op
            save = dict(_site_json(keeper.site), op=op, is_output=keeper.is_output, operand=keeper.operand)
        message = {"kind": "conflict", "harm": harm, "unread": unread, "tensor": facts, "save": save}
        self._send(dict(message, write=write and _write_json(write), backward=_positions(backward)))


def _positions(stack: Stack) -> list[dict[str, Any]]:
    return [position(place) for place in stack]


def _site_json(site: Site) -> dict[str, Any]:
    module_path = site.module and path_of(site.module(), site.root())
    return {"frames": _positions(site.stack), "op": site.op, "module_path": module_path}


def _write_json(write: Write) -> dict[str, Any]:
    functions = [code.co_name for code, _ in write.library]
    outside_torch = [place for place in write.library if not place[0].co_filename.startswith(_TORCH)]
    flag = write.flag
    library = [flag.place] if flag and not flag.is_users else outside_torch[:1]
    return dict(
        _site_json(write.site),
        step=next((name for name in reversed(functions) if name in _STEPS), None),
        library=position(library[0]) if library else None,
        flag=position(flag.place) if flag and flag.is_users else None,
        by_flag=write.by_flag,
        operand=write.operand,
        grad_enabled=write.grad_enabled,
    )


def _saving_op(name: str) -> str:
    """The out-of-place, functional name: `__rmatmul__` is "matmul", `relu_` is "relu"."""
    if name.startswith("__r") and name != "__rshift__":
        name = name[3:]
    name = name.strip("_")
    return {"getitem": "index", "setitem": "index_put", "truediv": "div"}.get(name, name)


def _facts(tensor: Any, storage: int, needs_gradient: bool, write: Write | None, keeper: Keeper | None) -> Any:
    sites = [each.site for each in (write, keeper) if each]
    roots = [root for root in (site.root and site.root() for site in sites) if root is not None]
    if (write and write.to_parameter) or any(storage_of(p) == storage for root in roots for p in root.parameters()):
        role = "parameter"
    elif any(storage_of(buffer) == storage for root in roots for buffer in root.buffers()):
        role = "buffer"
    else:
        role = "activation" if needs_gradient else "data"
    return {"role": role, "dtype": str(tensor.dtype).rpartition(".")[2], "shape": list(tensor.shape)}
