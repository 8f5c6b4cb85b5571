"""One pass through an entry, under one set of answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from inplacefix.analysis import inventing, sketched
from inplacefix.analysis.entries import Entry
from inplacefix.analysis.machine import protocol
from inplacefix.analysis.machine.classes import Class, Instance
from inplacefix.analysis.machine.decisions import Choices, Decisions
from inplacefix.analysis.machine.functions import Function
from inplacefix.analysis.machine.run import Frame, Run
from inplacefix.analysis.machine.unknowns import Unknown
from inplacefix.analysis.machine.values import Args, Kwargs, Raised, Value
from inplacefix.analysis.project import Project
from inplacefix.analysis.tensors import namespace as torch_model
from inplacefix.analysis.tensors.graph import ASSUMED, CERTAIN, Fault, Saved, Storage, Tape, node_at
from inplacefix.analysis.tensors.modules import Module
from inplacefix.analysis.tensors.opaque import Opaque
from inplacefix.analysis.tensors.tensor import Tensor, tensors_in

if TYPE_CHECKING:
    from inplacefix.analysis.equivalence.ledger import Ledger

__all__ = ["Pass", "outside", "run_pass", "torch_model"]
sketched.plug_in()

# In calls and loop rounds. Past it, calls give unknown values.
_BUDGET, _SCRIPT_BUDGET = 3_000, 20_000


@dataclass(eq=False)
class Pass:
    entry: Entry
    run: Run
    raised: bool = False
    receiver: Value = None
    state: list[Tensor] = field(default_factory=list)  # the tensors that the receiver held before each call
    arguments: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    built_after: int = 0  # the number of writes that the constructor made
    needs_repeat: frozenset[Fault] = frozenset()  # faults that only a second call with the same arguments shows

    @property
    def faults(self) -> list[Fault]:
        """Settings that the program refuses prove nothing."""
        if self.raised and self.run.decisions.conditions:
            return []
        return [fault for fault in self.run.tape.faults if fault.grad and fault.mutation.tensor.storage.is_sure]


def outside(
    project: Project, choices: Choices | None = None, suspects: bool = False, ledger: Ledger | None = None
) -> Frame:
    run = Run(project, Decisions(choices or {}), Tape(suspects), _BUDGET, ledger, (Unknown, Opaque))
    return Frame.outside(run)


def run_pass(
    project: Project,
    entry: Entry,
    choices: Choices,
    suspects: bool = False,
    ledger: Ledger | None = None,
    training: bool = True,
    budget: int | None = None,
    is_edited: bool = False,
) -> Pass:
    """`is_edited`: a fault that the first call no longer shows may still show in the second."""
    frame = outside(project, choices, suspects, ledger)
    done = Pass(entry, frame.run)
    namespace = project.namespace(entry.path)
    frame.run.home = entry.path
    frame.run.files.add(entry.path)
    try:
        if entry.name is None:
            frame.run.budget = budget or _SCRIPT_BUDGET
            namespace.run_as_script(frame)
        else:
            frame.run.is_invented, frame.run.budget = True, budget or _BUDGET
            _call(frame, done, namespace.get(frame, entry.name), training, is_edited)
    except Raised:
        done.raised = True
    return done


def _call(frame: Frame, done: Pass, target: Value, training: bool, is_edited: bool) -> None:
    entry, run, tape = done.entry, frame.run, frame.run.tape
    function = callee = target
    if entry.method is not None:
        done.receiver = receiver = _construct(frame, target)
        if not isinstance(receiver, Instance if isinstance(target, Class) else Module):
            return
        run.work, done.built_after = min(run.work, run.budget // 4), len(tape.mutations)
        function = receiver.cls.find(frame, entry.method)
        is_forward = isinstance(receiver, Module) and entry.method == "forward"
        callee = receiver if is_forward else receiver.get(frame, entry.method)
        if isinstance(receiver, Module) and not training:
            protocol.call_method(frame, receiver, "eval")

    def invent() -> tuple[Args, Kwargs]:
        if not isinstance(function, Function):
            return [inventing.data("input", ASSUMED)], {}
        is_bound = done.receiver is not None and "staticmethod" not in function.decorators
        return inventing.call_arguments(frame, function, is_bound, entry.follows_layers)

    def call(args: Args, kwargs: Kwargs) -> None:
        done.arguments += (*args, *kwargs.values())
        if run.ledger and done.receiver is not None:
            done.state += _held_by(done.receiver)
        for value in done.arguments if run.ledger else ():
            if run.ledger and type(value) is Opaque and value.key in run.ledger.premises.tensor_arguments:
                value.as_tensor(is_sure=True)
        done.results.append(protocol.call(frame, callee, args, kwargs))
        roots = [tensor.root for tensor in tensors_in(done.results[-1])]
        tape.check(roots, CERTAIN)

    arguments = invent()
    call(*arguments)
    if not run.ledger and any(map(_are_overwritten, tape.label_saves)):
        known = len(tape.faults)
        call(*arguments)
        tape.check([tensor.root for tensor in tensors_in(done.results[0])], CERTAIN)
        done.needs_repeat = frozenset(tape.faults[known:])
    elif tape.retains_graph or run.ledger:  # the next step meets what this one left behind
        run.work = min(run.work, run.budget // 4)
        call(*invent())
    elif (tape.faults or is_edited) and (lasting := _written_state(done)):
        known, faulty = len(tape.faults), {node_at(fault.mutation.place) for fault in tape.faults}
        states = {name: value for name, value in arguments[1].items() if _is_among(value, lasting)}
        args, kwargs = invent()
        call(args, kwargs | states)
        if len(states) == 1 and (results := list(tensors_in(done.results[-1]))):  # or the caller hands back the result
            args, kwargs = invent()
            call(args, kwargs | dict.fromkeys(states, results[-1]))
            lasting.add(results[-1].storage)
        tape.check([tensor.root for tensor in tensors_in(done.results)], CERTAIN)
        tape.faults[known:] = [
            fault
            for fault in tape.faults[known:]
            if fault.mutation.tensor.storage in lasting and (is_edited or node_at(fault.mutation.place) in faulty)
        ]


def _written_state(done: Pass) -> set[Storage]:
    """What the call writes and the next one gets again: the object's tensors, and a state beside the input."""
    given = [tensor for value in done.arguments for tensor in tensors_in(value)]
    held = _held_by(done.receiver) if isinstance(done.receiver, Instance) else []
    written = {mutation.tensor.storage for mutation in done.run.tape.mutations[done.built_after :]}
    return written & {tensor.storage for tensor in (*[each for each in given[1:] if each.root.grad], *held)}


def _is_among(value: Value, storages: set[Storage]) -> bool:
    return any(tensor.storage in storages for tensor in tensors_in(value))


def _held_by(receiver: Instance) -> list[Tensor]:
    """Its other methods may have handed any of these out, so a write to one must stay a write."""
    holders = [module for _, module in receiver.walk()] if isinstance(receiver, Module) else [receiver]
    values = (value for holder in holders for value in holder.attributes.values())
    plain = [value for value in values if isinstance(value, (Tensor, Instance, list, tuple, dict))]
    state = [tensor for _, tensor in receiver.state(None)] if isinstance(receiver, Module) else []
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
