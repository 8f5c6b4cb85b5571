"""Carries out the writes that torch refuses on the spot, so that the run goes on and yields a reference."""

from __future__ import annotations

import os
import re
from typing import Any, Callable

import torch

from .. import errors
from ..frames import line_of
from . import leaves
from .calls import Call, FunctionFacts, storage_of, tensors_in
from .reporting import HOOK_FUNCTION, ConflictReporter, Keeper
from .saves import PackedByStorage, saves_in
from .sites import SeenWrite, Sites, base_of
from .stand_ins import StandIns, ordinary_view

_MOST_REMEMBERED = 20_000
_FUNCTION_NAME = re.compile(r"Output \d+ of (\w+?)(?:Backward)? is a view")


class Refusals:
    def __init__(self, sites: Sites, reporter: ConflictReporter, spares_hooks: bool) -> None:
        self._spares_hooks = spares_hooks  # a write to a backward hook's view is made out of place
        self.index: PackedByStorage = {}
        self.stand_ins = StandIns()
        self.view_makers: dict[int, Keeper] = {}  # by storage; only for views that may refuse a write
        self._sites = sites
        self._reporter = reporter
        self._last_writes: dict[int, SeenWrite] = {}
        self._would_refuse: dict[int, tuple[Any, str, Keeper | None]] = {}

    def made_view(self, facts: FunctionFacts, source: Any) -> None:
        if isinstance(source, torch.Tensor) and (facts.splits or source.requires_grad):
            op = "unbind" if facts.name == "__iter__" else facts.name.strip("_")
            _remember(self.view_makers, storage_of(source), Keeper(self._sites.here(op), True))

    def wrote(self, write: SeenWrite, target: Any) -> None:
        _remember(self._last_writes, storage_of(target), write)
        if write.grad_enabled and id(target) in self._would_refuse:
            _, harm, maker = self._would_refuse[id(target)]
            self._reporter.refused(write, harm, target, maker)

    def backward_ended(self) -> None:
        self.stand_ins.pairs.clear()
        self._would_refuse.clear()

    def redo(self, error: RuntimeError, call: Call, perform: Callable[[Call], Any]) -> Any:
        """Note the conflict behind `error` and get the call's result another way. Other errors are raised again."""
        harm = errors.harm_in(str(error))
        if harm is None or harm == errors.SAVED or call.facts.runs_backward:
            raise error
        targets = call.targets()
        read = [each for each in call.tensors() if _is_stale(each) and not _among(each, targets)]
        if read:
            self._blame_last_writes(error, harm, read)
            return perform(call.substituted(lambda t: ordinary_view(t) if _among(t, read) else t))
        if not targets:
            raise error
        write = self._sites.write(call, targets[0])
        maker = self._maker(error, harm, targets[0])
        self._reporter.refused(write, harm, targets[0], maker)
        if harm == errors.LEAF:
            result = self._write_leaves(write, targets, call, perform)
        elif harm == errors.SPLIT_VIEW:
            result = perform(call.substituted(lambda t: ordinary_view(t) if _among(t, targets) else t))
        elif self._spares_hooks and maker and maker.site.op == HOOK_FUNCTION:
            result = perform(call.substituted(lambda t: t.clone() if _among(t, targets) else t))
        else:
            result = self._write_through_copies(targets, call, perform)
        # In the program this is still the tensor that refuses, so each further write to it is a fault too.
        for tensor in [*tensors_in([result]), *map(self.stand_ins.of, targets)]:
            self._would_refuse[id(tensor)] = (tensor, harm, maker)
        return result

    def _blame_last_writes(self, error: RuntimeError, harm: str, views: list[Any]) -> None:
        """Torch raises at the use of such a view, once its base has been written."""
        for view in views:
            write = self._last_writes.get(storage_of(view))
            if write is None:
                raise error
            self._reporter.refused(write, harm, view, self._maker(error, harm, view))

    def _maker(self, error: RuntimeError, harm: str, view: Any) -> Keeper | None:
        maker = None if harm == errors.LEAF else self.view_makers.get(storage_of(view))
        function = _FUNCTION_NAME.search(str(error))
        if maker and function and harm == errors.FUNCTION_VIEW:
            return Keeper(maker.site._replace(op=function.group(1)), True)
        return maker

    def _write_leaves(self, write: SeenWrite, targets: list[Any], call: Call, perform: Callable[[Call], Any]) -> Any:
        stack = write.site.stack
        operands = [each for each in call.tensors() if not _among(each, targets)]
        in_forward = write.site.module is not None or any(code.co_name == "forward" for code, _ in stack)
        meaning = leaves.meaning(base_of(targets[0]), operands, stack, in_forward)
        self._assume(write, meaning)
        if meaning == leaves.UPDATE:
            with torch.no_grad():
                return perform(call)
        for target in targets:
            self.stand_ins.add(base_of(target))
        result = perform(call.substituted(self.stand_ins.of))
        return targets[0] if leaves.assigns_attribute(stack) else result

    def _write_through_copies(self, targets: list[Any], call: Call, perform: Callable[[Call], Any]) -> Any:
        """The copy carries the gradient; the view gets the values, for whoever reads its base."""
        copies = {id(each): ordinary_view(each).clone() if _is_stale(each) else each.clone() for each in targets}
        self.stand_ins.pairs.update({id(each): (each, copies[id(each)]) for each in targets})
        result = perform(call.substituted(self.stand_ins.of))
        for target in targets:
            for saved in saves_in(self.index, storage_of(target)):
                saved.set_aside()
            with torch.inference_mode(target.is_inference()), torch.no_grad():
                target.data.copy_(copies[id(target)])
        return result

    def _assume(self, write: SeenWrite, meaning: str) -> None:
        for place in write.site.stack[:1]:
            self._reporter.assumed(f"the write at {os.path.basename(place[0].co_filename)}:{line_of(place)} {meaning}")


def _among(tensor: Any, tensors: list[Any]) -> bool:
    return any(tensor is each for each in tensors)


def _is_stale(tensor: Any) -> bool:
    """Whether this is a view that torch no longer lets anyone use."""
    try:
        tensor.grad_fn  # noqa: B018
    except RuntimeError:
        return True
    return False


def _remember(table: dict[int, Any], storage: int, value: Any) -> None:
    table.pop(storage, None)
    table[storage] = value
    if len(table) > _MOST_REMEMBERED:
        del table[next(iter(table))]
