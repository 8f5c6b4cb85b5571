"""One pass through an entry, under one set of answers."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from inplacefix.analysis.detection import inventing
from inplacefix.analysis.detection.entries import Entry
from inplacefix.analysis.interpreter import access, protocol
from inplacefix.analysis.interpreter.classes import Class, Instance
from inplacefix.analysis.interpreter.constants import SCALARS, Missing, Raised
from inplacefix.analysis.interpreter.core import Args, Frame, Kwargs, Value
from inplacefix.analysis.interpreter.decisions import Choices, Decisions
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.interpreter.project import Project
from inplacefix.analysis.results import CALLED_TWICE
from inplacefix.analysis.torch_model.modules import Module
from inplacefix.analysis.torch_model.observer import TensorObserver, observer_of
from inplacefix.analysis.torch_model.state import TorchState
from inplacefix.analysis.torch_model.tape import Tape, Violation, tape_of
from inplacefix.analysis.torch_model.tensor import Grad, Mutation, Saved, Storage, Tensor, node_at, tensors_in
from inplacefix.analysis.torch_model.training import LIGHTNING_MODULE
from inplacefix.findings import Form

_SAME_LABELS = "it is called twice with the same labels before one backward"
_SCRIPT_BUDGET = 20_000  # in calls and loop rounds


class Aim(Enum):
    """What a pass is for. It decides how often an entry is called."""

    FIND = auto()  # conflicts, as the project is configured
    FIND_AGAIN = auto()  # after an edit: a conflict that the first call no longer shows may still show in the second
    COVER = auto()  # what holds under any configuration: it reads none unless told to, and always makes a second call


@dataclass(eq=False)
class Pass:
    """One way through an entry, as it ended."""

    entry: Entry
    state: TorchState
    raised: bool = False
    receiver: Value = None
    arguments: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    built_after: int = 0  # the number of writes that the constructor made
    needs_repeat: dict[Violation, str] = field(default_factory=dict)  # only a second call shows them, in these words

    @property
    def tape(self) -> Tape:
        return self.state.tape

    @property
    def violations(self) -> list[Violation]:
        """Settings that the program refuses prove nothing."""
        if self.raised and self.state.decisions.conditions:
            return []
        return [
            violation
            for violation in self.tape.violations
            if violation.grad and violation.mutation.tensor.storage.is_sure and not _is_undone(violation.mutation)
        ]


def _is_undone(mutation: Mutation) -> bool:
    layer = mutation.module and mutation.module[0]
    return isinstance(layer, Module) and layer.is_out_of_place and mutation.tensor.role is None


def start(
    project: Project,
    choices: Choices | None = None,
    observer: TensorObserver = TorchState.unwatched,
    is_general: bool = False,
) -> Frame:
    """A frame that belongs to no file, from which an entry is called."""
    state = TorchState(project, Decisions(choices or {}), observer, is_general)
    state.tape = Tape()
    return Frame(state, project.nowhere, {}, None)


def run_pass(
    project: Project,
    entry: Entry,
    choices: Choices,
    *,
    observer: TensorObserver = TorchState.unwatched,
    aim: Aim = Aim.FIND,
    suspects: bool = False,
    training: bool = True,
    budget: int | None = None,
    as_configured: bool = False,
) -> Pass:
    frame = start(project, choices, observer, is_general=aim is Aim.COVER)
    state, namespace = frame.state, project.namespace(entry.path)
    assert isinstance(state, TorchState)
    state.tape.suspects, state.home, state.is_invented = suspects, entry.path, entry.name is not None
    state.budget = budget or (state.budget if entry.name else _SCRIPT_BUDGET)
    state.reads_configuration |= as_configured
    state.files.add(entry.path)
    done = Pass(entry, state)
    try:
        if entry.name is None:
            namespace.run_as_script(frame)
        else:
            _call(frame, done, namespace.get(frame, entry.name), training, aim)
    except Raised:
        done.raised = True
    return done


def _call(frame: Frame, done: Pass, target: Value, training: bool, aim: Aim) -> None:
    entry, state, tape = done.entry, frame.state, tape_of(frame)
    function: Value | Missing = target
    callee, is_edited = target, aim is Aim.FIND_AGAIN
    if entry.method is not None:
        done.receiver = receiver = _construct(frame, target)
        if not isinstance(receiver, Instance) or not (isinstance(target, Class) or isinstance(receiver, Module)):
            return
        if aim is not Aim.COVER and LIGHTNING_MODULE in receiver.cls.mro and entry.method != "setup":
            with suppress(Raised):  # the trainer calls it first, and it may build or freeze layers
                receiver.special(frame, "setup", "fit")
        state.work, done.built_after = min(state.work, state.budget // 4), len(tape.mutations)
        function = receiver.cls.find(frame, entry.method)
        is_forward = isinstance(receiver, Module) and entry.method == "forward"
        callee = receiver if is_forward else receiver.get(frame, entry.method)
        if isinstance(receiver, Module) and not training:
            access.call_method(frame, receiver, "eval")

    def invent() -> tuple[Args, Kwargs]:
        if not isinstance(function, Function):
            return [inventing.data("input", Grad.ASSUMED)], {}
        is_bound = done.receiver is not None and "staticmethod" not in function.decorators
        return inventing.call_arguments(frame, function, is_bound)

    def call(args: Args, kwargs: Kwargs) -> None:
        done.arguments += (*args, *kwargs.values())
        observer_of(frame).calling_entry(done.receiver, done.arguments)
        if isinstance(function, Function) and function.decorators:  # a wrapper may know them under other names
            required = [name for name in function.positional if name in kwargs and name not in function.defaults]
            args, kwargs = [*args, *map(kwargs.get, required)], {n: v for n, v in kwargs.items() if n not in required}
        done.results.append(protocol.call(frame, callee, args, kwargs))
        roots = [tensor.root for tensor in tensors_in(done.results[-1])]
        tape.check(roots, Grad.CERTAIN)

    arguments, kept = invent(), tape.kept_tensors
    call(*arguments)
    if aim is not Aim.COVER and any(map(_are_overwritten, tape.label_saves)):
        known = len(tape.violations)
        call(*arguments)
        tape.check([tensor.root for tensor in tensors_in(done.results[0])], Grad.CERTAIN)
        done.needs_repeat = dict.fromkeys(tape.violations[known:], _SAME_LABELS)
    elif tape.retains_graph or aim is Aim.COVER:  # the next step meets what this one left behind
        state.work = min(state.work, state.budget // 4)
        call(*invent())
    elif lasting := _state(done, keeps_tensors=tape.kept_tensors > kept, is_faulty=bool(tape.violations or is_edited)):
        known, faulty = len(tape.violations), {node_at(violation.mutation.place) for violation in tape.violations}
        state.work = min(state.work, state.budget // 4)
        states = {name: value for name, value in arguments[1].items() if _is_among(value, lasting)}
        args, kwargs = invent()
        call(args, kwargs | states)
        if len(states) == 1 and (results := list(tensors_in(done.results[-1]))):  # or the caller hands back the result
            args, kwargs = invent()
            call(args, kwargs | dict.fromkeys(states, results[-1]))
            lasting.add(results[-1].storage)
        tape.check([tensor.root for tensor in tensors_in(done.results)], Grad.CERTAIN)
        given = {tensor.storage for tensor in tensors_in(done.arguments)}
        later = tape.violations[known:] = [
            each
            for each in tape.violations[known:]
            if (storage := each.mutation.tensor.storage) in lasting
            and (is_edited or node_at(each.mutation.place) in faulty or not (storage in given or tape.backwards))
        ]
        done.needs_repeat = {each: CALLED_TWICE for each in later if node_at(each.mutation.place) not in faulty}


def _state(done: Pass, keeps_tensors: bool, is_faulty: bool) -> set[Storage]:
    """What the next call may write again: the object's tensors, and in faulty code a state beside the input."""
    made = done.tape.mutations[done.built_after :]
    written = {
        each.tensor.storage for each in made if is_faulty or (each.form is not Form.FLAG and each.is_computation)
    }
    if not keeps_tensors and not any(storage.saves or is_faulty for storage in written):
        return set()
    given = [tensor for value in done.arguments for tensor in tensors_in(value)] if is_faulty else []
    held = {tensor.storage for tensor in held_by(done.receiver)} if isinstance(done.receiver, Instance) else set()
    saved = {storage for storage in held if storage.saves and keeps_tensors}
    return saved | written & (held | {each.storage for each in given[1:] if each.root.grad})


