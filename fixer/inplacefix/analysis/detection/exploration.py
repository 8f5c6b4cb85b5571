"""Follows an entry with its defaults, and then again with the other answers that could show a violation."""

from __future__ import annotations

import ast
import random
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from inplacefix.analysis.detection.entries import Standing
from inplacefix.analysis.detection.passes import Pass
from inplacefix.analysis.interpreter.core import name_of
from inplacefix.analysis.interpreter.decisions import Answer, Choices
from inplacefix.analysis.interpreter.functions import Function
from inplacefix.analysis.torch_model.tape import Violation
from inplacefix.analysis.torch_model.tensor import Mutation, node_at, tensors_in
from inplacefix.index.syntax import Nodes

_MAX_DIRECTED = 24  # replays that aim at a write in a branch not taken
_TRIES_PER_BRANCH = 4
_MAX_VARIED = 60
_FEW = 4  # so many answers are turned one by one, and more in groups
_MAX_MIXTURES = 12
_STARTING_WORK = 10  # what even an empty pass costs
_CHEAP_PASS = 120
_GLANCE_EFFORT = 40
# The work that an entry's replays may take: any entry, one that makes a write itself, and one that runs a backward.
_EFFORT, _WRITER_EFFORT, _TRAINING_EFFORT = 500, 2_500, 8_000


def violation_key(violation: Violation) -> Hashable:
    return node_at(violation.mutation.place), node_at(violation.mutation.flag_place), violation.grad


class _Aim(NamedTuple):
    branch: object
    choices: Choices
    is_owed: bool = False  # the first try for a write in the entry's own object, which is made whatever it costs


class Exploration:
    def __init__(self, follow: Callable[[Choices], Pass]) -> None:
        self._follow = follow
        self._tried: set[frozenset[tuple[int, Answer]]] = set()
        self._violations: set[Hashable] = set()
        self._taken: set[object] = set()
        self._aimed: Counter[object] = Counter()
        self._directed: deque[_Aim] = deque()
        self._overlooked: Choices = {}
        self._spent = 0
        self._ran_out = False
        self._writer: Pass | None = None  # of those that make a write of their own, the one with the most writes

    @property
    def is_cut_short(self) -> bool:
        """A pass ran out of budget, or the replays did before their first try for some write."""
        return self._ran_out or any(
            branch not in self._taken and self._aimed[branch] == 1 for branch, _, _ in self._directed
        )

    def passes(self, is_hurried: bool = False) -> Iterator[Pass]:
        """Every pass made. One that shows a new violation has no answer that the violation can do without."""
        first = self._replay({})
        assert first
        yield first
        self._overlooked = first.state.decisions.overlooked
        effort = _GLANCE_EFFORT if is_hurried else _effort(first)
        yield from self._aim(effort)
        if (self._writer or _may_write(first)) and _is_differentiable(self._writer or first):
            if self._writer is None:  # a few tries, which may reach a write
                yield from self._vary(first, effort)
            if writer := self._writer:
                effort = effort if is_hurried else max(effort, _effort(writer))
                yield from self._vary(writer, effort)
            yield from self._aim(effort)

    def _vary(self, base: Pass, effort: int) -> Iterator[Pass]:
        is_cheap = base.state.work < _CHEAP_PASS
        self._spent, usual = 0, _circumstances(base, is_cheap)
        plan = _variations(base, base is self._writer, is_cheap)
        with suppress(StopIteration):
            turned = next(plan)
            for _ in range(_MAX_VARIED):
                if self._spent + base.state.work > effort:
                    return
                if varied := self._replay({**turned, **base.state.decisions.forced}):
                    yield varied
                turned = plan.send(varied is None or _circumstances(varied, is_cheap) != usual)

    def _aim(self, effort: float) -> Iterator[Pass]:
        for _ in range(_MAX_DIRECTED):
            while self._directed and self._directed[0].branch in self._taken:
                self._directed.popleft()
            if not self._directed:
                return
            is_owed = self._directed[0].is_owed and effort > _GLANCE_EFFORT
            if self._spent > 2 * effort and not is_owed:  # these are the likeliest to pay
                return
            if done := self._replay(self._directed.popleft().choices):
                yield done

    def _replay(self, choices: Choices) -> Pass | None:
        if frozenset(choices.items()) in self._tried:
            return None
        self._tried.add(frozenset(choices.items()))
        done = self._follow({**choices, **self._overlooked})
        self._spent += done.state.work + _STARTING_WORK
        self._ran_out |= done.state.ran_out
        new = {violation_key(violation) for violation in done.violations} - self._violations
        if new and len(choices) > 1:
            done = self._minimal(choices, done, new)
        self._violations.update(map(violation_key, done.violations))
        if (self._writer is None or len(done.tape.mutations) > len(self._writer.tape.mutations)) and _writes(done):
            self._writer = done
        decisions = done.state.decisions
        if not done.raised:
            self._taken |= decisions.taken
        for branch, (key, answer, owner) in decisions.towards_writes.items():
            # A submodule's branches are opened more cheaply from its own entry.
            is_worthwhile = (
                owner is None or owner is done.receiver or done.state.work < _CHEAP_PASS or done.tape.backwards
            )
            if is_worthwhile and branch not in self._taken and self._aimed[branch] < _TRIES_PER_BRANCH:
                aimed = {**decisions.forced, key: answer}
                if frozenset(aimed.items()) not in self._tried:
                    self._aimed[branch] += 1
                    if owner is not None and owner is done.receiver and not choices:
                        self._directed.appendleft(_Aim(branch, aimed, is_owed=True))
                    else:
                        self._directed.append(_Aim(branch, aimed))
        return done

    def _minimal(self, choices: Choices, done: Pass, wanted: set[Hashable]) -> Pass:
        groups = deque(_split([each for each in choices.items() if each[0] not in self._overlooked]))
        while groups:
            group = groups.popleft()
            fewer = dict(each for each in choices.items() if each not in group)
            attempt = self._follow({**fewer, **self._overlooked})
            if wanted <= set(map(violation_key, attempt.violations)):
                choices, done = fewer, attempt
            elif group[1:]:
                groups += _split(group)
        return done


