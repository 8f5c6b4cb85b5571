"""Sees every call into torch: copies saved tensors ahead of a write, and says which call saved what.

A function mode, not a dispatch mode: it is several times cheaper, and torch picks the same kernels under it.
"""

from __future__ import annotations

import threading
from typing import Any, Callable

import torch
from torch.overrides import TorchFunctionMode

from .calls import Call, facts_about, storage_of, tensors_in
from .refusals import Refusals
from .saves import PackedElsewhere, PackedTensor, saves_in
from .sites import Sites


class _Current(threading.local):
    saves: list[PackedTensor] | None = None  # made so far by the call in progress; None between calls
    targets: dict[int, int] | None = None  # the storages that it writes, with their versions before it


class Watcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, sites: Sites, refusals: Refusals) -> None:
        super().__init__()
        self.index = refusals.index
        self._sites = sites
        self._refusals = refusals
        self._stand_ins = refusals.stand_ins
        self._current = _Current()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        facts = facts_about(func)
        call = Call(func, facts, args, kwargs or {})
        if self._stand_ins.pairs and not facts.is_accessor:
            call = call.substituted(self._stand_ins.of)
        current = self._current
        outer = current.saves
        saves: list[PackedTensor] = []
        current.saves = None if facts.runs_backward else saves
        try:
            result = self._perform(call)
        finally:
            current.saves = outer
        if saves:
            self._attribute(saves, call, result)
        if facts.makes_view and args and (facts.splits or not torch.is_grad_enabled()):
            self._refusals.made_view(facts, call.args[0])
        return result

    def saving(self, saved: PackedTensor) -> None:
        current = self._current
        if current.saves is None:
            saved.site = self._sites.here("function")  # named when its backward asks for the tensor
            return
        current.saves.append(saved)
        targets = current.targets
        if targets and not isinstance(saved, PackedElsewhere) and targets.get(saved.storage) == saved.version:
            saved.preserve(saved.tensor)  # `x *= x` saves what it is about to overwrite

    def write(self, call: Call, targets: list[Any]) -> Any:
        """Run a write, and charge it to every tensor that is saved in the storages it touches."""
        hit = [(target, saves_in(self.index, storage_of(target))) for target in targets]
        if call.facts.sets_data:
            hit = [(target, [s for s in saves if s.source == id(target) and not s.is_output]) for target, saves in hit]
        for target, saves in hit:
            for saved in saves:
                saved.preserve(target)
        result = self._run_write(call, targets)
        own = [saved for saved in self._current.saves or () if saved.original is not None]
        write = None
        for target, saves in hit:
            if saves or own or self._may_strand_views(target):
                write = write or self._sites.write(call, target)
                self._refusals.wrote(write, target)
                key = write.key
                for saved in saves + own:
                    if call.facts.sets_data:
                        saved.follow(target)
                    saved.note(key, write)
        return result

    def _perform(self, call: Call) -> Any:
        targets = call.targets()
        generators = _generator_states(targets[0]) if targets and call.facts.draws_first else None
        try:
            return self.write(call, targets) if targets else call.func(*call.args, **call.kwargs)
        except RuntimeError as error:
            for restore, state in generators or ():
                restore(state)
            return self._refusals.redo(error, call, self._perform)

    def _run_write(self, call: Call, targets: list[Any]) -> Any:
        if not torch.is_grad_enabled():
            return call.func(*call.args, **call.kwargs)
        self._current.targets = {storage_of(each): each._version for each in targets if not each.is_inference()}
        try:
            return call.func(*call.args, **call.kwargs)
        finally:
            self._current.targets = None

    def _may_strand_views(self, target: Any) -> bool:
        return (target.requires_grad and torch.is_grad_enabled()) or storage_of(target) in self._refusals.view_makers

    def _attribute(self, saves: list[PackedTensor], call: Call, result: Any) -> None:
        site = self._sites.here(call.facts.name)
        results = [storage_of(each) for each in tensors_in((result,))]
        for saved in saves:
            saved.site = site
            saved.is_output = saved.storage in results and saved.original is None
            if not saved.is_output:
                saved.operand = self._sites.operand(saved.storage, call)
        if call.facts.name == "batch_norm":
            _excuse_statistics(saves, call.args, call.kwargs)


def _excuse_statistics(saves: list[PackedTensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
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
