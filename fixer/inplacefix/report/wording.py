"""The sentences that every report and the editor share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from inplacefix.findings import Conflict, Evidence, Finding, Form, Harm, Role, Save, Span, SuiteResult, Training, Write
from inplacefix.report.escaping import printable
from inplacefix.report.locations import locate, offsets, source_of
from inplacefix.sources.workspace import Workspace

_LONGEST_QUOTE = 60
_MOST_TESTS = 5
_LAYER_NAMES = {"relu": "ReLU", "relu6": "ReLU6", "leaky_relu": "LeakyReLU", "elu": "ELU", "silu": "SiLU"}
_WRITE_NAMES = {
    Form.AUGMENTED: "This augmented assignment",
    Form.ITEM: "This item assignment",
    Form.STEP: "This update",
}
_SAVED_INPUTS = {Role.PARAMETER: "a weight", Role.BUFFER: "a buffer"}
_RELU_HISTORY = "ReLU saves its output since torch 1.10"
_DDP_VERSIONS = "this fails on torch 1.13 and 2.5, and no longer on 2.13"
_EVIDENCE = {
    Evidence.ASSUMED: "if the argument needs a gradient",
    Evidence.SUSPECTED: "the callee could not be read",
}


def message(finding: Finding, workspace: Workspace) -> str:
    """One plain sentence on why the write matters."""
    actor, conflict = _actor(finding.write, workspace), finding.conflict
    if conflict is None:
        return f"{actor} writes in place, which is harmless here but gets in the way of backward hooks."
    when = f" when {' and '.join(conflict.conditions)}" if conflict.conditions else ""
    remarks = "; ".join(_remarks(conflict, workspace))
    return printable(f"{actor} {_harm(conflict, workspace)}{when}{f' ({remarks})' if remarks else ''}.")


def message_with_cell(finding: Finding, workspace: Workspace) -> str:
    """For formats whose positions cannot name a notebook's cell."""
    at = locate(finding.write.at, workspace)
    return (f"Cell {at.cell}, line {at.line}: " if at.cell else "") + message(finding, workspace)


def _save_label(conflict: Conflict, save: Save) -> str:
    if conflict.harm not in (Harm.SAVED, Harm.SILENT):
        return "the view is made here"
    return f"{_op_name(save.op)} saves {'its result' if save.is_output else _saved_input(conflict)} for backward"


def related(finding: Finding) -> list[tuple[Span, str]]:
    """The other lines of the story, each with a few words on its part."""
    conflict, write = finding.conflict, finding.write
    lines = [(save.at, _save_label(conflict, save)) for save in conflict.saves] if conflict else []
    if conflict and conflict.hook_at:
        lines = [*(line for line in lines if line[0] != write.at), (conflict.hook_at, "the hook is attached here")]
    lines += ((key, "the flag is switched on here") for key in (conflict.keys if conflict else ()))
    if write.flag_at:
        lines.append((write.flag_at, "the layer is made in-place here"))
    if write.library_at:
        lines.append((write.library_at, "the library writes here"))
    if conflict and conflict.backward_at and write.form in (Form.STEP, Form.BROADCAST):
        lines.append((conflict.backward_at, "backward needs the old value here"))
    return list(dict.fromkeys(lines))


def loss_is_finite(training: Training) -> bool:
    return all(map(math.isfinite, training.losses))


def loss_falls(training: Training) -> bool:
    return loss_is_finite(training) and len(training.losses) > 1 and training.losses[-1] < training.losses[0]


def loss_summary(training: Training) -> str:
    losses = training.losses
    if not losses:
        return "no loss was recorded"
    if not loss_is_finite(training):
        return f"the loss is not finite ({', '.join(f'{loss:.4g}' for loss in losses[:6])})"
    if len(losses) == 1:
        return f"the loss is finite ({losses[0]:.4g})"
    digits = next((n for n in range(4, 10) if f"{losses[0]:.{n}g}" != f"{losses[-1]:.{n}g}"), 4)
    trend = "and falls" if loss_falls(training) else "but does not fall"
    return f"the loss is finite {trend} ({losses[0]:.{digits}g} to {losses[-1]:.{digits}g} in {len(losses)} steps)"


def tests_named(names: Sequence[str]) -> str:
    more = len(names) - _MOST_TESTS
    return ", ".join(names[:_MOST_TESTS]) + (f" and {more:,} more" if more > 0 else "")