def _effort(done: Pass) -> int:
    """It depends on the entry alone. A write that stays inside a submodule is varied more cheaply from there."""
    if done.tape.backwards:
        return _TRAINING_EFFORT
    is_writer = not all(_is_private_to_submodule(mutation, done) for mutation in _writes(done))
    return _WRITER_EFFORT if is_writer or done.entry.name is None else _EFFORT


def _writes(done: Pass) -> list[Mutation]:
    """Those that its own file makes, which other answers could turn harmful."""

    def is_own(mutation: Mutation) -> bool:
        places = filter(None, (mutation.place, mutation.flag_place))
        return bool(done.tape.backwards) or any(frame.namespace.path == done.entry.path for frame, _ in places)

    made = done.tape.mutations[done.built_after :]
    return [each for each in made if each.is_computation and is_own(each)]


def _is_private_to_submodule(mutation: Mutation, done: Pass) -> bool:
    frame = next((each for each in mutation.place[0].stack() if name_of(each.function) == "forward"), None)
    if frame is None or frame.receiver is done.receiver:
        return False
    return all(tensor.storage is not mutation.tensor.storage for tensor in tensors_in(frame.given))


def _is_differentiable(done: Pass) -> bool:
    """A method that neither returns a value nor trains can only be refused a write, which aiming at it shows."""
    called = (each.node for each in done.state.entered if isinstance(each, Function) and each.name == done.entry.method)
    methods = [node for node in called if done.entry.method != "forward"]
    is_procedure = bool(methods) and not any(each.value for node in methods for each in Nodes(node).of(ast.Return))
    return not is_procedure or done.entry.standing is Standing.TRAINS or done.tape.backwards > 0


def _may_write(done: Pass) -> bool:
    owner = getattr(done.receiver, "cls", None)
    node = owner and owner.node
    return bool(node and owner and owner.namespace.writes_within(node)) or done.entry.name is None


def _circumstances(done: Pass, with_submodules: bool) -> Hashable:
    """All that bears on whether its writes do harm."""
    made = (each for each in _writes(done) if with_submodules or not _is_private_to_submodule(each, done))
    writes = {(node_at(each.place), node_at(each.flag_place), each.grad_enabled, each.meets) for each in made}
    return done.raised, frozenset(writes), frozenset(map(violation_key, done.violations))


def _variations(base: Pass, is_thorough: bool, is_cheap: bool) -> Generator[Choices, bool, None]:
    """Answers to turn together. It is told whether they changed the circumstances, and splits only those that did.

    Neighbours are parted first, since one may undo the other. Last come mixtures of the answers that matter.
    """
    decisions = base.state.decisions
    options = [
        [(key, each) for each in answers]
        for key, answers in decisions.alternatives.items()
        if key not in decisions.forced
    ]
    if not options:
        return
    firsts, *later = ([each for each in rank if each] for rank in zip_longest(*options))
    is_parted = (yield dict(firsts)) or is_cheap
    groups = deque([*_split(firsts), *later] if is_parted else later)
    telling: list[tuple[int, Answer]] = []
    while groups:
        group = groups.popleft()
        if (yield dict(group)) and is_thorough:
            telling += group if len(group) == 1 else ()
            groups += _split(group) if group[1:] else ()
        if not is_thorough and len(groups) <= len(later):
            return
    chance = random.Random(0)
    for _ in range(_MAX_MIXTURES if telling[1:] else 0):
        yield dict(chance.sample(telling, max(2, len(telling) // 2)))


def _split(group: list[tuple[int, Answer]]) -> list[list[tuple[int, Answer]]]:
    return [[each] for each in group] if len(group) <= _FEW else [group[::2], group[1::2]]