def _is_among(value: Value, storages: set[Storage]) -> bool:
    return any(tensor.storage in storages for tensor in tensors_in(value))


def held_by(receiver: Instance) -> list[Tensor]:
    """Its other methods may have handed any of these out, so a write to one must stay a write."""
    holders = [module for _, module in receiver.walk()] if isinstance(receiver, Module) else [receiver]
    values = [value for holder in holders for value in holder.attributes.values() if type(value) not in SCALARS]
    plain = [value for value in values if isinstance(value, (Tensor, Instance, list, tuple, dict))]
    state = [tensor for _, tensor in receiver.tensors(None)] if isinstance(receiver, Module) else []
    return [*state, *tensors_in(plain)]


def _are_overwritten(labels: Saved) -> bool:
    """A `squeeze_` does not count: the second call finds the labels squeezed, and skips it."""
    write = labels.tensor.storage.last_write
    return labels.tensor.is_foreign and write is not None and "squeeze" not in write.op


def _construct(frame: Frame, cls: Value) -> Value:
    if isinstance(cls, Function):
        return cls.call(frame, *inventing.constructor_arguments(frame, cls))
    if not isinstance(cls, Class):
        return None
    initialiser = cls.find(frame, "__init__")
    args, kwargs = (
        inventing.constructor_arguments(frame, initialiser) if isinstance(initialiser, Function) else ((), {})
    )
    if isinstance(initialiser, Function) and initialiser.node.args.kwarg and not kwargs:
        kwargs = _for_base(frame, cls, initialiser)
    return cls.call(frame, args, kwargs)


def _for_base(frame: Frame, cls: Class, initialiser: Function) -> Kwargs:
    """A constructor that only passes its keywords on needs those that its base cannot do without."""
    for base in cls.mro:
        inherited = base.members.get("__init__")
        if isinstance(inherited, Function) and inherited is not initialiser and "config" in inherited.parameters:
            return {"config": inventing.constructor_arguments(frame, inherited)[1]["config"]}
    return {}