def suite_sentences(result: SuiteResult, met_in: Sequence[str]) -> list[str]:
    """`met_in` are the tests in which the finding's own write was traced."""
    repaired, still = ([name for name in names if name in met_in] for names in (result.repaired, result.still_failing))
    groups = (
        (repaired, "failed with this error and passes now", "failed with this error and pass now"),
        (still, "failed with this error and still fails", "failed with this error and still fail"),
        (result.unrelated, *(f"{verb} for another reason, before and after" for verb in ("fails", "fail"))),
    )
    return [
        f"{count(len(names), 'test')} {several if names[1:] else one}: {tests_named(names)}"
        for names, one, several in groups
        if names
    ]


def choice_run(training: Training) -> str:
    if result := training.tests:
        return "; ".join(suite_sentences(result, (*result.repaired, *result.still_failing))) or "its tests ran"
    return f"{training.subject} failed before, and trains with it on {training.device}; {loss_summary(training)}"


def _op_name(op: str) -> str:
    return _LAYER_NAMES.get(op.rstrip("_"), op.strip("_"))


def count(number: int, noun: str) -> str:
    """Such as "1 file" or "2 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _actor(write: Write, workspace: Workspace) -> str:
    quote = _quote(write.at, workspace)
    if write.form is Form.FLAG:
        return f"The in-place {_op_name(write.op)}" + (f" in `{quote}`" if quote else "")
    return f"`{quote}`" if quote else _WRITE_NAMES.get(write.form, "This call")


def _quote(span: Span, workspace: Workspace) -> str | None:
    source = source_of(span, workspace)
    if source is None or span.column < 0:
        return None
    start, end = offsets(span, source)
    text = source.text[start:end]
    return printable(text) if len(text) <= _LONGEST_QUOTE and len(text.splitlines()) == 1 else None


def _harm(conflict: Conflict, workspace: Workspace) -> str:
    save = conflict.saves[0] if conflict.saves else None
    op = _op_name(save.op) if save else "an earlier operation"
    where = f" {_where(save.at, conflict.write.at, workspace)}" if save else ""
    match conflict.harm:
        case Harm.LEAF:
            leaf = "a parameter" if conflict.tensor.role is Role.PARAMETER else "a leaf tensor that needs a gradient"
            return f"writes to {leaf}, which torch forbids while it records gradients"
        case Harm.SPLIT_VIEW:
            return f"writes to one of several views made by {op}{where}, which torch forbids"
        case Harm.FUNCTION_VIEW if conflict.hook_at:
            hook = _where(conflict.hook_at, conflict.write.at, workspace)
            return f"writes to a tensor that has passed through the backward hook attached {hook}, which torch forbids"
        case Harm.FUNCTION_VIEW:
            return f"writes to a view that a custom Function or backward hook returned{where}, which torch forbids"
        case Harm.NO_GRAD_VIEW:
            return f"writes to a tensor or view made with gradients off{where}, which torch forbids once they are on"
    if save and save.is_output:
        victim = f"the result of {op}{where}"
    else:
        victim = f"{_saved_input(conflict)} that {op} saved{where}"
    if conflict.write.form is Form.BROADCAST:
        return f"makes DistributedDataParallel broadcast its buffers again, which overwrites {victim}"
    verb = "may overwrite" if conflict.evidence is Evidence.SUSPECTED else "overwrites"
    if conflict.harm is Harm.SILENT:
        return f"{verb} {victim}, so backward computes wrong gradients without raising an error"
    return f"{verb} {victim} before backward has used it"


def _saved_input(conflict: Conflict) -> str:
    return _SAVED_INPUTS.get(conflict.tensor.role, "an input")


def _where(span: Span, seen_from: Span, workspace: Workspace) -> str:
    there = locate(span, workspace)
    if span.path != seen_from.path:
        return f"at {there}"
    if span.line == seen_from.line:
        return "on the same line"
    return f"in cell {there.cell}, line {there.line}" if there.cell else f"on line {there.line}"


def _remarks(conflict: Conflict, workspace: Workspace) -> list[str]:
    remarks = [_EVIDENCE[conflict.evidence]] if conflict.evidence in _EVIDENCE else []
    if conflict.only_compiled:
        remarks.append("only under torch.compile")
    if conflict.write.form is Form.BROADCAST:
        remarks.append(_DDP_VERSIONS)
    if conflict.harm is Harm.SAVED and conflict.saves and all(_is_plain_relu(s, workspace) for s in conflict.saves):
        remarks.append(_RELU_HISTORY)
    return remarks


def _is_plain_relu(save: Save, workspace: Workspace) -> bool:
    """An in-place ReLU has always saved its output, so the change in torch does not explain that one."""
    quote = _quote(save.at, workspace) or ""
    return save.op == "relu" and save.is_output and "True" not in quote and "relu_" not in quote
