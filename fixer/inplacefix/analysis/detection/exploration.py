"""Follows an entry with its defaults, and then again with the other answers that could show a violation."""

from __future__ import annotations

import random
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator

from inplacefix.analysis.detection.passes import Pass
from inplacefix.analysis.interpreter.core import name_of
from inplacefix.analysis.interpreter.decisions import Answer, Choices
from inplacefix.analysis.results import Depth
from inplacefix.analysis.torch_model.tape import Violation
from inplacefix.analysis.torch_model.tensor import Mutation, node_at, tensors_in

_MAX_DIRECTED = 24  # replays that aim at a write in a branch not taken
_TRIES_PER_BRANCH = 4
_MAX_VARIED = 40
_CHEAP_PASS = 120
_SHALLOW = 0.5
_GLANCE_EFFORT = 40
_EFFORT, _TRAINING_EFFORT = 500, 8_000  # the work that one entry's replays may take; more where it runs a backward


def explore(follow: Callable[[Choices], Pass], depth: Depth) -> Iterator[Pass]:
    """Every pass made. One that shows a new violation has no answer that the violation can do without."""
    return _Exploration(follow).passes(depth)


def violation_key(violation: Violation) -> Hashable:
    return node_at(violation.mutation.place), node_at(violation.mutation.flag_place), violation.grad


class _Exploration:
    def __init__(self, follow: Callable[[Choices], Pass]) -> None:
        self._follow = follow
        self._tried: set[frozenset[tuple[int, Answer]]] = set()
        self._violations: set[Hashable] = set()
        self._taken: set[object] = set()
        self._aimed: Counter[object] = Counter()
        self._directed: deque[tuple[object, Choices]] = deque()
        self._spent = 0

    def passes(self, depth: Depth) -> Iterator[Pass]:
        first = self._run({})
        assert first
        yield first
        effort = (
            _TRAINING_EFFORT
            if first.tape.backwards
            else _EFFORT * max(depth, _SHALLOW)
            if first.entry.name
            else _TRAINING_EFFORT // 4
        )
        effort = _GLANCE_EFFORT if depth is Depth.GLANCE else effort
        writer = first if _writes(first, depth) else None
        for done in self._aim(effort * 2):
            yield done
            writes_more = writer is None or len(done.tape.mutations) > len(writer.tape.mutations)
            if writes_more and _writes(done, depth):
                writer = done
        if writer is not None or depth is Depth.DEEP or _may_write(first):
            self._spent = 0
            for choices in _variations(writer or first, is_thorough=writer is not None):
                if self._spent + first.state.work > effort:
                    break
                if varied := self._run(choices):
                    yield varied
            yield from self._aim(effort * 2)

    def _aim(self, effort: float) -> Iterator[Pass]:
        for _ in range(_MAX_DIRECTED):
            while self._directed and self._directed[0][0] in self._taken:
                self._directed.popleft()
            if not self._directed or self._spent > effort:
                return
            if done := self._run(self._directed.popleft()[1]):
                yield done

    def _run(self, choices: Choices) -> Pass | None:
        if frozenset(choices.items()) in self._tried:
            return None
        self._tried.add(frozenset(choices.items()))
        done = self._follow(choices)
        self._spent += done.state.work + 10
        new = {violation_key(violation) for violation in done.violations} - self._violations
        if new and len(choices) > 1:
            done = self._minimal(choices, done, new)
        self._violations.update(map(violation_key, done.violations))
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
                    self._directed.append((branch, aimed))
        return done

    def _minimal(self, choices: Choices, done: Pass, wanted: set[Hashable]) -> Pass:
        for key in list(choices):
            fewer = {other: answer for other, answer in choices.items() if other != key}
            attempt = self._follow(fewer)
            if wanted <= set(map(violation_key, attempt.violations)):
                choices, done = fewer, attempt
        return done


def _writes(done: Pass, depth: Depth) -> bool:
    """Whether its own file makes a write, which other answers could turn harmful."""
    for mutation in done.tape.mutations[done.built_after :]:
        files = [place[0].namespace.path for place in (mutation.place, mutation.flag_place) if place]
        if (
            mutation.tensor.storage.is_sure
            and mutation.op != "init"
            and (done.entry.path in files or done.tape.backwards)
            and not (depth <= Depth.OWN_WRITES and _is_private_to_submodule(mutation, done))
        ):
            return True
    return False


def _is_private_to_submodule(mutation: Mutation, done: Pass) -> bool:
    """A write to a tensor that the submodule was not given. The submodule's own entry varies that more cheaply."""
    frame = next((each for each in mutation.place[0].stack() if name_of(each.function) == "forward"), None)
    if frame is None or frame.receiver is done.receiver or done.tape.backwards:
        return False
    return all(tensor.storage is not mutation.tensor.storage for tensor in tensors_in(frame.given))


def _may_write(done: Pass) -> bool:
    owner = getattr(done.receiver, "cls", None)
    node = owner and owner.node
    return bool(node and owner and owner.namespace.writes_within(node)) or done.entry.name is None


def _variations(base: Pass, is_thorough: bool) -> Iterator[Choices]:
    """All answers turned at once, then each alone, then random halves."""
    decisions = base.state.decisions
    options = {key: answers for key, answers in decisions.alternatives.items() if key not in decisions.forced}
    if not options:
        return
    yield {**{key: answers[0] for key, answers in options.items()}, **decisions.forced}
    singles = [(key, answer) for key, answers in options.items() for answer in answers]
    chance = random.Random(0)
    for position in range(_MAX_VARIED if is_thorough else 2):
        if position < len(singles) and is_thorough:
            key, answer = singles[position]
            yield {**decisions.forced, key: answer}
        if position % 2 == 0 or not is_thorough:
            half = {key: chance.choice(answers) for key, answers in options.items() if chance.random() < 0.5}
            yield {**half, **decisions.forced}
