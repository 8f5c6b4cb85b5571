"""The choices that are the author's to make, each with what it does to the training."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from inplacefix_rules.repairs import gradient_cuts, installed, targets, updates
from inplacefix_rules.repairs.schedule import Schedule
from inplacefix_rules.site import Fault, Holder, WriteSite
from inplacefix_rules.syntax import names
from inplacefix_rules.syntax.place import Place, quoted


def general_advice(site: WriteSite) -> Iterator[str]:
    if updates.is_weight_update(site):
        yield from step_advice(site)
        return
    if installed.is_out_of_reach(site):
        yield f"Pass the model to `inplacefix.out_of_place` once it is built. {installed.DEPENDENCY}."
        if site.fault is Fault.VIEW:
            yield "Or hook a layer whose input and output nothing overwrites, such as the whole block."
        return
    written = targets.written(site)
    name = targets.holder(written[0]).text if len(written) == 1 else "x"
    copy = quoted(f"{name}.clone()")
    if site.fault is Fault.LEAF:
        yield "To change the leaf for good, write under `with torch.no_grad():`. No gradient flows through the write."
        yield f"To compute a new value, write to {copy}. The leaf stays as it was, and gets its gradient."
        return
    if site.fault is Fault.SPLIT_VIEW:
        yield "If the whole tensor should see the write, take the pieces by indexing, `narrow` or `tensor_split`."
    elif site.holder is not Holder.VALUE:
        yield "Move the write below the backward. The gradients then belong to the values that the forward used."
        yield "Move the write above the forward. The loss and the gradients then both use the new values."
        return
    elif site.fault is Fault.SAVED and site.saves:
        save = site.saves[0]
        what = "pass on a `.clone()` of its result" if save.is_output else "give it a `.clone()` of its input"
        yield f"If other code should see the write, leave it, and at {quoted(save.at.text)} {what}. No value changes."
    yield f"If no other code should see the write, let it go to {copy}. Other holders then keep the old values."


def step_advice(site: WriteSite) -> Iterator[str]:
    schedule = Schedule.of(site)
    step = quoted((schedule.block[schedule.write] if schedule else site.at).text.splitlines()[0])
    if site.op == "load_state_dict" or site.op == "copy_":
        yield f"Run the backward before {step}. The gradients are taken at the adapted weights (first-order)."
        yield (
            "Keep the adapted weights as new tensors, and call the model with `torch.func.functional_call`. "
            "Gradients can then flow through the inner steps (second-order)."
        )
    elif schedule and schedule.spans_iterations:
        yield from _across_iterations(site, schedule.block[schedule.write])
    else:
        yield (
            f"Move {step} below the last backward. Every gradient then belongs to the weights that the forward used; "
            "`backward(inputs=...)` keeps one loss out of the other optimizer's gradients."
        )
        yield f"Run the forward again after {step}. The later loss then sees the new weights, and costs a forward."
        yield "If the later loss is not meant to train these weights, `.detach()` their output where it enters it."


def _across_iterations(site: WriteSite, step: Place) -> Iterator[str]:
    loop = next(iter(step.loops), None)
    forwards = [frame for save in site.saves for frame in save.frames if frame.scope == step.scope]
    outside = [frame for frame in forwards if loop and not loop.contains(frame)]
    if outside:
        forward = quoted(outside[0].text)
        yield f"Compute {forward} inside the loop. Each step then gets fresh gradients, and costs a forward."
        yield f"If {forward} gives a fixed target, compute it under `torch.no_grad()`. It then trains nothing."
        if gradient_cuts.may_cut(site):
            yield "If each backward is for one optimizer, name its parameters in `backward(inputs=...)`."
        yield "Step once, after the loop. The gradients add up, and the weights move once instead of several times."
        return
    carried = next((name for frame in forwards for name in _carried(frame.statement)), None)
    state = quoted(carried) if carried else "what is carried into the next iteration (a hidden state, a running loss)"
    yield f"Detach {state} after each step. Gradients then stop at the step's boundary (truncated backpropagation)."
    yield "Step once, after the whole sequence. Gradients then span all of it, and memory grows with its length."


def _carried(statement: Place) -> list[str]:
    return sorted(names.names_in(statement.node, ast.Store) & names.names_in(statement.node, ast.Load))
