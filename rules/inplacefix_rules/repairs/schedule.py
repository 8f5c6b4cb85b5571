"""Where a write stands among the statements of a training step."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from inplacefix_rules.site import WriteSite
from inplacefix_rules.syntax import names
from inplacefix_rules.syntax.place import Place


@dataclass(frozen=True)
class Schedule:
    """The sibling statements that lead to the write and to the backward which it spoils."""

    block: list[Place]
    write: int
    backward: int

    @classmethod
    def of(cls, site: WriteSite) -> Schedule | None:
        # Two calls of one helper look alike inside it, so the frames that share their callers go first.
        pairs = [(write, backward) for write in reversed(site.frames) for backward in reversed(site.backward)]
        pairs = [(write, backward) for write, backward in pairs if write != backward]
        pairs.sort(key=lambda pair: _path_to(pair[0], site.frames) != _path_to(pair[1], site.backward))
        return next(filter(None, (cls._between(*pair) for pair in pairs)), None)

    @classmethod
    def _between(cls, write: Place, backward: Place) -> Schedule | None:
        if write.scope != backward.scope:
            return None
        for statement in outwards(write):
            block = statement.block
            if holding := [index for index, other in enumerate(block) if other.contains(backward)]:
                return cls(block, block.index(statement), holding[0])
        return None

    @property
    def spans_iterations(self) -> bool:
        """The backward that fails belongs to a later pass than the write."""
        return self.backward <= self.write


def outwards(place: Place) -> Iterator[Place]:
    """Its statement, and those around that within its scope."""
    return takewhile(lambda statement: statement != place.scope, (place.statement, *place.statement.ancestors()))


def _path_to(frame: Place, frames: tuple[Place, ...]) -> tuple[Place, ...]:
    return frames[: frames.index(frame)]


def calls_in(statement: Place) -> set[str]:
    return {names.callee(node) for node in ast.walk(statement.node) if isinstance(node, ast.Call)}


def stepped_by(statement: Place) -> Place | None:
    """The optimizer in `optimizer.step()` or `scaler.step(optimizer)`."""
    for place in statement.walk():
        if isinstance(place.node, ast.Call) and names.callee(place.node) == "step":
            scaled = place.node.args and "scale" in place.text.partition(".step")[0].lower()
            return place.at(place.node.args[0]) if scaled else names.receiver(place)
    return None


def feeds_one_optimizer(backward: Place) -> bool:
    """Whether just one steps on its gradients. An encoder and a decoder may have one each."""
    later = (each for outer in outwards(backward) for each in outer.block[outer.block.index(outer) + 1 :])
    stepping: set[str] = set()
    for statement in later:
        if stepping and "backward" in calls_in(statement):
            break
        calls = (each for each in statement.walk() if names.callee(each.node) == "step")
        stepping |= {found.text for found in map(stepped_by, calls) if found and "sched" not in found.text}
    return len(stepping) == 1


def next_optimizer(backward: Place) -> Place | None:
    """The optimizer that consumes the gradients of a backward call, going by the statements after it."""
    for statement in outwards(backward):
        block = statement.block
        for later in block[block.index(statement) + 1 :]:
            if optimizer := stepped_by(later):
                return optimizer
    return None
