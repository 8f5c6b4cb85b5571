"""Trains whatever a plan names on one fixed batch."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable

import torch

from ..engine import Backward, around_backward
from ..patching import Patches
from ..recording.seeding import make_repeatable
from ..wire.plans import VARARGS, Plan
from .excerpts import Excerpt
from .improvising.pieces import PieceRun
from .loading import weights
from .scope import Scope
from .shapes import Shape, shapes_in
from .tensors import contents, holds_model, needs_gradient, random_tensor

_LOSS_DROP_PER_STEP = 0.01
_LONGEST_STEP = 0.01
_WAKING_NOISE = 0.02


class NothingToTrain(Exception):
    pass


class NotFinite(Exception):
    pass


def build(scope: Scope, plan: Plan) -> Any:
    make_repeatable(0)
    piece = plan.piece and PieceRun(scope, plan)  # it has the files rewritten as they load
    scope.enter(plan)
    make_repeatable(0)
    if piece:
        return piece
    with Patches() as patches:
        weights.hasten_initialisation(patches)
        model = scope.evaluate(plan.model)
    if isinstance(model, torch.nn.Module):
        model.train()
        _wake_zero_weights(model)
    return model


def holder_of(model: Any) -> Any:
    """Where a model's tensors are to be found."""
    return model.held if isinstance(model, (Excerpt, PieceRun)) else model


def callee_of(model: Any, plan: Plan) -> Any:
    return eval("model" + plan.member, {"model": model})


class Exercise:
    """A built model with its inputs. Each step sees the same batch and the same dropout, so its loss should fall."""

    def __init__(
        self, scope: Scope, plan: Plan, model: Any, note: Callable[[str, object], None] = lambda name, value: None
    ) -> None:
        self.model = model
        self.arguments: dict[str, Any] = {}
        self.reached_backward = False
        self._keeps_state = False  # a call leaves something behind that the next one gets
        self._states: list[str] = []  # the inputs after the first into which a call writes what it has computed
        self._scope, self._plan, self._note = scope, plan, note
        self._batch: dict[str, Any] = {}
        self._movable: list[Any] = []
        self._rate: float | None = None

    def train(self, steps: int) -> None:
        if isinstance(self.model, Excerpt) and self.model.is_loop:
            self._forward()
            return
        for step in range(steps):
            if step and isinstance(self.model, Excerpt):
                self.model.renew()
            loss = self._forward()
            if loss is not None:
                self.reached_backward = True
                loss.backward()
            self._descend(1.0 if loss is None else float(loss.detach()))
            self._cut_history()

    def _forward(self) -> Any:
        """The loss, or None where the code under test calls backward itself."""
        make_repeatable(1)
        self.arguments = {name: value for name, value in self.arguments.items() if holds_model(value)}
        callee, passes = callee_of(self.model, self._plan), []

        def count(run: Callable[[], Any], backward: Backward) -> Any:
            passes.append(backward.accumulates)
            return run()

        with Patches() as patches:
            around_backward(patches, count)
            outputs: list[Any] = []
            for call in range(self._plan.calls):
                outputs.append(self._call(callee, call, outputs))
        self._note("outputs", outputs)
        if any(passes) or (passes and isinstance(self.model, Excerpt)):
            return None
        return self._loss(outputs)

    def _trained(self) -> list[Any]:
        """The tensors that need a gradient, and that none of the code's own optimizers updates."""
        holders = [holder_of(self.model), self.arguments]
        optimizers = contents(holders, torch.optim.Optimizer)
        taken = {id(each) for optimizer in optimizers for group in optimizer.param_groups for each in group["params"]}
        parameters = [each for module in contents(holders, torch.nn.Module) for each in module.parameters()]
        tensors = {id(each): each for each in (*parameters, *contents(holders, torch.Tensor), *self._batch.values())}
        return [each for key, each in tensors.items() if each.requires_grad and each.is_leaf and key not in taken]

    def _descend(self, loss: float) -> None:
        """Plain gradient descent with a step too short to overshoot. Inputs move only where there are no weights."""
        trained = self._trained()
        if not self.reached_backward:  # the code's own optimizers do not vouch for what its caller may consume
            self._note("gradients", [each.grad for each in trained])
        inputs = {id(each) for each in self._batch.values()}
        reached = [each for each in trained if each.grad is not None]
        if not math.isfinite(loss + _norm([each.grad for each in reached])):
            raise NotFinite("its loss or gradient is not finite")
        moved = [each for each in reached if id(each) not in inputs]
        moved = moved or [each for each in self._movable if each.grad is not None]
        with torch.no_grad():
            if self._rate is None:
                self._rate = _safe_rate(loss, _norm([each.grad for each in moved]))
            for each in moved if self._rate else ():
                each.sub_(each.grad * self._rate)
        for each in reached:
            each.grad = None

    def _cut_history(self) -> None:
        """Detach the state that a model carries, as its training loop has to."""
        for module in contents(holder_of(self.model), torch.nn.Module):
            for table in (each for part in module.modules() for each in (part._buffers, vars(part))):
                for name, value in table.items():
                    if isinstance(value, torch.Tensor) and value.requires_grad and not value.is_leaf:
                        table[name] = value.detach()

    def _call(self, callee: Callable[..., Any], call: int, outputs: list[Any]) -> Any:
        """The second call gets a recurrent state again, and the third gets the result in its place."""
        for name, text in self._plan.inputs.items():
            if call and name in self._states:
                state = self.arguments[name]
                alike = [each for each in _differentiable(outputs[-1]) if each.shape == state.shape]
                self.arguments[name] = alike[-1] if alike and call > 1 else state
            # Labels, caches and models are the same objects in every call before one backward.
            elif name not in self.arguments or (call and any(map(needs_gradient, shapes_in(text)))):
                self.arguments[name] = self._scope.evaluate(text, functools.partial(self._input, f"{name} {call}"))
        given = {name: self.arguments[name] for name in self._plan.inputs}
        args = [value for name, value in given.items() if name.startswith(VARARGS)]
        later = {name: value._version for name, value in list(given.items())[1:] if isinstance(value, torch.Tensor)}
        held = _held_by(self.model)
        try:
            return callee(*args, **{name: value for name, value in given.items() if not name.startswith(VARARGS)})
        finally:
            written = (name for name, version in later.items() if given[name]._version != version)
            self._states = [name for name in written if given[name].requires_grad]
            self._keeps_state |= held != _held_by(self.model)

    @property
    def calls_needed(self) -> int:
        """Before one backward, to meet all that the program's own loop can."""
        return 3 if self._states else 2 if self._keeps_state else 1

    def _input(self, owner: str, shape: Shape, place: int) -> Any:
        label = f"{owner} {place}"
        if label not in self._batch:
            self._batch[label] = random_tensor(shape, label, self._scope.device)
            if shape.bounds is None and "sparse" not in shape.flags:
                self._movable.append(self._batch[label])
        return self._batch[label] if "leaf" in shape.flags else self._batch[label].clone()

    def _loss(self, outputs: list[Any]) -> Any:
        counted = 1 if self._plan.first_output_only else None
        results = [each for output in outputs for each in _differentiable(output)[:counted]]
        results = results or [each for each in _differentiable(self.arguments) if each._version]
        if not results:
            raise NothingToTrain("none of its results needs a gradient")
        return sum(_distance_to_target(each, f"target {place}") for place, each in enumerate(results))


