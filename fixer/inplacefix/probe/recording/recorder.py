"""Writes down what a run computes: losses, gradients, what each optimizer consumes, and state."""

from __future__ import annotations

import collections
import contextlib
import sys
from typing import Any, Callable, Iterable, Iterator, Mapping

import torch

from ..engine import Backward, around_backward
from ..frames import UserCode, line_of
from ..patching import Patches
from ..wire.channel import Send
from ..wire.events import AfterBackward, AfterForward, AfterStep, AtEnd, BeforeBackward, Fingerprint
from .fingerprint import fingerprint
from .optimizers import Optimizers, parameters_of
from .state import tensors_under
from .variables import Variables

_MOST_STATE_VALUES = 1 << 21  # of one tensor: a data set may sit in a variable


class Recorder:
    """A context manager. It installs no saved-tensor hooks, so torch's own check stays on.

    `state` returns the objects whose tensors are to be followed, by name. Without it, the program's variables are.
    """

    def __init__(self, state: Callable[[], Mapping[str, Any]] | None, user_code: UserCode, send: Send) -> None:
        self._state = state
        self._variables = Variables(user_code)
        self._user_code = user_code
        self._send = send
        self._patches = Patches()
        self._optimizers = Optimizers(self._step)
        self._leaves: dict[int, tuple[Any, Fingerprint | None]] = {}  # each with its gradient before the pass
        self._autocast = False
        self.paused = False

    def __enter__(self) -> Recorder:
        around_backward(self._patches, self._backward)
        self._optimizers.install(self._patches)
        self._notice_autocast()
        return self

    def __exit__(self, *exception: object) -> None:
        self._patches.close()

    def output(self, name: str, value: Any) -> None:
        with _unobserved():
            self._send(AfterForward(_fingerprints(tensors_under({name: value}))))

    def finish(self) -> None:
        """The program came to its own end."""
        with _unobserved():
            self._send(AtEnd(_fingerprints(self._tensors(), _MOST_STATE_VALUES)))

    def _backward(self, run: Callable[[], Any], backward: Backward) -> Any:
        outputs = [each for each in backward.outputs if isinstance(each, torch.Tensor)]
        if self.paused or any(map(_is_in_transform, outputs)):
            return run()
        if backward.accumulates:
            with _unobserved():
                for leaf in (each for each in _leaves_of(outputs) if id(each) not in self._leaves):
                    self._leaves[id(leaf)] = leaf, None if leaf.grad is None else fingerprint(leaf.grad)
        if not backward.outermost:
            return run()
        try:
            with _unobserved():
                device = outputs[0].device.type if outputs else "cpu"
                losses = [fingerprint(each) for each in outputs]
                frame = self._user_code.innermost(sys._getframe())
                place = (frame.f_code.co_filename, frame.f_lineno) if frame else None
                self._send(BeforeBackward(losses, device, self._autocast, place))
            result = run()
        finally:
            leaves, self._leaves = self._leaves, {}
        with _unobserved():
            self._send(self._after_backward(losses, leaves, result))
        return result

    def _after_backward(
        self, losses: list[Fingerprint], leaves: dict[int, tuple[Any, Fingerprint | None]], result: Any
    ) -> AfterBackward:
        state, owners = self._tensors(), self._optimizers.owners()
        named = _named((leaf for leaf, _ in leaves.values()), state)
        gradients = _fingerprints({name: leaf.grad for name, leaf in named.items()})
        before = {name: leaves[id(leaf)][1] for name, leaf in named.items()}
        variables, lasting = ({}, []) if self._state else self._variables.tensors(sys._getframe())
        return AfterBackward(
            lines=tuple(map(line_of, self._user_code.stack(sys._getframe()))),
            losses=losses,
            gradients=gradients,
            added_to=[name for name, now in gradients.items() if (now != before[name] if before[name] else now.norm)],
            owners={
                name: owners.get(id(leaf))
                for name, leaf in named.items()
                if id(leaf) in owners or isinstance(leaf, torch.nn.Parameter)
            },
            values=_fingerprints({f"result {index}": each for index, each in enumerate(result or ())}),
            state=_fingerprints(state, _MOST_STATE_VALUES),
            variables=_fingerprints(variables, _MOST_STATE_VALUES),
            lasting=lasting,
        )

    def _step(self, run: Callable[[], Any], optimizer: Any, number: int) -> Any:
        result = run()  # first, because a closure runs its backward inside the step
        if self.paused:
            return result
        with _unobserved():
            state = self._tensors()
            parameters = _named(parameters_of(optimizer), state)
            consumed = [(name, None if p.grad is None else fingerprint(p.grad)) for name, p in parameters.items()]
            self._send(AfterStep(number, consumed, _fingerprints(state, _MOST_STATE_VALUES)))
        return result

    def _tensors(self) -> dict[str, Any]:
        if self._state:
            return tensors_under(self._state())
        return tensors_under(self._variables.holders(sys._getframe()), self._user_code)

    def _notice_autocast(self) -> None:
        """Gradients that passed through half precision agree less closely than their dtype suggests."""
        if hasattr(torch, "autocast"):
            enter = torch.autocast.__enter__

            def __enter__(context: Any) -> Any:
                self._autocast = self._autocast or bool(getattr(context, "_enabled", True))
                return enter(context)

            self._patches.replace(torch.autocast, "__enter__", __enter__)


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    with torch.no_grad(), getattr(torch._C, "DisableTorchFunction", contextlib.nullcontext)():
        yield


def _fingerprints(tensors: Mapping[str, Any], most: int | None = None) -> dict[str, Fingerprint]:
    return {name: fingerprint(tensor, most) for name, tensor in tensors.items() if tensor is not None}


def _named(tensors: Iterable[Any], state: Mapping[str, Any]) -> dict[str, Any]:
    """Each tensor under its first path in the state, or else numbered among those of its shape."""
    paths = {id(tensor): path for path, tensor in reversed(list(state.items()))}
    counts: collections.Counter[str] = collections.Counter()
    named = {}
    for tensor in tensors:
        name = paths.get(id(tensor))
        if name is None:
            shape = str(list(tensor.shape))
            counts[shape] += 1
            name = f"leaf {shape} #{counts[shape]}"
        named[name] = tensor
    return named


def _is_in_transform(tensor: Any) -> bool:
    """Inside `torch.func`, a tensor has no values that could be read."""
    is_wrapped = getattr(getattr(torch._C, "_functorch", None), "is_functorch_wrapped_tensor", None)
    return bool(is_wrapped and is_wrapped(tensor))


def _leaves_of(outputs: Iterable[Any]) -> list[Any]:
    pending = [each.grad_fn for each in outputs if each.grad_fn is not None]
    seen = set(pending)
    leaves = []
    while pending:
        node = pending.pop()
        if type(node).__name__ == "AccumulateGrad":
            leaves.append(node.variable)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                pending.append(following)
    return leaves
