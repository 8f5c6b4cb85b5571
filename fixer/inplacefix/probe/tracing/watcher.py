"""Sees every call into torch: copies saved tensors ahead of a write, and says which call saved what.

A function mode, not a dispatch mode: it is several times cheaper, and torch picks the same kernels under it.
"""

from __future__ import annotations

import threading
from typing import Any, Callable

import torch
from torch.overrides import TorchFunctionMode

from .calls import CALLS, Args, Call, Kwargs, storage_of, tensors_in
from .refusals import Refusals
from .saves import Saved, SavedElsewhere, saves_in
from .sites import Sites
from .stand_ins import substitute

_NO_KEYWORDS: Kwargs = {}


class _Current(threading.local):
    saves: list[Saved] | None = None  # made so far by the call in progress; None between calls
    targets: dict[int, int] | None = None  # the storages that it writes, with their versions before it


class Watcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, sites: Sites, refusals: Refusals) -> None:
        super().__init__()
        self.index = refusals.index
        self._sites = sites
        self._refusals = refusals
        self._stand_ins = refusals.stand_ins
        self._current = _Current()

    def __torch_function__(self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        call = CALLS[func]
        kwargs = kwargs or _NO_KEYWORDS
        if self._stand_ins.pairs and not call.is_accessor:
            args, kwargs = self._with_stand_ins(call, args, kwargs)
        current = self._current
        outer = current.saves
        saves: list[Saved] = []
        current.saves = None if call.runs_backward else saves
        try:
            result = self._perform(func, call, args, kwargs)
        finally:
            current.saves = outer
        if saves:
            self._attribute(saves, call, args, kwargs, result)
        if call.makes_view and args and (call.splits or not torch.is_grad_enabled()):
            self._refusals.made_view(call, args[0])
        return result

    def saving(self, saved: Saved) -> None:
        current = self._current
        if current.saves is None:
            saved.site = self._sites.here("function")  # named when its backward asks for the tensor
            return
        current.saves.append(saved)
        targets = current.targets
        if targets and not isinstance(saved, SavedElsewhere) and targets.get(saved.storage) == saved.version:
            saved.preserve(saved.tensor)  # `x *= x` saves what it is about to overwrite

    def write(self, call: Call, args: Args, kwargs: Kwargs, targets: list[Any], run: Callable[[], Any]) -> Any:
        """Run a write, and charge it to every tensor that is saved in the storages it touches."""
        hit = [(target, saves_in(self.index, storage_of(target))) for target in targets]
        if call.sets_data:
            hit = [(target, [s for s in saves if s.source == id(target) and not s.is_output]) for target, saves in hit]
        for target, saves in hit:
            for saved in saves:
                saved.preserve(target)
        result = self._run_write(run, targets)
        own = [saved for saved in self._current.saves or () if saved.original is not None]
        write = None
        for target, saves in hit:
            if saves or own or self._may_strand_views(target):
                write = write or self._sites.write(call, args, kwargs, target)
                self._refusals.wrote(write, target)
                key = write.key
                for saved in saves + own:
                    if call.sets_data:
                        saved.follow(target)
                    saved.note(key, write)
        return result

    def _perform(self, func: Any, call: Call, args: Args, kwargs: Kwargs) -> Any:
        targets = call.targets(args, kwargs) if call.always_writes or kwargs else None
        generators = _generator_states(targets[0]) if targets and call.draws_first else None
        try:
            if targets:
                return self.write(call, args, kwargs, targets, lambda: func(*args, **kwargs))
            return func(*args, **kwargs)
        except RuntimeError as error:
            for restore, state in generators or ():
                restore(state)
            return self._refusals.redo(error, call, args, kwargs, lambda a, k: self._perform(func, call, a, k))

    def _run_write(self, run: Callable[[], Any], targets: list[Any]) -> Any:
        if not torch.is_grad_enabled():
            return run()
        self._current.targets = {storage_of(each): each._version for each in targets if not each.is_inference()}
        try:
            return run()
        finally:
            self._current.targets = None

    def _may_strand_views(self, target: Any) -> bool:
        return (target.requires_grad and torch.is_grad_enabled()) or storage_of(target) in self._refusals.view_makers

    def _with_stand_ins(self, call: Call, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        if not call.runs_backward:
            return substitute(self._stand_ins.of, args, kwargs)
        outputs, _ = substitute(self._stand_ins.of, args[:1], {})  # `inputs` must stay the real leaves
        return outputs + args[1:], kwargs

    def _attribute(self, saves: list[Saved], call: Call, args: Args, kwargs: Kwargs, result: Any) -> None:
        site = self._sites.here(call.name)
        results = [storage_of(each) for each in tensors_in((result,))]
        for saved in saves:
            saved.site = site
            saved.is_output = saved.storage in results and saved.original is None
            if not saved.is_output:
                saved.operand = self._sites.operand(saved.storage, call, args, kwargs)
        if call.name == "batch_norm":
            _excuse_statistics(saves, args, kwargs)


def _excuse_statistics(saves: list[Saved], args: Args, kwargs: Kwargs) -> None:
    """While training, batch norm saves its running statistics, and its backward never reads them."""
    functional = len(args) < 6  # F.batch_norm and torch.batch_norm order their arguments differently
    if kwargs.get("training") if functional else args[5]:
        statistics = [id(each) for each in (args[1:3] if functional else args[3:5])]
        for saved in saves:
            saved.is_read = saved.source not in statistics


def _generator_states(target: Any) -> list[tuple[Callable[[Any], None], Any]]:
    if target.is_cuda:
        device = target.device
        return [(lambda state: torch.cuda.set_rng_state(state, device), torch.cuda.get_rng_state(device))]
    return [(torch.set_rng_state, torch.get_rng_state())]