def _wake_zero_weights(model: Any) -> None:
    """A branch behind a weight that starts at zero could compute anything unnoticed."""
    for name, weight in model.named_parameters():
        is_made = not isinstance(weight, torch.nn.parameter.UninitializedParameter)
        if is_made and weight.requires_grad and not name.endswith("bias") and not weight.detach().any():
            weight.data.normal_(0, _WAKING_NOISE)


def _held_by(model: Any) -> list[tuple[int, int]]:
    """Torch's own layers are left out: a second call spoils none of their saves."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else [model]
    own = [each for each in modules if not type(each).__module__.startswith("torch.")]
    tables = [getattr(each, "__dict__", {}) for each in own if not isinstance(each, (Excerpt, PieceRun))]
    tensors = (each for each in contents(tables, torch.Tensor) if not isinstance(each, torch.nn.Parameter))
    return [(id(each), each._version) for each in tensors]


def _differentiable(value: object) -> list[Any]:
    return [each for each in contents(value, torch.Tensor) if each.requires_grad and each.numel()]


def _distance_to_target(result: Any, label: str) -> Any:
    """A single number is taken to be a loss already."""
    result = result.to_dense() if result.is_sparse else result
    result = result.abs() if result.is_complex() else result
    result = result.float() if result.element_size() < 4 else result
    if not result.dim():
        return result
    target = random_tensor(Shape(tuple(result.shape), flags=frozenset(["nograd"])), label, str(result.device))
    masked = result.detach().abs() > 1e8  # logits that are pushed to minus infinity
    if not masked.all():
        result = result.masked_fill(masked, 0)
    return (result - target).pow(2).mean()


def _norm(gradients: list[Any]) -> float:
    dense = (each.coalesce().values() if each.is_sparse else each for each in gradients)
    return math.sqrt(sum(float(each.detach().norm()) ** 2 for each in dense))


def _safe_rate(loss: float, norm: float) -> float:
    """Rounded, so that the runs before and after an edit take the very same step."""
    return float(f"{min(_LOSS_DROP_PER_STEP * (abs(loss) or 1) / norm**2, _LONGEST_STEP / norm):.2g}") if norm else 0.0
